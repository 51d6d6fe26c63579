"""Chooses the back end for two dense arrays of one shape. All return the same summary."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from tensorclose._arrays import Array
from tensorclose._arrays.views import unrepeated_box
from tensorclose._backends import native
from tensorclose._backends.chunks import summarize_boxes
from tensorclose._backends.staging import as_numbers, for_torch, has_long_double, staged, staged_elements
from tensorclose._summary import Summary
from tensorclose._tolerances import Tolerance

if TYPE_CHECKING:
    import torch


def summarize(actual: Array, expected: Array, tolerance: Tolerance) -> Summary | None:
    """What mismatches, or None if nothing does."""
    actual, expected = as_numbers(actual), as_numbers(expected)
    limit = staged_elements(actual, expected)
    if limit is None:
        return _summarize(actual, expected, tolerance)
    unrepeated = unrepeated_box(actual, expected)
    one, other = actual[unrepeated], expected[unrepeated]
    summary = summarize_boxes(
        one.shape, limit, lambda box: _summarize(staged(one[box]), staged(other[box]), tolerance)
    )
    return summary and summary.repeated(math.prod(actual.shape) // math.prod(one.shape))


def _summarize(actual: Array, expected: Array, tolerance: Tolerance) -> Summary | None:
    if has_long_double(actual, expected):
        from tensorclose._backends import long_double

        return long_double.summarize(*long_double.promoted(actual, expected), tolerance)
    if (one := native.readable(actual)) and (other := native.readable(expected)):
        return native.summarize(one, other, actual.shape, tolerance)
    from tensorclose._backends import torch_ops

    return torch_ops.summarize(for_torch(actual), for_torch(expected), tolerance)


def summarize_given(actual: torch.Tensor, expected: torch.Tensor, matches: torch.Tensor) -> Summary:
    """The summary for a verdict on each element that the caller has reached."""
    from tensorclose._backends import torch_ops

    return torch_ops.summarize_given(for_torch(as_numbers(actual)), for_torch(as_numbers(expected)), matches)


def scalar_values(actual: Array, expected: Array) -> tuple[Any, Any]:
    """The values of two 0-d arrays that mismatch: promoted, unless that makes them look equal."""
    if staged_elements(actual, expected):
        actual, expected = staged(actual), staged(expected)
    values = _promoted_values(actual, expected)
    if values[0] == values[1]:
        return _promoted_values(actual, actual)[0], _promoted_values(expected, expected)[0]
    return values


def _promoted_values(actual: Array, expected: Array) -> tuple[Any, Any]:
    if has_long_double(actual, expected):
        from tensorclose._backends import long_double

        promoted = long_double.promoted(actual, expected)
        return promoted[0][()], promoted[1][()]
    if (one := native.readable(actual)) and (other := native.readable(expected)):
        return one.value_at(0, other.dtype), other.value_at(0, one.dtype)
    from tensorclose._backends import torch_ops

    return torch_ops.scalar_values(for_torch(actual), for_torch(expected))
