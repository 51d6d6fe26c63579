"""The norm test of a baseline, and its use on each slice. The letters are those of `baseline.py`."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from tensorclose._base.dtypes import DTYPES
from tensorclose._base.indices import unravel
from tensorclose._metrics.deviations import SliceSums
from tensorclose._objections.slice_sums import LEAST_IN_A_SLICE, Slices

# The steps that are granted on top of each limit: an elementwise function may err by one or two.
SPARE_STEPS = 3
# Rounding to nearest errs evenly within half a step, which gives this mean square in steps.
_SQUARED_ROUNDING = 1 / 12
# A row shares the rounding of its sum, and the baseline's row may be lucky, so slices get more room.
_ROOM_FOR_SLICES = 2
# What is left when terms cancel, in epsilons of a typical value. It is the error of a float32 sum of some
# thousand terms. The first row of causal attention's gradient is exactly 0, and fused kernels leave this.
_CANCELLED_EPSILONS = 8


def allowed_norm(sums: SliceSums, factor: float) -> Any:
    """`F·max(‖b‖, ‖u‖/√12) + 3·max u`, for one slice or for many."""
    least = np.maximum(sums.squared_baseline_error, _SQUARED_ROUNDING * sums.squared_step)
    return factor * np.sqrt(least) + SPARE_STEPS * sums.greatest_step


class Floor(NamedTuple):
    """The mean square of the error that a slice is granted, whatever the baseline's is there."""

    where_zero: float = 0.0
    elsewhere: float = 0.0


class FailedSlice(NamedTuple):
    # The index along each dimension that it does not span.
    place: dict[int, int]
    sums: SliceSums
    allowed: float


class SliceTest:
    """The norm test at `2F`, since large values elsewhere hide a wrong slice of small ones.

    A slice may also take the whole baseline's relative error for its own. That is known only at the end, so
    the slice that needs the most of it is kept.
    """

    def __init__(self, baseline_factor: float, floor: Floor) -> None:
        self._factor, self._floor = _ROOM_FOR_SLICES * baseline_factor, floor
        self._neediest: FailedSlice | None = None
        self._needed_squared_relative_error = 0.0

    def add(self, slices: Slices) -> None:
        sums = granted = slices.sums
        if any(self._floor):
            least = np.where(sums.squared_expected == 0, *self._floor) * sums.counted
            granted = sums._replace(squared_baseline_error=np.maximum(sums.squared_baseline_error, least))
        errors, allowed = np.sqrt(sums.squared_error), allowed_norm(granted, self._factor)
        fails = (errors > allowed) & (sums.counted >= LEAST_IN_A_SLICE)
        if not fails.any():
            return
        squares = ((errors - SPARE_STEPS * sums.greatest_step) / self._factor) ** 2
        needed = np.where(fails, squares / sums.squared_expected, 0)
        index = unravel(int(needed.argmax()), needed.shape)
        if not needed[index] <= self._needed_squared_relative_error:
            place = dict(zip(slices.dims, map(operator.add, slices.origin, index), strict=True))
            of_one = SliceSums(*(float(field[index]) for field in sums))
            self._neediest = FailedSlice(place, of_one, float(allowed[index]))
            self._needed_squared_relative_error = needed[index]

    def failure(self, total: SliceSums) -> FailedSlice | None:
        """The worst slice that fails, given the sums of the whole."""
        squared_relative_error = total.squared_baseline_error / (total.squared_expected or math.inf)
        if not (worst := self._neediest) or self._needed_squared_relative_error <= squared_relative_error:
            return None
        granted = worst.sums._replace(
            squared_baseline_error=squared_relative_error * worst.sums.squared_expected
        )
        return worst._replace(allowed=max(worst.allowed, float(allowed_norm(granted, self._factor))))

    def floor_that_may_help(self, total: SliceSums, epsilon: float, may_cancel: bool) -> Floor | None:
        """The floor for a second pass, or None if no floor could save the failing slice."""
        worst = self.failure(total)
        if not worst or (worst.sums.squared_expected and not may_cancel):
            return None
        # Kernels add up in float32 or better.
        epsilon = min(epsilon, DTYPES["float32"].epsilon)
        cancelled = (_CANCELLED_EPSILONS * epsilon) ** 2 * total.squared_expected / total.counted
        typical = max(cancelled, total.squared_baseline_error / total.counted)
        return Floor(typical, typical) if may_cancel else Floor(where_zero=cancelled)
