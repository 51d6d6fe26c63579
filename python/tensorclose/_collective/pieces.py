"""What one rank tells the others about one leaf. An error is told too, since the others are waiting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath, without_arrays
from tensorclose._base.text import shown
from tensorclose._base.vocabulary import Status
from tensorclose._collective.digests import signature_of_leaf
from tensorclose._collective.spread import Share, SpreadPair
from tensorclose._engine.explanation import explained
from tensorclose._engine.judge import Wanted, has_values_despite, judge
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.walk import Leaf

# Keys of these types mean the same in every process, and so do tuples of them.
_PORTABLE_KEYS = (str, int, float, complex, bool, bytes, type(None))


class Piece(NamedTuple):
    # Of two DTensors it covers the attributes, and `share` has the values.
    finding: Finding
    signature: bytes = b""
    share: Share | None = None
    # Whether the walk found a fault here, and no pair.
    is_structural: bool = False
    is_array: bool = False


def path_of(leaf: Leaf) -> KeyPath:
    return without_arrays(leaf.id if isinstance(leaf, ErrorMeta) else leaf._location)


def piece_of(leaf: Leaf, wanted: Wanted) -> Piece:
    """The piece that needs no communication."""

    def inspect() -> Piece:
        share = None
        if isinstance(leaf, SpreadPair):
            failure = leaf.attribute_failure()
            finding = Finding.of(failure, leaf.id) if failure else Finding(leaf.id, Status.CLOSE)
            if not failure or (wanted is not Wanted.VERDICT and has_values_despite(failure, leaf)):
                share = leaf.local_share(wanted)
        else:
            finding = judge(leaf, wanted)
            finding = finding if wanted is Wanted.VERDICT else explained(finding, leaf)
        signature = signature_of_leaf(leaf, wanted)
        return Piece(
            portable(finding), signature, share, isinstance(leaf, ErrorMeta), isinstance(leaf, ArrayPair)
        )

    return _unless_it_raises(inspect, leaf)


def piece_after_transfers(piece: Piece, pair: SpreadPair, wanted: Wanted, drifting: Sequence[str]) -> Piece:
    return _unless_it_raises(lambda: piece._replace(share=pair.share_after_transfers(wanted, drifting)), pair)


def _unless_it_raises(make: Callable[[], Piece], leaf: Leaf) -> Piece:
    try:
        return make()
    except Exception as error:
        return piece_of_error(error, path_of(leaf))


def piece_of_error(error: Exception, path: KeyPath = ()) -> Piece:
    """The piece for an error that has kept a comparison from being made."""
    if isinstance(error, ErrorMeta):
        failure = error
    elif type(error) in (ValueError, TypeError):
        failure = ErrorMeta(type(error), shown(error))
    else:
        # Another rank may be unable to rebuild any other type.
        failure = ErrorMeta(RuntimeError, f"An unexpected exception, {type(error).__name__}: {shown(error)}")
    return Piece(portable(Finding.of(failure, path)._replace(status=Status.INVALID)), is_structural=True)


def portable(finding: Finding) -> Finding:
    """The finding without any object of the caller's, which another rank might be unable to unpickle."""
    path = tuple(key if _is_portable(key) else shown(key, str) for key in without_arrays(finding.path))
    return finding._replace(path=path, failure=finding.failure and finding.failure.as_plain_text())


def _is_portable(key: object) -> bool:
    return all(map(_is_portable, key)) if type(key) is tuple else type(key) in _PORTABLE_KEYS
