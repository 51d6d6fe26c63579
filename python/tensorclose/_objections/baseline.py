"""The four tests that hold actual's error to a baseline's: norm, maximum, slices and bias.

Below, `e` is expected, `d` is `actual - e`, `b` is `baseline - e`, `F` is the factor, and `u` is the step of
actual's dtype at `|e|`. The terms in `u` are there because a baseline can be right by luck, as that of a
scalar often is, and no result can be asked to err by less than its own rounding.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorclose._arrays.kinds import dtype_of
from tensorclose._arrays.views import imaginary_parts, real_parts, reshaped
from tensorclose._backends.interface import Backend, Operands
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.errors import ErrorMeta
from tensorclose._metrics.deviations import Scale
from tensorclose._objections.slice_sums import add_up
from tensorclose._objections.slice_test import SPARE_STEPS, Floor, SliceTest, allowed_norm
from tensorclose._options.baselines import Leniency

# Truncation has a bias of 0.36 epsilon. At the default factor this allows 0.25.
_BIAS_IN_EPSILONS = 1 / 8
# The standard deviations of `Σd·e` that are granted to unbiased rounding.
_BIAS_DEVIATIONS = 5
# Within this range of magnitudes, even fourth powers can be added up in doubles.
_MODERATE = 2.0**200
# Keeps a power of two and its inverse normal doubles.
_GREATEST_EXPONENT = 1000
# Masked scores are -1e4 or beyond, and stand at least so many times above all other values.
_LEAST_MASKED_SCORE, _GAP_TO_MASKED_SCORES = 2.0**13, 64


class BaselineVerdict(NamedTuple):
    objections: tuple[str, ...]
    # The limit of the maximum test.
    allowed_error: float
    # Whether any value that the mask keeps is NaN or infinite. No test here looks at those.
    has_nonfinite: bool
    # Where that limit is not meant for the huge values: the share of themselves by which they may err.
    allowed_share: float = 0.0
    # The baseline's own relative L2 error. None against all zeros.
    baseline_rel_l2: float | None = None


def judge_by_baseline(
    operands: Operands, backend: Backend, baseline_factor: float, leniency: Leniency
) -> BaselineVerdict:
    """The verdict for operands that have a baseline. One that cannot serve is refused."""
    if 0 in operands.shape:
        return BaselineVerdict((), 0.0, has_nonfinite=False)

    def trial_below(ceiling: float) -> _Trial:
        return _settled_trial(operands, backend, baseline_factor, leniency, ceiling)

    whole = trial_below(math.inf)
    if problem := whole.problem_of_baseline():
        raise ErrorMeta(ValueError, problem)
    verdict = whole.verdict()
    # The steps and the rounding of masked scores would hide any error beside them, so the rest is tried too.
    if not verdict.objections and whole.greatest_binade >= _LEAST_MASKED_SCORE:
        rest = trial_below(whole.greatest_binade)
        if (
            _GAP_TO_MASKED_SCORES * rest.greatest_binade <= whole.greatest_binade
            and not rest.problem_of_baseline()
        ):
            objections, allowed_error, *_ = rest.verdict()
            among = f"Among the values below {whole.greatest_binade:.3g}: "
            return verdict._replace(
                objections=tuple(among + each for each in objections),
                allowed_error=allowed_error,
                allowed_share=verdict.allowed_error / whole.greatest_binade,
            )
    return verdict


def _settled_trial(
    operands: Operands, backend: Backend, baseline_factor: float, leniency: Leniency, ceiling: float
) -> _Trial:
    """The pass that decides. It is made again if it needs another scale or a floor."""
    dtype = dtype_of(operands.actual)
    scale = Scale(1.0, dtype.epsilon, 2.0**dtype.least_exponent, ceiling)
    new_trial = partial(_Trial, operands, backend, baseline_factor, leniency)
    trial = new_trial(scale, Floor())
    # Asked now, since scaling down for a huge error can make all of expected underflow.
    expects_zeros = trial.expects_zeros
    if not 1 / _MODERATE < trial.magnitude < _MODERATE:
        exponent = math.frexp(trial.magnitude)[1] if trial.magnitude < math.inf else _GREATEST_EXPONENT
        exponent = max(-_GREATEST_EXPONENT, min(exponent, _GREATEST_EXPONENT))
        scale = scale._replace(multiplier=2.0**-exponent)
        trial = new_trial(scale, Floor())
    if floor := trial.floor_that_may_help(leniency.may_cancel):
        trial = new_trial(scale, floor)
    trial.expects_zeros = expects_zeros
    return trial


class _Trial:
    """One pass over the three arrays. All its numbers are in the units of a scale."""

    def __init__(
        self,
        operands: Operands,
        backend: Backend,
        baseline_factor: float,
        leniency: Leniency,
        scale: Scale,
        floor: Floor,
    ) -> None:
        self._rank, self._factor, self._scale = len(operands.shape), baseline_factor, scale
        self._maximum_factor, self._bias_factor = (
            each * baseline_factor for each in (leniency.maximum, leniency.bias)
        )
        self._slices = SliceTest(leniency.slices * baseline_factor, floor)
        with np.errstate(all="ignore"):
            self._total, self._whole = add_up(_real_parts_of(operands), backend, scale, self._slices.add)
        # The squares of expected may underflow, but then its steps still tell.
        has_least_step = self._total.greatest_step <= scale.least_normal * scale.epsilon
        self.expects_zeros = bool(has_least_step and not self._total.squared_expected)

    @property
    def magnitude(self) -> float:
        """About the greatest of all values and errors; 1 if there are none."""
        expected: float = self._total.greatest_step / self._scale.epsilon
        return max(expected, self._whole.greatest_error, self._whole.greatest_baseline_error) or 1.0

    @property
    def greatest_binade(self) -> float:
        """The power of two at or below the greatest `|e|`, not scaled."""
        return float(self._total.greatest_step / self._scale.epsilon / self._scale.multiplier)

    def problem_of_baseline(self) -> str | None:
        if self._whole.has_nonfinite_baseline:
            return "The baseline is NaN or infinite where expected is finite."
        expected, error = map(math.sqrt, (self._total.squared_expected, self._total.squared_baseline_error))
        if error and self._factor * error >= expected and not self.expects_zeros:
            return (
                f"The baseline's relative L2 error is {error / expected if expected else math.inf:.3g}, "
                f"so that at baseline_factor={self._factor:g} even zeros would pass."
            )
        return None

    def floor_that_may_help(self, may_cancel: bool) -> Floor | None:
        return self._slices.floor_that_may_help(self._total, self._scale.epsilon, may_cancel)

    def verdict(self) -> BaselineVerdict:
        allowed = self._maximum_factor * self._whole.greatest_baseline_error
        allowed += SPARE_STEPS * self._total.greatest_step
        objections = (*self._of_norm(), *self._of_maximum(allowed), *self._of_slices(), *self._of_bias())
        error, expected = self._total.squared_baseline_error, self._total.squared_expected
        return BaselineVerdict(
            objections,
            allowed / self._scale.multiplier,
            self._whole.has_nonfinite,
            baseline_rel_l2=math.sqrt(error) / math.sqrt(expected) if expected else None,
        )

    def _of_norm(self) -> Iterator[str]:
        """`‖d‖ ≤ F·max(‖b‖, ‖u‖/√12) + 3·max u`. The maximum alone misses an error of 1% in bfloat16."""
        total = self._total
        error, allowed = math.sqrt(total.squared_error), float(allowed_norm(total, self._factor))
        if not error <= allowed:
            baseline = math.sqrt(total.squared_baseline_error)
            yield f"Norm test: the L2 error is {self._unscaled_phrase(error, baseline, allowed)}"

    def _of_maximum(self, allowed: float) -> Iterator[str]:
        """`max |d| ≤ F·max |b| + 3·max u`. One wrong element in a long vector does not move the norm."""
        error, baseline = self._whole.greatest_error, self._whole.greatest_baseline_error
        if not error <= allowed:
            yield f"Maximum test: the greatest error is {self._unscaled_phrase(error, baseline, allowed)}"

    def _of_slices(self) -> Iterator[str]:
        if failed := self._slices.failure(self._total):
            error, baseline = map(math.sqrt, (failed.sums.squared_error, failed.sums.squared_baseline_error))
            cuts = ", ".join(str(failed.place.get(dim, ":")) for dim in range(self._rank))
            phrase = self._unscaled_phrase(error, baseline, failed.allowed)
            yield f"Slice test: the L2 error in [{cuts}] is {phrase}"

    def _of_bias(self) -> Iterator[str]:
        """`|Σd·e| ≤ F·|Σb·e| + (F/8)·eps·Σe² + 5·‖d·e‖`. Truncation sits exactly on the norm's limit.

        In finer floats a rounded constant, such as 1/3, gives an honest bias, so those are not tested.
        """
        whole, epsilon, squares = self._whole, self._scale.epsilon, self._total.squared_expected
        allowed = self._bias_factor * (abs(whole.baseline_bias) + _BIAS_IN_EPSILONS * epsilon * squares)
        allowed += _BIAS_DEVIATIONS * math.sqrt(whole.squared_bias)
        if epsilon >= DTYPES["float16"].epsilon and squares and not abs(whole.bias) <= allowed:
            direction = "away from" if whole.bias > 0 else "toward"
            share, baseline, limit = (
                abs(each) / squares for each in (whole.bias, whole.baseline_bias, allowed)
            )
            yield f"Bias test: the relative bias {direction} zero is {_error_phrase(share, baseline, limit)}"

    def _unscaled_phrase(self, error: float, baseline: float, allowed: float) -> str:
        return _error_phrase(*(each / self._scale.multiplier for each in (error, baseline, allowed)))


def _error_phrase(error: float, baseline: float, allowed: float) -> str:
    times = f"{error / baseline:.3g} times the baseline's" if baseline else "where the baseline has none"
    return f"{error:.3g}, {times} (up to {allowed:.3g} allowed)."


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
