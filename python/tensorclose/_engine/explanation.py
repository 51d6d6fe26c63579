"""Adds its causes to the finding for a leaf that differs."""

from __future__ import annotations

from tensorclose._arrays.kinds import is_dense, is_nested, is_quantized
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands
from tensorclose._base.cause import Cause
from tensorclose._base.vocabulary import Status
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.search import causes_of_shapes, causes_of_values
from tensorclose._engine.faults import guarded
from tensorclose._metrics.metrics import Metrics
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True


def explained(finding: Finding, leaf: Leaf) -> Finding:
    """The judge's finding for a leaf, with the causes that hold."""
    if finding.is_close or not isinstance(leaf, ArrayPair):
        return finding

    def with_causes() -> Finding:
        pair = leaf.local_pair()
        try:
            return finding._replace(causes=_causes(finding, pair))
        finally:
            pair.drop_copies()

    return guarded(finding, with_causes)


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
