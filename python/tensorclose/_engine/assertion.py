"""The order of work for an assertion, once the fast path has left something over."""

from __future__ import annotations

import heapq
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from tensorclose import _native
from tensorclose._base.errors import ErrorMeta, Message, notes_are_wanted
from tensorclose._base.vocabulary import Status
from tensorclose._engine.explanation import with_causes, with_hint
from tensorclose._engine.fast_path import leaves_of
from tensorclose._engine.judge import Wanted, failure_in, judge
from tensorclose._engine.screening import screen_together
from tensorclose._engine.swaps import Swaps
from tensorclose._engine.unmatched_keys import findings_of_keys
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.choice import AnyPair
from tensorclose._reports.finding import Finding
from tensorclose._reports.hints import hint_holds, without_hint
from tensorclose._reports.notes import OTHERS_SHOWN, about_others, notes
from tensorclose._walk.option_walk import OptionWalk, ReportWalk, Unmatched
from tensorclose._walk.walk import Leaf, Node, gather_pairs

__tracebackhide__ = True

T = TypeVar("T")

# The most failures whose causes are sought. Notes group failures by cause, so they need more than they show.
_MOST_EXPLAINED = 256
# Failures from a device keep their copies on the host for the causes: the first, and others up to this size.
_MOST_KEPT_ELEMENTS = 1 << 26


def first_failure(walked: _native.Walked, options: Options, msg: Message) -> tuple[ErrorMeta | None, Message]:
    """The failure to raise, and the caller's `msg` if that applies to it."""
    has_notes = notes_are_wanted(msg)
    walk = OptionWalk(options)
    pairs = gather_pairs(_leaves_in(walked.leaves, walk))
    if isinstance(pairs, ErrorMeta):
        roots = (Node(*leftover.sides, leftover.path) for leftover in walked.leaves if leftover.sides)
        pairs.notes = [*pairs.notes, *about_keys(pairs, roots, options)] if has_notes else []
        return pairs.as_plain_text(), None
    total = len(pairs) + walked.cleared_arrays + walked.cleared_others
    walk.check_compared(total)

    failures = _failures_among(pairs, Wanted.METRICS_OF_FAILURES if has_notes else Wanted.VERDICT)
    if not failures:
        return None, None
    failure = failure_in(*failures[0])
    if failure.type is not AssertionError:
        return failure.as_plain_text(), None
    if has_notes:
        are_tensors = not walked.cleared_others and all(isinstance(pair, ArrayPair) for pair in pairs)
        failures = [
            (walk.actual_paths.applied_to(with_hint(finding, pair)), pair) for finding, pair in failures
        ]
        failure.notes = list(notes_about(failures, total, are_tensors, with_causes))
    return failure.as_plain_text(), msg


def _leaves_in(leftovers: list[_native.Leaf], walk: OptionWalk) -> Iterator[Leaf]:
    for leftover in _in_torchs_order(leftovers):
        yield from leaves_of(leftover, walk)
    yield from walk.paired(walk.postponed_ends())


def _in_torchs_order(leftovers: list[_native.Leaf]) -> list[_native.Leaf]:
    """torch sorts the keys of a mapping. Where strings and integers mix, it has no order to keep to."""
    return sorted(leftovers, key=lambda leftover: [(isinstance(key, str), key) for key in leftover.path])


def _failures_among(pairs: list[AnyPair], wanted: Wanted) -> list[tuple[Finding, AnyPair]]:
    """The finding of each pair that is not close.

    All are judged, even after a failure: some DTensors communicate, and other ranks would wait.
    """
    screen_together(pairs)
    failures: list[tuple[Finding, AnyPair]] = []
    room = _MOST_KEPT_ELEMENTS
    for pair in pairs:
        # Numbers are not measured: their message already has both values.
        finding = judge(pair, wanted if isinstance(pair, ArrayPair) else Wanted.VERDICT)
        if not finding.is_close:
            room -= finding.metrics.numel if finding.metrics else 0
            if room < 0 and failures and finding.metrics and isinstance(pair, ArrayPair):
                pair.local_pair().drop_copies()
            failures.append((finding, pair))
        elif finding.remarks:
            # The level is that of the caller of `assert_close`.
            warnings.warn(" ".join(finding.remarks), stacklevel=4)
    return failures


def notes_about(
    failures: Sequence[tuple[Finding, T]],
    total: int,
    are_tensors: bool,
    explain: Callable[[Finding, T], Finding],
) -> Iterator[str]:
    """The notes about some failures among `total` leaves. The first and the worst are explained."""
    noun = "tensor" if are_tensors else "item"
    if not hint_holds(finding for finding, _ in failures):
        failures = [(without_hint(finding), pair) for finding, pair in failures]
    mismatches = [(finding, pair) for finding, pair in failures if finding.is_mismatch]
    first, *others = mismatches
    leaves = [first, *heapq.nlargest(_MOST_EXPLAINED, others, key=lambda other: other[0].severity)]
    found = [explain(*each) for each in leaves[: 1 + OTHERS_SHOWN]]
    # The rest can show only in a group with one of these, and only a cause forms a group.
    has_groups = any(finding.causes for finding in found[1:])
    found += [explain(finding, leaf) if has_groups else finding for finding, leaf in leaves[len(found) :]]
    swaps = Swaps()
    for place, (_, leaf) in enumerate(leaves if others else ()):
        for swapped_place, swapped in swaps.add(place, found[place], leaf):
            found[swapped_place] = swapped
    return notes([finding for finding, _ in mismatches], found, total, noun)


def about_keys(failure: ErrorMeta, roots: Iterable[Node], options: Options) -> Iterator[str]:
    """The notes about keys that were renamed, anywhere in the two values."""
    if failure.status is not Status.KEYS:
        return
    walk = ReportWalk(options)
    try:
        keys = [end for end in walk.ends(roots) if isinstance(end, Unmatched)]
    except ValueError:
        # Past the first failure, a container holds itself or is too deep.
        return
    findings = findings_of_keys(keys)
    yield from about_others([each for each in findings if each.causes and each.status is Status.MISSING])
    yield from (remark for finding in findings for remark in finding.remarks)
