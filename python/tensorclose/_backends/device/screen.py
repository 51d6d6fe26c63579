"""The screens for a device. They take fewer operators than the exact rule, and never clear what it fails.

For floats, `torch.isclose` takes 13 operators to test `|a - e| <= atol + rtol * |e|`, with NaN and infinity.
The screen takes five for `|a - e| - r * |e| <= t`, where `r` and `t` are a little less than the tolerances:

    r = rtol * (1 - 2 * eps)        t = max(0, atol * (1 - 2 * eps) - 2 * least)

Both are rounded down into the dtype, whose step after 1 is `eps` and whose least value is `least`. A NaN or
an infinity makes the left side NaN or infinite, and is left to the exact rule.

Why that is safe: both compute the same error `d`. With `u = eps / 2`, a cleared `d` is at most
`(r * |e| + t) * (1 + u) + least`, whether or not the device fuses the product with the difference. Before its
last rounding the rule's limit is at least `(rtol * |e| + atol) * (1 - 3 * u) - least`, which is no less. And
since `d` is a value of the dtype, that rounding cannot take the limit below it.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from tensorclose._arrays.copies import promoted_dtype
from tensorclose._backends.torch_rules import is_inexact
from tensorclose._base.dtypes import DTYPES, Dtype, dtype_named
from tensorclose._options.tolerances import Tolerance

# The integers that torch can subtract.
_SUBTRACTED = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def has_screen(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> bool:
    """Whether `cleared` takes these dtypes under this tolerance."""
    if not (is_inexact(actual.dtype) and is_inexact(expected.dtype)):
        is_known = actual.dtype == expected.dtype
    else:
        is_known = tolerance.is_zero or not (actual.is_complex() or expected.is_complex())
    # A huge `rtol` overflows in the exact rule, which then fails against zero.
    return is_known and tolerance.rtol <= 1


def cleared(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> Tensor:
    """For each pair, whether it is certainly close."""
    dtype = promoted_dtype(actual, expected)
    actual, expected = actual.to(dtype), expected.to(dtype)
    if dtype.is_floating_point and not tolerance.is_zero:
        return _cleared_floats(actual, expected, tolerance)
    if dtype in _SUBTRACTED and tolerance.atol >= 1:
        return _cleared_integers(actual, expected, tolerance.atol)
    return actual == expected


def _cleared_floats(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> Tensor:
    dtype, greatest = dtype_named(actual.dtype), torch.finfo(actual.dtype).max
    share, least = 1 - 2 * dtype.epsilon, math.ldexp(dtype.epsilon, dtype.least_exponent)
    # `nextafter` undoes the rounding of Python's own arithmetic.
    rtol, atol = (
        _rounded_down(math.nextafter(limit, 0), dtype)
        for limit in (tolerance.rtol * share, max(0, min(tolerance.atol, greatest) * share - 2 * least))
    )
    return (actual - expected).abs_().sub_(expected.abs(), alpha=rtol) <= atol


def _cleared_integers(actual: Tensor, expected: Tensor, atol: float) -> Tensor:
    # The exact rule holds `atol` in float32.
    greatest = torch.iinfo(actual.dtype).max
    # Clamped again, since the greatest int64 rounds up on its way to a double.
    limit = min(int(_rounded_down(min(atol, greatest), DTYPES["float32"])), greatest)
    distances = torch.maximum(actual, expected).sub_(torch.minimum(actual, expected))
    # A distance that overflows comes out negative.
    return (distances >= 0) & (distances <= limit)


def _rounded_down(value: float, dtype: Dtype) -> float:
    exponent = max(math.frexp(value)[1] - 1, dtype.least_exponent)
    return value - value % math.ldexp(dtype.epsilon, exponent)
