"""The two functions of torch's Pair protocol that walk, with a caller's own kinds of pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from tensorclose._base.containers import mappings_of, sequences_of
from tensorclose._base.errors import ErrorMeta, notes_are_wanted
from tensorclose._base.paths import KeyPath
from tensorclose._engine.assertion import about_keys
from tensorclose._engine.faults import remark_about
from tensorclose._engine.judge import Wanted, judge
from tensorclose._options.options import Options
from tensorclose._pairs.base import ObjectPair, Pair
from tensorclose._reports.hints import EQUAL_NAN_HINT, hint_holds
from tensorclose._walk.walk import Node, Walk, gather_pairs

__tracebackhide__ = True


def originate_pairs(
    actual: Any,
    expected: Any,
    *,
    pair_types: Sequence[type[Pair]],
    sequence_types: tuple[type, ...] = (Sequence,),
    mapping_types: tuple[type, ...] = (Mapping,),
    id: KeyPath = (),
    **options: Any,
) -> list[Pair]:
    """A pair for each leaf, of the first of `pair_types` that takes it. `options` go to the pairs.

    Raises:
        ErrorMeta: If the structures differ, or no kind of pair takes a leaf.
    """
    walk = Walk(pair_types, options, sequences_of(sequence_types), mappings_of(mapping_types))
    pairs = gather_pairs(walk.leaves(actual, expected, id))
    if isinstance(pairs, list):
        return cast(list[Pair], pairs)
    _note_renamed_keys(pairs, Node(actual, expected, id))
    try:
        raise pairs
    finally:
        # The traceback holds this frame, so the frame must not hold the exception.
        del pairs


def not_close_error_metas(
    actual: Any,
    expected: Any,
    *,
    pair_types: Sequence[type[Pair]] = (ObjectPair,),
    sequence_types: tuple[type, ...] = (Sequence,),
    mapping_types: tuple[type, ...] = (Mapping,),
    **options: Any,
) -> list[ErrorMeta]:
    """The failure of each leaf that is not close. A structural failure is raised instead."""
    path = options.pop("id", ())
    walk = Walk(pair_types, options, sequences_of(sequence_types), mappings_of(mapping_types))
    pairs = gather_pairs(walk.leaves(actual, expected, path))
    if isinstance(pairs, ErrorMeta):
        _note_renamed_keys(pairs, Node(actual, expected, path))
        raise pairs.to_error()
    findings = [finding for pair in pairs if (finding := judge(pair, Wanted.VERDICT)).failure]
    failures = [finding.failure for finding in findings if finding.failure]
    for failure in () if hint_holds(findings) else failures:
        failure.notes = [note for note in failure.notes if note != EQUAL_NAN_HINT]
    return failures


def _note_renamed_keys(failure: ErrorMeta, root: Node) -> None:
    try:
        failure.notes += about_keys(failure, [root], Options()) if notes_are_wanted() else ()
    except Exception as fault:
        # The usual walk opens containers that the caller's may leave alone.
        failure.notes.append(remark_about(fault))
