"""The criteria on single elements in torch operators. Only a tolerance on integers needs float64."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from tensorclose._arrays.copies import promoted_dtype
from tensorclose._arrays.kinds import dtype_of
from tensorclose._backends.torch_rules import bits_of, is_inexact, rule_for
from tensorclose._options.criteria import Criteria

# torch has no unsigned arithmetic, so an unsigned 64-bit number is held in an int64, less this.
UNSIGNED_BIAS = 2**63
# An upper bound on the temporaries of `Elements` for one pair. The tests hold the total to the limit.
BYTES_PER_PAIR = 256


class Elements:
    """The elements of two tensors that are small enough for their temporaries. All in here is flat."""

    def __init__(self, actual: Tensor, expected: Tensor) -> None:
        self.stored = actual.reshape(-1), expected.reshape(-1)
        self.rule = rule_for(*self.stored)

    @cached_property
    def floats(self) -> list[Tensor]:
        """Each side in a dtype of its own that has every operator, and that rounds none but integers."""
        return [side.to(torch.promote_types(_arithmetic_of(side), torch.float32)) for side in self.stored]

    @cached_property
    def finite(self) -> Tensor:
        return self.floats[0].isfinite() & self.floats[1].isfinite()

    @cached_property
    def steps(self) -> Tensor | None:
        """The distance in representable values, less the bias. None unless both have one float dtype."""
        actual, expected = self.stored
        if actual.dtype != expected.dtype or not is_inexact(actual.dtype):
            return None
        one, other = _ordinals(actual), _ordinals(expected)
        # The difference wraps round as an unsigned number would, and flipping its top bit restores the order.
        return ((one.maximum(other) - one.minimum(other)) ^ -UNSIGNED_BIAS).amax(-1)

    def passed(self, criteria: Criteria) -> Tensor:
        tolerance = criteria.tolerance
        if criteria.enforces_tolerance and not criteria.need_one_dtype:
            return self.rule.close(tolerance)
        near = self.rule.close(tolerance) if criteria.enforces_tolerance else self.finite
        if criteria.max_ulps is not None and self.steps is not None:
            near = near & (self.steps <= criteria.max_ulps - UNSIGNED_BIAS)
        actual, expected = self.floats
        same = actual == expected
        if tolerance.equal_nan or criteria.bitwise:
            same |= actual.isnan() & expected.isnan()
        passed = torch.where(self.finite, near, same)
        if criteria.bitwise:
            return passed & (bits_of(self.stored[0]) == bits_of(self.stored[1])).all(-1)
        return passed


def _arithmetic_of(tensor: Tensor) -> torch.dtype:
    return promoted_dtype(tensor, tensor) if is_inexact(tensor.dtype) else torch.float32


def _ordinals(floats: Tensor) -> Tensor:
    """The place of each part of each value among those of its dtype."""
    bits = bits_of(floats)
    # The kinds of float8 that end in "fnu" have no sign bit.
    if dtype_of(floats).name.endswith("fnu"):
        return bits.long() & 0xFF
    magnitudes = bits.long() & torch.iinfo(bits.dtype).max
    return torch.where(bits < 0, -magnitudes, magnitudes)
