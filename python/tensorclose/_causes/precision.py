"""Errors without a pattern, of the size that computing in a coarser format gives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._backends.interface import Guess
from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import is_coarser_than_float32
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.pieces import Piece, sampled_pieces
from tensorclose._causes.remainder import finite_sizes

# Fewer errors could have any pattern, and not show it.
_LEAST_ELEMENTS = 256
# The share of the squared error that a scale or an offset may account for.
_MOST_BIASED_SHARE = 0.05
# No error is above so many times the relative L2 error, at its own value plus a typical one.
_MOST_DEVIATIONS = 12
# The greatest error over the root of their mean square. It is 1.7 for a quantization and 1 for a sign's step.
# In a normal distribution it is above 2.3 among 256 values, and above 3 among 2,000.
_LEAST_PEAK, _LEAST_PEAK_OF_MANY, _MANY = 2.3, 3, 2000
# Four standard deviations of that among 256 independent signs.
_MOST_CORRELATION = 0.25
# How many times the whole's relative error a row or a column may have, or fall below.
_MOST_UNEVEN, _LEAST_IN_A_LINE = 4, 16


class _Format(NamedTuple):
    name: str
    epsilon: float
    # The relative L2 error that it gives, in its own epsilons.
    least: float
    most: float


# A product of rounded factors errs by 0.3 epsilon at any length. float32 may do a whole computation.
_INSIDE_FINER_FLOATS = (
    _Format("float32", DTYPES["float32"].epsilon, 0.2, 20),
    _Format("TF32 or float16", DTYPES["float16"].epsilon, 0.22, 0.6),
    _Format("bfloat16", DTYPES["bfloat16"].epsilon, 0.22, 0.6),
)
# An accumulator in a half type errs by 0.6 epsilon over 256 terms, and by 5 over 16,384.
_OF_AN_ACCUMULATOR = 0.4, 6


def precision(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if metrics.numel < _LEAST_ELEMENTS or evidence.has_integers or metrics.nonfinite_mismatches:
        return None
    error = metrics.rel_l2
    names = [each.name for each in _formats(evidence) if each.least <= error / each.epsilon <= each.most]
    if not names or evidence.has_complex or 4 * metrics.unequal < metrics.numel:
        return None
    if max(metrics.share_of_a_scale, metrics.share_of_an_offset) > _MOST_BIASED_SHARE:
        return None
    most = _MOST_DEVIATIONS * error
    if not all(map(_has_no_pattern, sampled_pieces(evidence))) or not evidence.fits(
        Guess(rtol=most, atol=most * metrics.typical_expected)
    ):
        return None
    return Cause(
        CauseKind.PRECISION, f"The errors have no pattern. Computing in {names[0]} gives errors of this size."
    )


def _formats(evidence: Evidence) -> list[_Format]:
    if not is_coarser_than_float32(epsilon := evidence.epsilon):
        return [each for each in _INSIDE_FINER_FLOATS if each.epsilon > epsilon]
    # A small change of weights is as large, so this needs a baseline to say that a kernel is being tested.
    if evidence.criteria.baseline_factor is None or epsilon > DTYPES["bfloat16"].epsilon:
        return []
    name = evidence.coarser_dtype.name
    return [_Format(f"{name} throughout", epsilon, *_OF_AN_ACCUMULATOR)]


def _has_no_pattern(piece: Piece) -> bool:
    errors, sizes = (
        np.nan_to_num(piece.actual - piece.expected, posinf=0, neginf=0),
        finite_sizes(piece.expected),
    )
    if errors.size < _LEAST_ELEMENTS:
        return True
    errors, sizes = (each.reshape(-1, errors.shape[-1]) for each in (errors, sizes))
    root_mean = np.sqrt(np.square(errors).mean())
    # Another formula gives an error that follows the value, and a wrong factor one that follows the place.
    by_value = errors.ravel()[piece.expected.argsort(None)]
    sequences = (
        by_value,
        *(each.ravel() for each in (errors, errors.T, errors * piece.expected.reshape(errors.shape))),
    )
    return bool(
        np.abs(errors).max() >= (_LEAST_PEAK if errors.size < _MANY else _LEAST_PEAK_OF_MANY) * root_mean
        and all(_correlation_of_neighbours(each) <= _MOST_CORRELATION for each in sequences)
        and all(_is_even(errors, sizes, axis) for axis in (0, 1) if errors.shape[axis] >= _LEAST_IN_A_LINE)
    )


def _correlation_of_neighbours(values: NDArray[np.float64]) -> float:
    """Of their signs, so that no few large values decide."""
    signs = np.sign(values)
    return float(abs((signs[1:] * signs[:-1]).sum()) / max(1, np.count_nonzero(signs[1:] * signs[:-1])))


def _is_even(errors: NDArray[np.float64], sizes: NDArray[np.float64], axis: int) -> bool:
    """Whether no line has a far greater relative error than the whole, and most have no far smaller."""
    squared_errors, squared_sizes = np.square(errors).sum(axis), np.square(sizes).sum(axis)
    shares = (squared_errors / squared_sizes)[squared_sizes > 0] / (
        squared_errors.sum() / squared_sizes.sum()
    )
    return bool(len(shares) and shares.max() <= _MOST_UNEVEN**2 and np.median(shares) >= _MOST_UNEVEN**-2)
