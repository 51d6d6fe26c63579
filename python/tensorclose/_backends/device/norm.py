"""The screen for `max_rel_l2` on a device: two sums of squares, with room for their rounding."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from tensorclose._arrays.copies import promoted_dtype
from tensorclose._backends.torch_rules import is_inexact

# The share of a limit on the norm that the screen uses. The rest outweighs the rounding of its sums.
_SHARE_OF_NORM = 0.99
# The square of a smaller limit would lose digits in float32.
_LEAST_NORM = 1e-18


def has_norm_screen(actual: Tensor, expected: Tensor, max_rel_l2: float) -> bool:
    """Whether `Squares` takes these dtypes under this limit."""
    return is_inexact(actual.dtype) and is_inexact(expected.dtype) and max_rel_l2 >= _LEAST_NORM


class Squares(NamedTuple):
    """The squared norms of the errors and of expected, on the device."""

    errors: Tensor
    expected: Tensor
    numel: int

    @classmethod
    def of(cls, actual: Tensor, expected: Tensor) -> Squares:
        dtype = torch.promote_types(promoted_dtype(actual, expected), torch.float32)
        expected = expected.to(dtype)
        return cls(_sum_of_squares(actual.to(dtype) - expected), _sum_of_squares(expected), expected.numel())

    def plus(self, other: Squares) -> Squares:
        return Squares(self.errors + other.errors, self.expected + other.expected, self.numel + other.numel)

    def clear(self, max_rel_l2: float) -> Tensor:
        """Whether the relative L2 error is certainly within a limit, and all values are finite."""
        floats = torch.finfo(self.errors.dtype)
        # The square of each part of each error may have underflowed.
        errors = self.errors + 2 * self.numel * floats.tiny
        limit = self.expected * (_SHARE_OF_NORM * min(max_rel_l2, 1)) ** 2
        return (errors <= limit) & (limit <= floats.max)


def _sum_of_squares(values: Tensor) -> Tensor:
    # Not `vector_norm`, which on some devices adds up in one long chain, and loses most of a large sum.
    return (torch.view_as_real(values.resolve_conj()) if values.is_complex() else values).square().sum()
