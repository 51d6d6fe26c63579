"""Pairs leaves by name, then by value, and at last through their tied twins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_ordinary_tensor
from tensorclose._base.named import Named, leaves_by_name
from tensorclose._base.paths import KeyPath
from tensorclose._base.unpacking import Unpacker
from tensorclose._options.names import Renaming
from tensorclose._options.options import Options
from tensorclose._reports.name_patterns import folded_pairs
from tensorclose._reports.wording import listed


class Partners(NamedTuple):
    """The leaves of one item of a report. One is None if the other has no partner."""

    # Expected's own path if it has the leaf, and otherwise actual's after `rename`.
    path: KeyPath
    actual: Named | None
    expected: Named | None


class Pairing:
    """The partners among the leaves of two values.

    Attributes:
        partners: In expected's order, and then what only actual has.
        remarks: What a reader must know about how they were found.
        has_ignored: Whether `ignore` has skipped a leaf.
    """

    def __init__(
        self,
        actual: object,
        expected: object,
        options: Options,
        root: KeyPath = (),
        unpacker: Unpacker | None = None,
    ) -> None:
        """`root` is the path of both values."""
        self._options, self._root = options, root
        flattener = Flattener(not options.strict, unpacker)
        self._actual = leaves_by_name(
            "actual", flattener.leaves(actual), (options.rename or Renaming()).applied_to
        )
        self._expected = leaves_by_name("expected", flattener.leaves(expected))
        self.remarks = list(dict.fromkeys(flattener.remarks))
        self.has_ignored = False
        # The names in actual and in expected of the pairs that were made through a twin.
        self._twins: set[tuple[str, str]] = set()

        # The name in actual for each in expected.
        self._paired = {name: name for name in self._expected if name in self._actual}
        self._extra = self._needing_a_partner(self._actual, self._expected)
        self._missing = self._needing_a_partner(self._expected, self._actual)
        if options.match == "values" and self._extra and self._missing:
            self._pair_by_value()
        self.partners = list(self._partners())
        renamed = [(one.name, other.name) for _, one, other in self.partners if one and other]
        self.remarks += folded_pairs(
            [names for names in renamed if names[0] != names[1] and names not in self._twins]
        )

    def _ignores(self, name: str, leaf: Named) -> bool:
        options, root = self._options, self._root
        is_ignored = bool(options.ignore) and (
            options.ignores((*root, name))
            or (leaf.name == name and options.ignores_within((*root, *leaf.path)))
        )
        self.has_ignored |= is_ignored
        return is_ignored

    def _needing_a_partner(self, side: dict[str, Named], other: dict[str, Named]) -> dict[str, Named]:
        """The leaves whose names the other side lacks, without those that are ignored or excused."""
        formats = {leaf.format for leaf in other.values()}
        needy, excused = {}, defaultdict(list)
        for name, leaf in side.items():
            if name in other or self._ignores(name, leaf):
                continue
            if leaf.reason_to_leave_out and not (leaf.is_required_in_same_format and leaf.format in formats):
                excused[leaf.reason_to_leave_out].append(leaf.name)
            else:
                needy[name] = leaf
        self.remarks += [f"Left out, since {excuse}: {listed(names)}" for excuse, names in excused.items()]
        return needy

    def _pair_by_value(self) -> None:
        from tensorclose._pairing.by_value import paired_by_value

        extra, missing = list(self._extra), list(self._missing)
        matches = paired_by_value(
            *([leaf.value for leaf in side.values()] for side in (self._extra, self._missing))
        )
        for match in matches:
            self._paired[missing[match.expected]] = extra[match.actual]
            del self._extra[extra[match.actual]], self._missing[missing[match.expected]]
        if by_order := sorted(match.expected for match in matches if match.is_by_order):
            names = listed([missing[place] for place in by_order])
            self.remarks.append(f"Paired by order, since their values cannot be told apart: {names}")

    def _partners(self) -> Iterator[Partners]:
        pairs = [(self._actual[ours], self._expected[theirs]) for theirs, ours in self._paired.items()]
        for_missing = self._twins_for(self._missing, [(theirs, ours) for ours, theirs in pairs])
        for_extra = self._twins_for(self._extra, pairs)
        self._twins = {(twin.name, name) for name, twin in for_missing.items()}
        self._twins |= {(self._extra[name].name, twin.name) for name, twin in for_extra.items()}
        for name, leaf in self._expected.items():
            if name in self._missing:
                yield Partners(leaf.path, for_missing.get(name), leaf)
            elif (ours := self._paired.get(name)) is not None:
                partner = self._actual[ours]
                if not (self._ignores(name, leaf) or self._ignores(ours, partner)):
                    yield Partners(leaf.path, partner, leaf)
        for name, leaf in self._extra.items():
            yield Partners(leaf.path if leaf.name == name else (name,), leaf, for_extra.get(name))

    def _twins_for(self, lonely: dict[str, Named], pairs: list[tuple[Named, Named]]) -> dict[str, Named]:
        """What stands in for each leaf that the other side lacks only because it stores a tied weight once.

        Such a leaf is compared and not left out, since `ignore` or a tolerance may apply to one name alone.
        """
        stored = (
            {_tie_of(own): other for own, other in reversed(pairs) if other.stored_once_in} if lonely else {}
        )
        stored.pop(None, None)
        twins = {
            name: stored[tie] for name, leaf in lonely.items() if stored and (tie := _tie_of(leaf)) in stored
        }
        by_file = defaultdict(list)
        for name, twin in twins.items():
            by_file[twin.stored_once_in].append(name)
        self.remarks += [
            f"Compared through a twin, since {file} can hold a tied weight only once: {listed(names)}"
            for file, names in by_file.items()
        ]
        return twins


def _tie_of(leaf: Named) -> Hashable:
    """The same for all names of one tensor; None where that is not known."""
    tensor: Any = leaf.value
    if not is_ordinary_tensor(tensor):
        return leaf.tie
    try:
        address = tensor.data_ptr()
        return (address, tensor.device, tensor.dtype, tensor.shape, tensor.stride()) if address else None
    except RuntimeError:
        # It is sparse or nested.
        return None
