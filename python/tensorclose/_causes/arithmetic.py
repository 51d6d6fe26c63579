"""Values that are a simple function of the right ones. The figures give the guess."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorclose._arrays import is_integer
from tensorclose._arrays.views import zeros_like
from tensorclose._backends.probes import Hypothesis, fits, line
from tensorclose._backends.summarize import summarize
from tensorclose._causes.evidence import Cause, Evidence, fraction_bits
from tensorclose._figures import Figures, Wide, quotient, root, times
from tensorclose._tolerances import Tolerance

# The bits of the fraction and the least normal exponent, narrowest first.
_FORMATS = {
    "float8_e5m2": (2, -14),
    "float8_e4m3fn": (3, -6),
    "bfloat16": (7, -126),
    "float16": (10, -14),
    "tensorfloat32": (10, -126),
    "float32": (23, -126),
}
# A guess must leave at most this share of the squared error unexplained.
_UNEXPLAINED = 0.01
_SAMPLED_RUN = 32


def rounded(evidence: Evidence) -> Cause | None:
    figures, dtypes = evidence.figures, evidence.dtypes
    if any(map(is_integer, dtypes)) or not 0 < figures.rel_l2 < 0.2 or figures.nonfinite_mismatches:
        return None
    sample = [(one.real, other.real) for _, _, one, other in figures.worst]
    # A few values are round by chance, unless a dtype shows that they had to be.
    telling = len({one - other for one, other in sample}) >= 4 and figures.unequal >= 8
    arrays, finest = (evidence.actual, evidence.expected), max(map(fraction_bits, dtypes))
    for name, rounding in _FORMATS.items():
        if rounding[0] >= finest or not (telling or name in dtypes):
            continue
        for narrow, wide in ((0, 1), (1, 0)):
            likely = all(values[narrow] == _round(values[wide], *rounding) for values in sample)
            if likely and fits(arrays[narrow], arrays[wide], Hypothesis(rounding=rounding)):
                return Cause("rounded", f"Equal after rounding to {name}.")
    return None


def _round(value: float, fraction_bits: int, least_exponent: int) -> float:
    step = 2.0 ** (max(math.frexp(value)[1] - 1, least_exponent) - fraction_bits)
    return round(value / step) * step


def scaled(evidence: Evidence) -> Cause | None:
    errors, actual, expected, product, _ = evidence.figures.sums
    if not (_can_be_fitted(evidence) and expected[0]):
        return None
    scale = quotient(product, expected)
    unexplained = quotient(actual, errors) * (1 - (evidence.figures.cosine or 0) ** 2)
    # The test of a guess, in doubles, is not exact for huge integers.
    least = 1e-9 if evidence.are_integers else 4 * evidence.epsilon
    if unexplained > _UNEXPLAINED or abs(scale - 1) < least or not 0 < abs(scale) < math.inf:
        return None
    if _is_rather_an_offset(evidence, scale) or not _holds(evidence, scale, 0):
        return None
    factor = (
        f"{scale:.4g}" if abs(scale - 1) > 0.01 else f"1 {'+' if scale > 1 else '-'} {abs(scale - 1):.2g}"
    )
    inverse = f" (1 / {1 / scale:.4g})" if abs(scale) < 0.9 else ""
    return Cause("scaled", f"Actual is expected scaled by {factor}{inverse}.")


def offset(evidence: Evidence) -> Cause | None:
    figures = evidence.figures
    errors, *_, total = figures.sums
    if not _can_be_fitted(evidence) or any("complex" in dtype for dtype in evidence.dtypes):
        return None
    count = (float(sum(figures.histogram.values())), 0)
    if 1 - quotient(times(total, total), times(errors, count)) > _UNEXPLAINED:
        return None
    mean = quotient(total, count)
    # The differences of integers are exact, however large those are, so their mean must be the greatest.
    uneven = figures.max_abs and not math.isclose(figures.max_abs[0], abs(mean), rel_tol=1e-12)
    if (uneven and evidence.are_integers) or not _holds(evidence, 1, mean):
        return None
    digits = 3 + len(f"{min(abs(mean), 1e12):.0f}")
    return Cause("offset", f"Actual is expected {'plus' if mean > 0 else 'minus'} {abs(mean):.{digits}g}.")


def noise(evidence: Evidence) -> Cause | None:
    figures, epsilon = evidence.figures, evidence.epsilon
    if any(map(is_integer, evidence.dtypes)) or figures.nonfinite_mismatches or epsilon > 2**-7:
        return None
    # A step of a half type is so coarse that a real fault could hide in many of them.
    typical, most = (16, 128) if epsilon < 2**-20 else (2, 8)
    if not 0 < figures.rel_l2 <= typical * epsilon:
        return None
    # Cancellation leaves a small value with the error of a typical one.
    hypothesis = Hypothesis(rtol=most * epsilon, atol=most * epsilon * _rms(figures, figures.sums[2]))
    if not fits(evidence.actual, evidence.expected, hypothesis) or _huge_values_mislead(
        evidence, most * epsilon
    ):
        return None
    coarser = min(evidence.dtypes, key=fraction_bits)
    text = f"The differences are rounding noise of {coarser}"
    criteria = evidence.criteria
    if not criteria.need_one_dtype and criteria.max_rel_l2 is None and figures.passing_atol is not None:
        text += f": rtol={criteria.rtol}, atol={figures.passing_atol} passes"
    return Cause("noise", f"{text}.")


def _huge_values_mislead(evidence: Evidence, rtol: float) -> bool:
    """Huge values, such as masked scores, make any error in the others look like cancellation."""
    expected, figures = evidence.expected, evidence.figures
    gross = summarize(evidence.actual, expected, Tolerance(rtol, 0, True))
    if not gross:
        return False
    if 2 * gross.mismatches > figures.unequal:
        return True

    def count_above(size: float) -> int:
        larger = summarize(zeros_like(expected), expected, Tolerance(0, size, True))
        return larger.mismatches if larger else 0

    # Terms of this size must have cancelled. Ordinary data has values below it, mostly not far below.
    terms = gross.absolute.value / rtol
    nonzero, above_a_quarter, above = map(count_above, (0, terms / 4, terms))
    return nonzero == above or nonzero - above_a_quarter > 2 * (above_a_quarter - above) + 3


def _can_be_fitted(evidence: Evidence) -> bool:
    """Any one pair has a ratio and a difference, and so do bools. All zeros have a cause of their own."""
    figures = evidence.figures
    enough = figures.unequal >= 3 and "bool" not in evidence.dtypes
    return enough and bool(figures.sums[0][0] and figures.sums[1][0]) and not figures.nonfinite_mismatches


def _holds(evidence: Evidence, scale: float, offset: float) -> bool:
    """A right guess still leaves a few roundings: of each value, and after cancellation of a typical one."""
    arrays, epsilon = (evidence.actual, evidence.expected), evidence.epsilon
    if evidence.are_integers:
        return fits(*arrays, Hypothesis(scale, offset, rtol=1e-12, atol=1e-9 + 1e-12 * abs(offset)))
    exact = Hypothesis(scale, offset, rtol=4 * epsilon, atol=4 * epsilon * abs(offset))
    if fits(*arrays, exact):
        return True
    cancelled = min(128 * epsilon, 0.02) * _rms(evidence.figures, evidence.figures.sums[1])
    return _explains_a_sample(evidence, scale, offset) and fits(
        *arrays, exact._replace(atol=exact.atol + cancelled)
    )


def _explains_a_sample(evidence: Evidence, scale: float, offset: float) -> bool:
    """A few huge values make the typical one so large that the guess would fit any of the others."""
    explained = [
        abs(a - scale * e - offset) <= abs(a - e) / 4
        for a, e in _sample(evidence)
        # An equal pair counts against a guess that would have changed it.
        if abs(a - e) > 0 or abs(scale * e + offset - e) > 4 * evidence.epsilon * abs(e)
    ]
    return sum(explained) >= 0.8 * len(explained)


def _is_rather_an_offset(evidence: Evidence, scale: float) -> bool:
    """Where the values cluster away from 0, both fit. The right one leaves the more even remainder."""
    pairs = [(a.real, e.real) for a, e in _sample(evidence) if math.isfinite((a - e).real)]

    def spread(factor: float) -> float:
        remainders = [a - factor * e for a, e in pairs]
        return max(remainders, default=0) - min(remainders, default=0)

    # A scale of integers leaves no rounding errors, so it must account for how the differences vary.
    if evidence.are_integers:
        return spread(1) < 2 * spread(scale)
    return 2 * spread(1) < spread(scale) and offset(evidence) is not None


def _sample(evidence: Evidence) -> Iterator[tuple[complex, complex]]:
    """Runs of pairs from the start, the middle and the end."""
    shape = evidence.shape
    last, count = len(shape) - 1, min(_SAMPLED_RUN, shape[-1])
    for share in (0, 0.5, 1):
        start = tuple(int(share * (size - (count if dim == last else 1))) for dim, size in enumerate(shape))
        yield from zip(
            *(line(side, start, last, count) for side in (evidence.actual, evidence.expected)), strict=True
        )


def _rms(figures: Figures, squares: Wide) -> float:
    return quotient(root(squares), (math.sqrt(sum(figures.histogram.values())), 0))
