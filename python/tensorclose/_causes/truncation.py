"""Values that were rounded toward zero or down, and not to nearest.

In steps of the format, such a value lies from 0 to 1 short of the exact one, or of the rightly rounded one,
and on average by a half.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import DTYPES, ROUNDING_FORMATS, Rounding
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance
from tensorclose._causes.evidence import LEAST_DISTINCT, Evidence
from tensorclose._causes.pieces import all_pieces
from tensorclose._causes.remainder import as_inexact, finite_sizes, typical_sizes

# The least share of the squared error that leans one way. Against the rightly rounded it is near a half.
_LEAST_BIASED_SHARE = 0.15
# In steps. It is a half, and 24 values or more seldom take it further from that.
_MEAN_SHORTFALL = 0.35, 0.65
# The worst error in steps is near 1, or near a half if it is just below a power of two.
_WORST_ERROR = 0.25, 1.25
_COARSEST_EPSILON = DTYPES["float8_e5m2"].epsilon
# Whether a value falls short by over half a step is as good as random, so neighbours differ in that half of
# the time. In a region that is off by one step they hardly ever do.
_LEAST_ALTERNATION = 0.25


class _Direction(NamedTuple):
    name: str
    is_toward_zero: bool

    def shortfalls(self, actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
        differences: NDArray[np.float64] = as_inexact(expected) - actual
        return np.where(expected < 0, -differences, differences) if self.is_toward_zero else differences


_DIRECTIONS = _Direction("toward zero", True), _Direction("down", False)


def truncated(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if metrics.nonfinite_mismatches or evidence.has_complex:
        return None
    if not (metrics.sums.squared_expected.value and metrics.sums.squared_error.value):
        return None
    if max(metrics.share_of_a_scale, metrics.share_of_an_offset) < _LEAST_BIASED_SHARE:
        return None
    # The worst error is no more than a step of the coarsest float, or of an integer.
    worst = metrics.worst[0]
    if worst.error > _WORST_ERROR[1] * max(1, _COARSEST_EPSILON * abs(worst.expected)):
        return None
    actual, expected = np.array([(each.actual, each.expected) for each in metrics.worst], float).T
    # Ones of which a random half has become 0, as in a mask, would fit too.
    if len(set(expected)) < LEAST_DISTINCT:
        return None
    for name, rounding in _formats_that_hold(actual, expected):
        for direction in _DIRECTIONS:
            if (direction.shortfalls(actual, expected) > 0).all() and _holds(evidence, rounding, direction):
                return Cause(
                    CauseKind.TRUNCATED,
                    f"Actual is expected rounded {direction.name} to {name}, not to nearest.",
                )
    return None


@np.errstate(all="ignore")
def _formats_that_hold(
    actual: NDArray[np.float64], expected: NDArray[np.float64]
) -> list[tuple[str, Rounding | None]]:
    """The formats that have the worst values of actual, and in which those are off by about one step."""
    least, most = _WORST_ERROR
    return [
        (name, rounding)
        for name, rounding in {**ROUNDING_FORMATS, "an integer": None}.items()
        if not (actual % _steps_at(actual, rounding)).any()
        and least < (np.abs(actual - expected) / _steps_at(expected, rounding)).max() < most
    ]


def _steps_at(values: NDArray[Any], rounding: Rounding | None) -> NDArray[np.float64]:
    if rounding is None:
        return np.ones(values.shape)
    exponents = np.where(values == 0, rounding.least_exponent, np.frexp(as_inexact(values))[1] - 1)
    return np.asarray(np.ldexp(1.0, exponents.clip(min=rounding.least_exponent) - rounding.fraction_bits))


@np.errstate(all="ignore")
def _holds(evidence: Evidence, rounding: Rounding | None, direction: _Direction) -> bool:
    # The value that was cut may itself have had the noise of float32.
    has_noise = rounding is None or rounding.fraction_bits < DTYPES["float32"].fraction_bits
    noise = Allowance.of(DTYPES["float32"].epsilon).typical * (has_noise and not evidence.are_integers)
    total = count = alternations = 0.0
    for actual, expected, _ in all_pieces(evidence):
        steps, sizes = _steps_at(expected, rounding), finite_sizes(expected)
        shortfalls = np.where(actual == expected, 0, direction.shortfalls(actual, expected))
        slack = noise * (sizes + typical_sizes(sizes))
        is_in_format = ~(actual % _steps_at(actual, rounding) > 0)
        if not (is_in_format & (-slack <= shortfalls) & (shortfalls <= steps + slack)).all():
            return False
        # A zero needs no rounding.
        in_steps = (shortfalls / steps)[sizes > 0].clip(0, 1)
        total, count = total + in_steps.sum(), count + len(in_steps)
        alternations += np.diff(in_steps > 0.5).sum()
    least, most = _MEAN_SHORTFALL
    return bool(least * count <= total <= most * count and alternations >= _LEAST_ALTERNATION * count)
