"""Finds pairs of leaves of which each holds the other's values."""

from __future__ import annotations

import math

from tensorclose._arrays.kinds import is_plain
from tensorclose._base.cause import Cause
from tensorclose._base.indices import Index
from tensorclose._base.paths import name_of
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._causes.evidence import Evidence
from tensorclose._engine.faults import guarded
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding

__tracebackhide__ = True

# Fewer values are each other's by chance.
_LEAST_UNEQUAL = 3
# The leaves that each is tried against.
_MOST_TRIED = 2
# The share of the worst error that may be left against the other leaf. It is far more than noise.
_MOST_LEFT = 1 / 8

Explained = tuple[Finding, ArrayPair]


class Swaps:
    """The leaves that differ for no known reason, among which a later one may find its partner."""

    def __init__(self, most_kept: float = math.inf) -> None:
        """`most_kept` limits the elements that it keeps alive."""
        self._room = most_kept
        self._matched: set[int] = set()
        # Two swapped leaves have opposite errors, so their worst elements lie in the same places.
        self._by_worst: dict[tuple[Index, Index], list[tuple[int, Explained]]] = {}

    def add(self, place: int, finding: Finding, leaf: object) -> list[tuple[int, Finding]]:
        """If the leaf is swapped with an earlier one, the place of each and its finding with that cause."""
        metrics = finding.metrics
        if finding.status is not Status.VALUES or finding.causes or not isinstance(leaf, ArrayPair):
            return []
        if not (metrics and metrics.unequal >= _LEAST_UNEQUAL and metrics.worst and is_plain(leaf.expected)):
            return []
        keys = [(finding.shape, each.index) for each in metrics.worst[:2]]
        for key in keys:
            for others_place, other in self._by_worst.get(key, [])[-_MOST_TRIED:]:
                ours = _with_swap((finding, leaf), other)
                theirs = _with_swap(other, (finding, leaf)) if ours.causes else other[0]
                if ours.causes and theirs.causes and others_place not in self._matched:
                    self._matched.add(others_place)
                    return [(place, ours), (others_place, theirs)]
                # A remark tells of a fault.
                if ours.remarks != finding.remarks:
                    return [(place, ours)]
        if metrics.numel <= self._room and is_plain(leaf.actual):
            self._room -= metrics.numel
            for key in keys:
                self._by_worst.setdefault(key, []).append((place, (finding, leaf)))
        return []


def _with_swap(leaf: Explained, other: Explained) -> Finding:
    """The finding, with a cause if its actual has the values that the other leaf expects."""
    (finding, pair), (others_finding, others_pair) = leaf, other
    metrics, others_metrics = finding.metrics, others_finding.metrics
    assert metrics is not None
    assert others_metrics is not None

    # The worst element shows at no cost whether it is worth looking.
    theirs = {each.index: each.expected for each in others_metrics.worst}
    worst = next(each for each in metrics.worst if each.index in theirs)
    if (
        metrics.nonfinite_mismatches
        or not abs((worst.actual - theirs[worst.index]).real) <= _MOST_LEFT * worst.error
    ):
        return finding

    def explained() -> Finding:
        evidence = Evidence(*pair.backend.for_many_passes(pair.operands), pair.measured_criteria, metrics)
        if not evidence.can_be_copied:
            return finding
        from tensorclose._causes.remainder import is_noisy_copy

        guess = others_pair.expected
        if not (is_plain(pair.actual) and is_noisy_copy(evidence, evidence.actual, guess, evidence.expected)):
            return finding
        text = f"Swapped: actual has the values of {name_of(others_finding.path)}, which has these in turn."
        return finding._replace(causes=(Cause(CauseKind.SWAPPED, text),))

    return guarded(finding, explained)
