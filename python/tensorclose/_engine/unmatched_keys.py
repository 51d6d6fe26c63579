"""The findings for keys that only one side has, with the search for their values under other keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.kinds import dtype_of, has_values, is_dense, is_quantized
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands, can_measure
from tensorclose._base.contents import everything_in
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._causes.renames import Entry, renamed
from tensorclose._engine.explanation import explained
from tensorclose._engine.faults import remark_about
from tensorclose._engine.judge import Wanted, judge
from tensorclose._engine.plans import plan_for
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import OptionWalk, Unmatched
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True

_LENIENT = {"equal_nan": True, "check_dtype": False, "check_device": False, "strict": False}
# Rounding to bfloat16 or to float16 stays within this.
_NEAR_RTOL, _NEAR_ATOL = DTYPES["bfloat16"].epsilon, 1e-7
_NEAR = {"rtol": _NEAR_RTOL, "atol": _NEAR_ATOL, **_LENIENT}
_FIRST_VALUES = 4
_EQUAL = {"rtol": 0, "atol": 0, **_LENIENT}


def findings_of_keys(keys: Sequence[Unmatched]) -> list[Finding]:
    """A finding for each key. Where the other side has its values under another key, that is the cause."""
    findings = [judge(key, Wanted.VERDICT) for key in keys]
    entries = [Entry(key.id, key.value, is_missing=key.status is Status.MISSING) for key in keys]
    try:
        for number, cause in renamed(
            entries, partial(_hold_the_same_values, first_values=cache(_first_values))
        ):
            findings[number] = findings[number]._replace(causes=(cause,))
    except Exception as fault:
        findings[0] = findings[0]._replace(remarks=(remark_about(fault),))
    return findings


def _hold_the_same_values(
    actual: object, expected: object, first_values: Callable[[LazyTensor], list[float]]
) -> bool:
    """Whether two values are equal, or equal after rounding: a renamed checkpoint is often rounded too."""
    # Two cheap tests reject most candidates: the first few values, which are cached, and then the screen.
    if isinstance(actual, LazyTensor) and isinstance(expected, LazyTensor):
        pairs = zip(first_values(actual), first_values(expected), strict=False)
        if any(abs(one - other) > 2 * (_NEAR_ATOL + _NEAR_RTOL * abs(other)) for one, other in pairs):
            return False
    near = plan_for((), _NEAR)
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


def _first_values(tensor: LazyTensor) -> list[float]:
    """The first few values of a dense tensor of real numbers; none of any other."""
    try:
        array = as_array(tensor)
        is_plain = (
            is_dense(array) and has_values(array) and not (is_quantized(array) or dtype_of(array).is_complex)
        )
        if not (is_plain and can_measure(array, array) and tensor.shape and all(tensor.shape)):
            return []
        operands, ndim = Operands(array, array), len(tensor.shape)
        run = backend_for(operands).sample(
            operands, (0,) * ndim, ndim - 1, min(_FIRST_VALUES, tensor.shape[-1])
        )
    except ErrorMeta:
        return []
    return [value.real for value, _ in run]


def _passes(leaf: Leaf) -> bool:
    has_values = not isinstance(leaf, ArrayPair) or leaf.has_values
    return has_values and judge(leaf, Wanted.VERDICT).is_close


def _is_rounded(leaf: Leaf) -> bool:
    finding = explained(judge(leaf, Wanted.METRICS_OF_FAILURES), leaf)
    return any(cause.kind is CauseKind.ROUNDED for cause in finding.causes)
