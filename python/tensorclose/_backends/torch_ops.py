"""The back end for what the kernel may not read: other devices, subclasses, and anything under a mode.

It works where the tensors are, a chunk at a time, and a passing pair waits for the device once.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from tensorclose._arrays.storage import is_wrapper
from tensorclose._arrays.views import unrepeated_box
from tensorclose._backends.chunks import Box, boxes, summarize_boxes
from tensorclose._backends.torch_rules import Operands, operands, promoted_dtype, widened
from tensorclose._summary import Summary, unravel
from tensorclose._tolerances import Tolerance

# The most memory that temporaries take at once.
MEMORY_LIMIT = 512 << 20
# Upper bounds on the temporaries of one element: a number of promoted floats, and bytes for an integer.
_FLOAT_TEMPORARIES = 12
_INTEGER_BYTES = 160


@torch.no_grad()
def summarize(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> Summary | None:
    numel = actual.numel()
    if numel == 0:
        return None
    limit = numel if is_wrapper(actual) or is_wrapper(expected) else chunk_elements(actual, expected)
    if numel <= limit:
        # No slicing, which costs time and which a wrapper need not implement.
        whole = operands(actual, expected)
        close = whole.close(tolerance)
        return None if torch.all(close) else _measure(whole, close)

    unrepeated = unrepeated_box(actual, expected)
    actual, expected = actual[unrepeated], expected[unrepeated]
    verdicts = (
        operands(actual[box], expected[box]).close(tolerance).all() for box in boxes(actual.shape, limit)
    )
    all_close = next(verdicts)
    for verdict in verdicts:
        all_close &= verdict
    if all_close:
        return None

    def summarize_chunk(box: Box) -> Summary | None:
        chunk = operands(actual[box], expected[box])
        close = chunk.close(tolerance)
        return None if close.all() else _measure(chunk, close)

    summary = summarize_boxes(actual.shape, limit, summarize_chunk)
    return summary and summary.repeated(numel // actual.numel())


@torch.no_grad()
def summarize_given(actual: Tensor, expected: Tensor, matches: Tensor) -> Summary:
    return _measure(operands(actual, expected), matches)


@torch.no_grad()
def fits(
    actual: Tensor,
    expected: Tensor,
    scale: float,
    offset: float,
    rounding: tuple[int, int] | None,
    rtol: float,
    atol: float,
) -> bool:
    def fits_box(box: Box) -> bool:
        one, other = (
            torch.view_as_real(side.resolve_conj()) if side.is_complex() else side
            for side in widened(actual[box], expected[box])
        )
        if rounding:
            fraction_bits, least_exponent = rounding
            exponents = ((other.abs().view(torch.int64) >> 52) - 1023).clamp(min=least_exponent)
            pusher = ((exponents + 52 - fraction_bits).clamp(-1022, 1023) + 1023 << 52).view(torch.float64)
            other = ((other.abs() + pusher) - pusher).copysign(other)
        return bool(torch.isclose(one, scale * other + offset, rtol, atol, equal_nan=True).all())

    return all(map(fits_box, boxes(actual.shape, max(1, MEMORY_LIMIT // _INTEGER_BYTES))))


def scalar_values(actual: Tensor, expected: Tensor) -> tuple[complex, complex]:
    dtype = promoted_dtype(actual, expected)
    if dtype.is_floating_point or dtype.is_complex:
        actual, expected = actual.to(dtype), expected.to(dtype)
    one, other = actual.item(), expected.item()
    return (int(one), int(other)) if dtype != torch.bool and isinstance(one, int) else (one, other)


def chunk_elements(actual: Tensor, expected: Tensor) -> int:
    dtype = promoted_dtype(actual, expected)
    inexact = dtype.is_floating_point or dtype.is_complex
    return max(1, MEMORY_LIMIT // (_FLOAT_TEMPORARIES * dtype.itemsize if inexact else _INTEGER_BYTES))


def _measure(pair: Operands, close: Tensor) -> Summary:
    mismatches = math.prod(close.shape) - int(close.count_nonzero())
    first = int(close.reshape(-1).to(torch.uint8).argmin())
    return Summary(mismatches, unravel(first, close.shape), *pair.peaks(close))
