"""Values that are the right ones times a scale, or plus an offset. The sums of the metrics give the guess."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorclose._backends.interface import Guess
from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.magnitude import magnitude
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.evidence import Evidence
from tensorclose._metrics.wide import Wide

# A guess must account for at least this share of the squared error.
_LEAST_EXPLAINED = 0.99
# One or two pairs have a ratio and a difference whatever went wrong.
_LEAST_UNEQUAL = 3
# The steps of the dtype by which a right guess may miss: its own rounding, and that of both sides.
_ROUNDING_STEPS = 4
# After cancellation it may also miss by so many steps of a typical value, up to this share of one.
_CANCELLED_STEPS, _MOST_CANCELLED = 128, 0.02
# Guesses about integers are tested in doubles, and these bound the errors of that.
_INTEGER_RTOL, _INTEGER_ATOL = 1e-12, 1e-9
# The length of each run of a sample, and the share of it that a guess must account for.
_SAMPLED_RUN, _LEAST_OF_A_SAMPLE = 32, 0.8


def scaled(evidence: Evidence) -> Cause | None:
    sums = evidence.metrics.sums
    if not (can_be_fitted(evidence) and sums.squared_expected.value):
        return None
    if evidence.metrics.share_of_a_scale < _LEAST_EXPLAINED:
        return None
    scale = sums.product.over(sums.squared_expected)
    least = _INTEGER_ATOL if evidence.are_integers else _ROUNDING_STEPS * evidence.epsilon
    if abs(scale - 1) < least or not 0 < abs(scale) < math.inf:
        return None
    if _is_rather_an_offset(evidence, scale) or not _holds(evidence, scale, 0):
        return None
    return scaled_by(scale)


def scaled_by(scale: float, qualifier: str = "") -> Cause:
    factor = (
        f"{scale:.4g}" if abs(scale - 1) > 0.01 else f"1 {'+' if scale > 1 else '-'} {abs(scale - 1):.2g}"
    )
    inverse = f" (1 / {1 / scale:.4g})" if abs(scale) < 0.9 else ""
    return Cause(CauseKind.SCALED, f"Actual is expected scaled by {factor}{inverse}{qualifier}.")


def offset(evidence: Evidence) -> Cause | None:
    metrics, sums = evidence.metrics, evidence.metrics.sums
    if not can_be_fitted(evidence) or evidence.has_complex:
        return None
    if metrics.share_of_an_offset < _LEAST_EXPLAINED:
        return None
    mean = sums.error.over(Wide(metrics.finite))
    # The differences of integers are exact, however large those are, so their mean must be the greatest.
    is_uneven = metrics.max_abs and not math.isclose(metrics.max_abs.value, abs(mean), rel_tol=_INTEGER_RTOL)
    if (is_uneven and evidence.are_integers) or not _holds(evidence, 1, mean):
        return None
    return offset_by(mean)


def offset_by(mean: float, qualifier: str = "") -> Cause:
    digits = 3 + len(f"{min(abs(mean), 1e12):.0f}")
    return Cause(
        CauseKind.OFFSET,
        f"Actual is expected {'plus' if mean > 0 else 'minus'} {abs(mean):.{digits}g}{qualifier}.",
    )


def can_be_fitted(evidence: Evidence) -> bool:
    """Whether enough elements differ for a fit to mean anything.

    Bools would always fit, and an actual of all zeros has a cause of its own.
    """
    metrics, sums = evidence.metrics, evidence.metrics.sums
    if metrics.nonfinite_mismatches or not (sums.squared_error.value and sums.squared_actual.value):
        return False
    if metrics.finite_unequal < _LEAST_UNEQUAL or DTYPES["bool"] in evidence.dtypes:
        return False
    # A huge offset would round all of actual to one value, but a constant is likelier to be just that.
    if len({each.actual for each in metrics.worst}) > 1:
        return True
    actual, expected = map(set, zip(*_sample(evidence), strict=True))
    return len(actual) > 1 or len(expected) == 1


def _holds(evidence: Evidence, scale: float, offset: float) -> bool:
    """Whether a guess leaves only rounding errors: of each value, or after cancellation of a typical one."""
    metrics, epsilon = evidence.metrics, evidence.epsilon
    if evidence.are_integers:
        return evidence.fits(
            Guess(scale, offset, rtol=_INTEGER_RTOL, atol=_INTEGER_ATOL + _INTEGER_RTOL * abs(offset))
        )
    rtol = _ROUNDING_STEPS * epsilon
    exact = Guess(scale, offset, rtol=rtol, atol=rtol * abs(offset))
    if evidence.fits(exact):
        return True
    cancelled = min(_CANCELLED_STEPS * epsilon, _MOST_CANCELLED) * metrics.root_mean(
        metrics.sums.squared_actual
    )
    return _explains_a_sample(evidence, scale, offset) and evidence.fits(
        exact._replace(atol=exact.atol + cancelled)
    )


def _explains_a_sample(evidence: Evidence, scale: float, offset: float) -> bool:
    """Whether a guess removes most of the error in ordinary pairs.

    A few huge values make the typical one so large that any guess would fit the others.
    """
    rtol = _ROUNDING_STEPS * evidence.epsilon
    explained = [
        magnitude(a - scale * e - offset) <= magnitude(a - e) / 4
        for a, e in _sample(evidence)
        # An equal pair counts against a guess that would have changed it.
        if magnitude(a - e) > 0 or magnitude(scale * e + offset - e) > rtol * magnitude(e)
    ]
    return sum(explained) >= _LEAST_OF_A_SAMPLE * len(explained)


def _is_rather_an_offset(evidence: Evidence, scale: float) -> bool:
    """Whether an offset leaves the more even remainder. Where values cluster away from 0, both fit."""
    pairs = [(a.real, e.real) for a, e in _sample(evidence) if math.isfinite((a - e).real)]

    def spread(factor: float) -> float:
        remainders = [a - factor * e for a, e in pairs]
        return max(remainders, default=0) - min(remainders, default=0)

    # A scale of integers leaves no rounding errors, so it must account for how the differences vary.
    if evidence.are_integers:
        return spread(1) < 2 * spread(scale)
    return 2 * spread(1) < spread(scale) and offset(evidence) is not None


def _sample(evidence: Evidence) -> Iterator[tuple[complex, complex]]:
    """Runs of pairs along the last dimension, from the start, the middle and the end."""
    *outer, length = evidence.shape
    count = min(_SAMPLED_RUN, length)
    last_start = [*(size - 1 for size in outer), length - count]
    for start in dict.fromkeys(tuple([int(share * at) for at in last_start]) for share in (0, 0.5, 1)):
        yield from evidence.sample(start, len(outer), count)
