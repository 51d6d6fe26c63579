"""From two dense arrays to the message about them, if they differ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tensorclose._arrays import Array, dtype_of, is_minifloat, is_opaque
from tensorclose._arrays.views import broadcast_together
from tensorclose._backends.summarize import scalar_values, summarize, summarize_given
from tensorclose._errors import ErrorMeta
from tensorclose._messages import (
    Identifier,
    describe_differences,
    describe_first_mismatch,
    make_scalar_mismatch_msg,
)
from tensorclose._summary import Summary
from tensorclose._tolerances import Tolerance

if TYPE_CHECKING:
    import torch


def mismatch_message(
    actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool, identifier: Identifier
) -> str | None:
    tolerance = Tolerance.of(rtol, atol, equal_nan)
    check_comparable(actual, expected, rtol, atol)
    if actual.shape != expected.shape:
        actual, expected = broadcast_together(actual, expected)
    summary = summarize(actual, expected, tolerance)
    if summary is None:
        return None
    if not actual.shape and not is_opaque(actual):
        values = scalar_values(actual, expected)
        return make_scalar_mismatch_msg(*values, rtol=rtol, atol=atol, identifier=identifier)
    return describe(summary, actual, expected, rtol, atol, identifier)


def check_comparable(actual: Array, expected: Array, rtol: float, atol: float) -> None:
    """Dtypes that hold no single number have bytes to compare, but no distance and no promotion."""
    if not (is_opaque(actual) or is_opaque(expected)):
        return
    if actual.dtype != expected.dtype:
        raise ErrorMeta(TypeError, f"The dtypes {actual.dtype} and {expected.dtype} have no common type.")
    if rtol != 0 or atol != 0:
        raise ErrorMeta(
            AssertionError,
            f"Rtol={rtol} and atol={atol} are not supported for bitwise comparison of low dimensional "
            "floats. Please use rtol=0.0 and atol=0.0.",
        )


def describe(
    summary: Summary,
    actual: Array,
    expected: Array,
    rtol: float,
    atol: float,
    identifier: Identifier,
) -> str:
    dtype, numel = dtype_of(actual), math.prod(actual.shape)
    if dtype == dtype_of(expected) and rtol == 0 and atol == 0 and (is_minifloat(dtype) or is_opaque(actual)):
        return describe_first_mismatch(summary, numel, identifier)
    return describe_differences(summary, numel, rtol, atol, identifier)


def make_tensor_mismatch_msg(
    actual: torch.Tensor,
    expected: torch.Tensor,
    matches: torch.Tensor,
    *,
    rtol: float,
    atol: float,
    identifier: Identifier = None,
) -> str:
    """The message for two tensors, given which elements match.

    `identifier` replaces or rewrites the word "Tensor-likes".
    """
    try:
        summary = summarize_given(actual, expected, matches)
    except ErrorMeta as failure:
        raise failure.to_error() from None
    return describe(summary, actual, expected, rtol, atol, identifier)
