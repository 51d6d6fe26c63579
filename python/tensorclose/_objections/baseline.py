"""The four tests that hold actual's error to a baseline's: norm, maximum, slices and bias.

Below, `e` is expected, `d` is `actual - e`, `b` is `baseline - e`, `F` is the factor, and `u` is the step of
actual's dtype at `|e|`. The terms in `u` are there because a baseline can be right by luck, as that of a
scalar often is, and no result can be asked to err by less than its own rounding.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorclose._arrays.kinds import dtype_of
from tensorclose._arrays.views import imaginary_parts, real_parts, reshaped
from tensorclose._backends.interface import Backend, Operands
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import unravel
from tensorclose._metrics.deviations import Scale, SliceSums, WholeSums
from tensorclose._objections.slices import LEAST_IN_A_SLICE, Slices, add_up

# Rounding to nearest errs evenly within half a step, which gives this mean square in steps.
_SQUARED_ROUNDING = 1 / 12
# The steps that are granted on top of each limit: an elementwise function may err by one or two.
_SPARE_STEPS = 3
# A row shares the rounding of its sum, and the baseline's row may be lucky, so slices get more room.
_ROOM_FOR_SLICES = 2
# Where expected is exactly 0, terms may have cancelled. What is left of them is about so many epsilons of a
# typical value, in the float32 or better that kernels add up in. The gradient of causal attention is such.
_CANCELLED_EPSILONS = 8
# Truncation has a bias of 0.36 epsilon. At the default factor this allows 0.25, and so many deviations.
_BIAS_IN_EPSILONS, _BIAS_DEVIATIONS = 1 / 8, 5
# Within this range of magnitudes, even fourth powers can be added up in doubles.
_MODERATE = 2.0**200
_GREATEST_EXPONENT = 1000


class BaselineVerdict(NamedTuple):
    objections: tuple[str, ...]
    # The limit of the maximum test.
    allowed_error: float
    # Whether any value that the mask keeps is NaN or infinite. No test here looks at those.
    has_nonfinite: bool


class _Slice(NamedTuple):
    # The least squared relative error of the whole baseline at which it passes.
    needed: float
    place: dict[int, int]
    sums: SliceSums
    # The same, with the baseline's error raised to the floor.
    granted: SliceSums


class _Floor(NamedTuple):
    """The mean square of the error that a slice is granted, whatever the baseline's is there."""

    where_zero: float = 0.0
    elsewhere: float = 0.0


def judge_by_baseline(
    operands: Operands, backend: Backend, factor: float, may_cancel: bool
) -> BaselineVerdict:
    """The verdict for operands that have a baseline. One that cannot serve is refused.

    `may_cancel` says that any slice may be small only because large terms have cancelled, as in a gradient.
    """
    if 0 in operands.shape:
        return BaselineVerdict((), 0.0, has_nonfinite=False)
    dtype = dtype_of(operands.actual)
    scale = Scale(1.0, dtype.epsilon, 2.0**dtype.least_exponent)
    trial = _Trial(operands, backend, factor, scale, _Floor())
    if not 1 / _MODERATE < trial.magnitude < _MODERATE:
        exponent = math.frexp(trial.magnitude)[1] if trial.magnitude < math.inf else _GREATEST_EXPONENT
        exponent = max(-_GREATEST_EXPONENT, min(exponent, _GREATEST_EXPONENT))
        scale = scale._replace(factor=2.0**-exponent)
        trial = _Trial(operands, backend, factor, scale, _Floor())
    trial.check_baseline()
    # A floor follows from the sums of the whole, so it takes a second pass.
    if floor := trial.floor_that_may_help(may_cancel):
        trial = _Trial(operands, backend, factor, scale, floor)
    return trial.verdict()


class _Trial:
    """One pass over the three arrays. All its numbers are in the units of a scale."""

    def __init__(
        self, operands: Operands, backend: Backend, factor: float, scale: Scale, floor: _Floor
    ) -> None:
        self._rank, self._factor, self._scale = len(operands.shape), factor, scale
        self._floor = floor
        self._worst_slice: _Slice | None = None
        self._total: SliceSums
        self._whole: WholeSums
        with np.errstate(all="ignore"):
            self._total, self._whole = add_up(_real_parts_of(operands), backend, scale, self._test_slices)

    @property
    def magnitude(self) -> float:
        """About the greatest of all values and errors; 1 if there are none."""
        expected: float = self._total.greatest_step / self._scale.epsilon
        return max(expected, self._whole.greatest_error, self._whole.greatest_baseline_error) or 1.0

    def check_baseline(self) -> None:
        if self._whole.has_nonfinite_baseline:
            raise ErrorMeta(ValueError, "The baseline is NaN or infinite where expected is finite.")
        expected, error = map(math.sqrt, (self._total.squared_expected, self._total.squared_baseline_error))
        if self._factor * error >= expected > 0:
            raise ErrorMeta(
                ValueError,
                f"The baseline's relative L2 error is {error / expected:.3g}, so that at "
                f"baseline_factor={self._factor:g} even zeros would pass.",
            )

    def floor_that_may_help(self, may_cancel: bool) -> _Floor | None:
        total, worst = self._total, self._failing_slice()
        if not worst or (worst.sums.squared_expected and not may_cancel):
            return None
        epsilon = min(self._scale.epsilon, DTYPES["float32"].epsilon)
        cancelled = (_CANCELLED_EPSILONS * epsilon) ** 2 * total.squared_expected / total.counted
        typical = max(cancelled, total.squared_baseline_error / total.counted)
        return _Floor(typical, typical) if may_cancel else _Floor(where_zero=cancelled)

    def verdict(self) -> BaselineVerdict:
        allowed = (
            self._factor * self._whole.greatest_baseline_error + _SPARE_STEPS * self._total.greatest_step
        )
        objections = (*self._of_norm(), *self._of_maximum(allowed), *self._of_slices(), *self._of_bias())
        return BaselineVerdict(objections, allowed / self._scale.factor, self._whole.has_nonfinite)

    def _of_norm(self) -> Iterator[str]:
        """`‖d‖ ≤ F·max(‖b‖, ‖u‖/√12) + 3·max u`. The maximum alone misses an error of 1% in bfloat16."""
        total = self._total
        error, allowed = math.sqrt(total.squared_error), float(_allowed_norm(total, self._factor))
        if not error <= allowed:
            baseline = math.sqrt(total.squared_baseline_error)
            yield f"Norm test: the L2 error is {self._beside(error, baseline, allowed)}"

    def _of_maximum(self, allowed: float) -> Iterator[str]:
        """`max |d| ≤ F·max |b| + 3·max u`. One wrong element in a long vector does not move the norm."""
        error, baseline = self._whole.greatest_error, self._whole.greatest_baseline_error
        if not error <= allowed:
            yield f"Maximum test: the greatest error is {self._beside(error, baseline, allowed)}"

    def _test_slices(self, slices: Slices) -> None:
        """The norm test at `2F`, since large values elsewhere hide a wrong slice of small ones.

        A slice may also take the whole baseline's relative error for its own. That is not known yet, so the
        slice that needs the most is kept.
        """
        sums, factor = slices.sums, _ROOM_FOR_SLICES * self._factor
        granted = sums
        if any(self._floor):
            least = np.where(sums.squared_expected == 0, *self._floor) * sums.counted
            granted = sums._replace(squared_baseline_error=np.maximum(sums.squared_baseline_error, least))
        errors = np.sqrt(sums.squared_error)
        fails = (errors > _allowed_norm(granted, factor)) & (sums.counted >= LEAST_IN_A_SLICE)
        if not fails.any():
            return
        squares = ((errors - _SPARE_STEPS * sums.greatest_step) / factor) ** 2
        needed = np.where(fails, squares / sums.squared_expected, 0)
        index = unravel(int(needed.argmax()), needed.shape)
        if not self._worst_slice or needed[index] > self._worst_slice.needed:
            place = dict(zip(slices.dims, map(operator.add, slices.origin, index), strict=True))
            of_one = (SliceSums(*(float(field[index]) for field in each)) for each in (sums, granted))
            self._worst_slice = _Slice(needed[index], place, *of_one)

    @property
    def _squared_relative_error(self) -> float:
        """That of the whole baseline."""
        return float(self._total.squared_baseline_error / (self._total.squared_expected or math.inf))

    def _failing_slice(self) -> _Slice | None:
        worst = self._worst_slice
        return worst if worst and not worst.needed <= self._squared_relative_error else None

    def _of_slices(self) -> Iterator[str]:
        if worst := self._failing_slice():
            sums, granted = worst.sums, worst.granted
            squares = max(
                granted.squared_baseline_error, self._squared_relative_error * sums.squared_expected
            )
            allowed = _allowed_norm(
                sums._replace(squared_baseline_error=squares), _ROOM_FOR_SLICES * self._factor
            )
            error, baseline = math.sqrt(sums.squared_error), math.sqrt(sums.squared_baseline_error)
            cuts = ", ".join(str(worst.place.get(dim, ":")) for dim in range(self._rank))
            yield f"Slice test: the L2 error in [{cuts}] is {self._beside(error, baseline, float(allowed))}"

    def _of_bias(self) -> Iterator[str]:
        """`|Σd·e| ≤ F·|Σb·e| + (F/8)·eps·Σe² + 5·‖d·e‖`. Truncation sits exactly on the norm's limit.

        In finer floats a rounded constant, such as 1/3, gives an honest bias, so those are not tested.
        """
        whole, epsilon, squares = self._whole, self._scale.epsilon, self._total.squared_expected
        allowed = self._factor * (abs(whole.baseline_bias) + _BIAS_IN_EPSILONS * epsilon * squares)
        allowed += _BIAS_DEVIATIONS * math.sqrt(whole.squared_bias)
        if epsilon >= DTYPES["float16"].epsilon and squares and not abs(whole.bias) <= allowed:
            direction = "away from" if whole.bias > 0 else "toward"
            share, baseline, limit = (
                abs(each) / squares for each in (whole.bias, whole.baseline_bias, allowed)
            )
            yield f"Bias test: the relative bias {direction} zero is {_beside(share, baseline, limit)}"

    def _beside(self, error: float, baseline: float, allowed: float) -> str:
        return _beside(*(each / self._scale.factor for each in (error, baseline, allowed)))


def _beside(error: float, baseline: float, allowed: float) -> str:
    times = f"{error / baseline:.3g} times the baseline's" if baseline else "where the baseline has none"
    return f"{error:.3g}, {times} (up to {allowed:.3g} allowed)."


def _allowed_norm(sums: SliceSums, factor: float) -> Any:
    least = np.maximum(sums.squared_baseline_error, _SQUARED_ROUNDING * sums.squared_step)
    return factor * np.sqrt(least) + _SPARE_STEPS * sums.greatest_step


def _real_parts_of(operands: Operands) -> list[Operands]:
    """The operands as real arrays whose rows have more than one element, if any dimension does."""
    shape = operands.shape or (1,)
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    if shape != operands.shape:
        operands = operands.mapped(lambda array: reshaped(array, shape))
    if not any(dtype_of(array).is_complex for array in operands.arrays):
        return [operands]
    return [operands.mapped(part)._replace(mask=operands.mask) for part in (real_parts, imaginary_parts)]
