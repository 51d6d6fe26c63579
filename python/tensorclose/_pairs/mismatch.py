"""From two dense arrays to the message about them, if they differ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from tensorclose._arrays.kinds import Array, Identifier, Part, dtype_of, is_opaque
from tensorclose._arrays.views import broadcast_together
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Limits
from tensorclose._pairs.messages import (
    describe_differences,
    describe_first_mismatch,
    make_scalar_mismatch_msg,
)

if TYPE_CHECKING:
    import torch


def mismatch_message(part: Part, criteria: Criteria) -> str | None:
    """torch's message for two dense arrays under a tolerance, or None if they are close."""
    operands = operands_of(part, criteria)
    summary = backend_for(operands).summarize(operands, criteria.tolerance)
    return summary and describe(summary, part, criteria)


def operands_of(part: Part, criteria: Criteria) -> Operands:
    """Two dense arrays as a back end takes them: of one shape, and with packed dtypes as their bytes."""
    actual, expected = part.actual, part.expected
    if is_opaque(actual) or is_opaque(expected):
        check_comparable(actual, expected, criteria.rtol, criteria.atol)
        actual, expected = _as_bytes(actual), _as_bytes(expected)
    if actual.shape != expected.shape:
        actual, expected = broadcast_together(actual, expected)
    return Operands(actual, expected)


def _as_bytes(tensor: Any) -> Array:
    import torch

    bits: Array = tensor.view(torch.uint8 if tensor.element_size() == 1 else torch.int16)
    return bits


def check_comparable(actual: Array, expected: Array, rtol: float, atol: float) -> None:
    """Refuse a tolerance or a second dtype for a dtype that has only bytes to compare."""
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


def describe(summary: Summary, part: Part, criteria: Criteria) -> str:
    """torch's message for two dense arrays that have this summary."""
    rtol, atol = criteria.rtol, criteria.atol
    operands = operands_of(part, criteria)
    if not operands.shape and not is_opaque(part.actual):
        values = _scalar_values(operands)
        return make_scalar_mismatch_msg(*values, rtol=rtol, atol=atol, identifier=part.identifier)
    return describe_elements(summary, part, math.prod(operands.shape), (rtol, atol))


def describe_elements(summary: Summary, part: Part, numel: int, limits: Limits) -> str:
    """The message that counts mismatches. It needs the arrays' dtypes, but reads none of their values."""
    dtype = dtype_of(part.actual)
    cannot_subtract = dtype == dtype_of(part.expected) and (dtype.is_minifloat or is_opaque(part.actual))
    if cannot_subtract and not any(limits):
        return describe_first_mismatch(summary, numel, part.identifier)
    return describe_differences(summary, numel, *limits, part.identifier)


def _scalar_values(operands: Operands) -> tuple[Any, Any]:
    """The values of two 0-d arrays that mismatch: promoted, unless that makes them look equal."""
    backend = backend_for(operands)
    actual, expected = backend.scalars(operands)
    if actual == expected:
        actual, expected = (backend.scalars(Operands(side, side))[0] for side in operands.arrays)
    return actual, expected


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
    from tensorclose._backends.torch_ops import summary_given

    numbers = (_as_bytes(side) if is_opaque(side) else side for side in (actual, expected))
    try:
        summary = summary_given(Operands(*numbers), matches)
    except ErrorMeta as failure:
        raise failure.to_error() from None
    return describe_elements(
        summary, Part(actual, expected, identifier), math.prod(actual.shape), (rtol, atol)
    )
