"""Adds causes to findings: for a leaf that differs, and for keys that only one side has."""

from __future__ import annotations

from collections.abc import Sequence

from tensorclose._arrays.kinds import is_dense, is_nested, is_quantized
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands
from tensorclose._base.cause import Cause
from tensorclose._base.contents import everything_in
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.renames import Entry, renamed
from tensorclose._causes.search import causes_of_shapes, causes_of_values
from tensorclose._engine.faults import guarded, remark_about
from tensorclose._engine.judge import Wanted, judge
from tensorclose._engine.plans import plan_for
from tensorclose._metrics.metrics import Metrics
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import OptionWalk, Unmatched
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True

_LENIENT = {"equal_nan": True, "check_dtype": False, "check_device": False, "strict": False}
# Rounding to bfloat16 or to float16 stays within this.
_NEAR = {"rtol": DTYPES["bfloat16"].epsilon, "atol": 1e-7, **_LENIENT}
_EQUAL = {"rtol": 0, "atol": 0, **_LENIENT}


def explained(finding: Finding, leaf: Leaf) -> Finding:
    """The judge's finding for a leaf, with the causes that hold."""
    if finding.is_close or not isinstance(leaf, ArrayPair):
        return finding
    return guarded(finding, lambda: finding._replace(causes=_causes(finding, leaf.standing_in())))


def _causes(finding: Finding, pair: ArrayPair) -> tuple[Cause, ...]:
    if finding.status is Status.SHAPE:
        operands = Operands(pair.actual, pair.expected)
        if not (
            pair.can_measure and all(is_dense(side) and not is_quantized(side) for side in operands.arrays)
        ):
            return ()
        return causes_of_shapes(Evidence(operands, backend_for(operands), pair.criteria, Metrics()))
    # The indices of stored or packed values are not those of the tensor.
    if finding.metrics is None or is_nested(pair.expected) or finding.shape != pair.expected.shape:
        return ()
    return causes_of_values(Evidence(pair.operands, pair.backend, pair.measured_criteria, finding.metrics))


def findings_of_keys(keys: Sequence[Unmatched]) -> list[Finding]:
    """A finding for each key. Where the other side has its values under another key, that is the cause."""
    findings = [judge(key, Wanted.VERDICT) for key in keys]
    entries = [Entry(key.id, key.value, is_missing=key.status is Status.MISSING) for key in keys]
    try:
        for number, cause in renamed(entries, _hold_the_same_values):
            findings[number] = findings[number]._replace(causes=(cause,))
    except Exception as fault:
        findings[0] = findings[0]._replace(remarks=(remark_about(fault),))
    return findings


def _hold_the_same_values(actual: object, expected: object) -> bool:
    """Whether two values are equal, or equal after rounding: a renamed checkpoint is often rounded too."""
    near = plan_for((), _NEAR)
    # Nearly every candidate ends here, in Rust.
    if (walked := near.screen(actual, expected)) and any(leaf.is_suspect for leaf in walked.leaves):
        return False
    # Comparing DTensors could communicate, which the other ranks would not expect.
    if any(map(is_dtensor, everything_in((actual, expected), in_objects=True))):
        return False
    try:
        return all(map(_passes, OptionWalk(near.options).leaves(actual, expected))) and all(
            _passes(leaf) or _is_rounded(leaf)
            for leaf in OptionWalk(plan_for((), _EQUAL).options).leaves(actual, expected)
        )
    except (ValueError, RuntimeError):
        # A value that cannot be compared, such as one that holds itself, was not asked about.
        return False


def _passes(leaf: Leaf) -> bool:
    has_values = not isinstance(leaf, ArrayPair) or leaf.has_values
    return has_values and judge(leaf, Wanted.VERDICT).is_close


def _is_rounded(leaf: Leaf) -> bool:
    finding = explained(judge(leaf, Wanted.METRICS_OF_FAILURES), leaf)
    return any(cause.kind is CauseKind.ROUNDED for cause in finding.causes)
