"""The back end for what the kernel may not read: subclasses, and anything under a mode.

They may override `isclose` or have no memory of their own, so only torch's operators can answer for them.
It works a chunk at a time. A device uses it for the exact rule.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tensorclose._arrays.copies import as_tensor_if_faithful, promoted_dtype
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array
from tensorclose._arrays.storage import check_storage, is_wrapper
from tensorclose._backends.interface import Backend, Frame, Guess, Misfits, Operands, misfits_of_boxes
from tensorclose._backends.torch_deviations import deviations_of_chunk
from tensorclose._backends.torch_metrics import Chunk, as_list
from tensorclose._backends.torch_rules import is_inexact, rule_for, widened
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Box, Index, boxes, line
from tensorclose._base.libraries import loaded_types
from tensorclose._metrics.deviations import Deviations, Scale, deviations_of_boxes
from tensorclose._metrics.metrics import Metrics, merged_metrics
from tensorclose._metrics.summary import Summary, summary_of_boxes
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance

# The most memory that temporaries take at once.
MEMORY_LIMIT = 512 << 20
# Upper bounds on the temporaries of one element: in promoted floats for a verdict, and in bytes for a
# verdict on integers, for the test of a guess, for deviations and for metrics.
# The tests hold the total to the limit.
_FLOAT_TEMPORARIES = 12
_INTEGER_BYTES = _GUESS_BYTES = 160
_DEVIATION_BYTES = 256
_METRICS_BYTES = 400


class TorchOps(Backend):
    def __init__(self, memory: int | None = None) -> None:
        """`memory` is the most bytes that temporaries may take, if that is less than usual."""
        self._memory = memory or MEMORY_LIMIT

    @torch.no_grad()
    def is_close(self, operands: Operands, tolerance: Tolerance) -> bool:
        actual, expected = tensors_of(operands)
        if actual.numel() == 0:
            return True
        if actual.numel() <= (limit := self._chunk_elements(actual, expected)):
            # No slicing, which costs time and which a wrapper need not implement.
            return bool(torch.all(rule_for(actual, expected).close(tolerance)))
        verdicts = (
            rule_for(actual[box], expected[box]).close(tolerance).all() for box in boxes(actual.shape, limit)
        )
        return bool(functools.reduce(operator.and_, verdicts))

    @torch.no_grad()
    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        def of_chunk(actual: Tensor, expected: Tensor) -> Summary | None:
            rule = rule_for(actual, expected)
            close = rule.close(tolerance)
            return None if torch.all(close) else rule.summary(close)

        actual, expected = tensors_of(operands)
        if actual.numel() == 0:
            return None
        if actual.numel() <= (limit := self._chunk_elements(actual, expected)):
            return of_chunk(actual, expected)
        if self.is_close(operands, tolerance):
            return None
        return summary_of_boxes(actual.shape, limit, lambda box: of_chunk(actual[box], expected[box]))

    @torch.no_grad()
    def count_mismatches(self, operands: Operands, tolerance: Tolerance) -> int:
        actual, expected = tensors_of(operands)
        matches = (
            rule_for(actual[box], expected[box]).close(tolerance).count_nonzero()
            for box in boxes(actual.shape, self._chunk_elements(actual, expected))
        )
        return actual.numel() - int(functools.reduce(operator.add, matches))

    @torch.no_grad()
    def measure(self, operands: Operands, criteria: Criteria, frame: Frame | None = None) -> Metrics:
        actual, expected = tensors_of(operands)
        whole = frame or Frame.of(operands)

        def of_box(box: Box) -> Metrics:
            return Chunk(
                actual[box], expected[box], kept_in(operands, box), criteria, whole.inside(box)
            ).metrics()

        return merged_metrics(map(of_box, boxes(actual.shape, max(1, self._memory // _METRICS_BYTES))))

    @torch.no_grad()
    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        assert operands.baseline is not None
        sides = *tensors_of(operands), for_torch(operands.baseline)

        def of_box(box: Box) -> Deviations:
            actual, expected, baseline = (side[box] for side in sides)
            return deviations_of_chunk(
                actual, expected, baseline, kept_in(operands, box), scale, wants_columns
            )

        limit = max(1, self._memory // _DEVIATION_BYTES)
        return deviations_of_boxes(operands.shape, limit, wants_columns, of_box)

    @torch.no_grad()
    def test(self, operands: Operands, guesses: Sequence[Guess]) -> list[Misfits]:
        actual, expected = tensors_of(operands)

        def of_box(box: Box) -> list[Misfits]:
            one, other = (
                torch.view_as_real(side.resolve_conj()) if side.is_complex() else side[..., None]
                for side in widened(actual[box], expected[box])
            )
            return [_misfits(one, other, guess) for guess in guesses]

        return misfits_of_boxes(operands.shape, max(1, self._memory // _GUESS_BYTES), guesses, of_box)

    def sample(self, operands: Operands, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        sides = tensors_of(operands.inside(line(start, dim, count)))
        return list(zip(*(as_list(side.detach().cpu().reshape(-1)) for side in sides), strict=True))

    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        actual, expected = tensors_of(operands)
        dtype = promoted_dtype(actual, expected)
        if is_inexact(dtype):
            actual, expected = actual.to(dtype), expected.to(dtype)
        one, other = actual.item(), expected.item()
        return (int(one), int(other)) if dtype != torch.bool and isinstance(one, int) else (one, other)

    def _chunk_elements(self, actual: Tensor, expected: Tensor) -> int:
        """How many elements a verdict may take at once. A wrapper is never cut."""
        if is_wrapper(actual) or is_wrapper(expected):
            return actual.numel()
        dtype = promoted_dtype(actual, expected)
        are_floats = is_inexact(actual.dtype) and is_inexact(expected.dtype)
        return max(1, self._memory // (_FLOAT_TEMPORARIES * dtype.itemsize if are_floats else _INTEGER_BYTES))


@torch.no_grad()
def summary_given(operands: Operands, matches: Tensor) -> Summary:
    """The summary for a verdict on each element that the caller has reached."""
    return rule_for(*tensors_of(operands)).summary(matches)


def for_torch(array: Array) -> Tensor:
    """The array as a tensor. This is the last check before torch's operators, which trust their inputs."""
    tensor = as_tensor_if_faithful(array)
    if isinstance(tensor, HostArray):
        raise ErrorMeta(
            TypeError, f"torch has no dtype {tensor.dtype}, and only torch can read the other side."
        )
    check_storage(tensor)
    if isinstance(tensor, loaded_types("torch._subclasses.fake_tensor", "FakeTensor")):
        raise ErrorMeta(ValueError, "A fake tensor has no values to compare.")
    return tensor


def tensors_of(operands: Operands) -> tuple[Tensor, Tensor]:
    return for_torch(operands.actual), for_torch(operands.expected)


def kept_in(operands: Operands, box: Box) -> Tensor:
    """Which elements of a box count, on actual's device."""
    actual = for_torch(operands.actual)[box]
    if operands.mask is None:
        return actual.new_ones(actual.shape, dtype=torch.bool)
    return for_torch(operands.mask)[box].to(actual.device)


def _misfits(actual: Tensor, expected: Tensor, guess: Guess) -> Misfits:
    """The misfits among doubles whose last dimension holds the parts of each element."""
    predicted = (
        guess.scale * (_rounded(expected, *guess.rounding) if guess.rounding else expected) + guess.offset
    )
    # Not through `isclose`, which a subclass may have loosened: a false cause is worse than none.
    distances = (actual - predicted).abs()
    is_near = distances.isfinite() & (distances <= guess.atol + guess.rtol * predicted.abs())
    misfits = ~(is_near | (actual == predicted) | (actual.isnan() & expected.isnan()))
    if not guess.counts_misfits:
        return Misfits(int(misfits.any()))
    greatest = distances.nan_to_num(0, 0).masked_fill(~misfits, 0).max()
    return Misfits(int(misfits.any(-1).sum()), float(greatest))


def _rounded(doubles: Tensor, fraction_bits: int, least_exponent: int) -> Tensor:
    """Adding a far larger power of two pushes out the bits that the narrow float lacks."""
    own_bits, bias = DTYPES["float64"].fraction_bits, sys.float_info.max_exp - 1
    exponents = ((doubles.abs().view(torch.int64) >> own_bits) - bias).clamp(min=least_exponent)
    larger = ((exponents + own_bits - fraction_bits).clamp(1 - bias, bias) + bias << own_bits).view(
        torch.float64
    )
    return ((doubles.abs() + larger) - larger).copysign(doubles)
