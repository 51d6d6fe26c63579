"""Adds its causes, and the hint of `equal_nan`, to the finding for a leaf that differs."""

from __future__ import annotations

from tensorclose._arrays.kinds import is_dense, is_nested, is_quantized
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands
from tensorclose._base.cause import Cause
from tensorclose._base.vocabulary import Status
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.search import causes_of_shapes, causes_of_values
from tensorclose._engine.faults import guarded
from tensorclose._engine.judge import Wanted, judge
from tensorclose._metrics.metrics import Metrics
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding
from tensorclose._reports.hints import EQUAL_NAN_HINT
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True


def explained(finding: Finding, leaf: Leaf) -> Finding:
    """The judge's finding for a leaf, with the causes and the hint that hold."""
    return with_hint(with_causes(finding, leaf), leaf)


def with_causes(finding: Finding, leaf: Leaf) -> Finding:
    if finding.is_close or not isinstance(leaf, ArrayPair):
        return finding

    def search() -> Finding:
        pair = leaf.local_pair()
        try:
            return finding._replace(causes=_causes(finding, pair))
        finally:
            pair.drop_copies()

    return guarded(finding, search)


def with_hint(finding: Finding, leaf: Leaf) -> Finding:
    """The finding, with the hint if two arrays would pass with `equal_nan`. Numbers give it themselves."""
    if finding.status is not Status.VALUES or not isinstance(leaf, ArrayPair):
        return finding
    if leaf.criteria.tolerance.equal_nan or finding.objections:
        return finding
    # A mismatch with a finite side would remain.
    if finding.metrics and min(finding.metrics.nonfinite) < max(finding.metrics.nonfinite_mismatches, 1):
        return finding
    return guarded(
        finding,
        lambda: (
            finding.with_remarks(EQUAL_NAN_HINT) if _passes_with_equal_nan(leaf.local_pair()) else finding
        ),
    )


def _passes_with_equal_nan(pair: ArrayPair) -> bool:
    """The judge's verdict with that option. Metrics cannot give it: they count infinities with NaN."""
    # The tests of the whole array do not read the option, and have had no objection.
    criteria = pair.criteria._replace(
        tolerance=pair.criteria.tolerance._replace(equal_nan=True),
        baseline_factor=None,
        max_kl=None,
        min_top1=None,
    )
    return judge(pair.under(criteria), Wanted.VERDICT).is_close


def _causes(finding: Finding, pair: ArrayPair) -> tuple[Cause, ...]:
    if finding.status is Status.SHAPE:
        operands = Operands(pair.actual, pair.expected)
        if not (
            pair.can_measure and all(is_dense(side) and not is_quantized(side) for side in operands.arrays)
        ):
            return ()
        return causes_of_shapes(
            Evidence(*backend_for(operands).for_many_passes(operands), pair.criteria, Metrics())
        )
    # The indices of stored or packed values are not those of the tensor.
    if finding.metrics is None or is_nested(pair.expected) or finding.shape != pair.expected.shape:
        return ()
    return causes_of_values(Evidence(*pair.reading(), pair.measured_criteria, finding.metrics))
