"""What is left once a guess is undone. A cause holds only if that is nothing but rounding noise."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.kinds import Array
from tensorclose._backends.host_values import host_values
from tensorclose._causes.allowance import Allowance
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.pieces import Piece, pieces_of

# What actual would be, if a guess were right.
Prediction = Callable[[Piece], NDArray[Any]]

# A guess must leave at most this share of the squared error, or it explains too little.
_MOST_LEFT = 0.3
# The tolerance says what the caller takes for noise, but only up to this share of a value. One that
# follows from masked scores, or that dwarfs small values, would let any guess stand.
_MOST_TOLERATED = 0.02
# A shorter row says too little about the size of the terms that may have cancelled.
_LEAST_ROW = 16


def squared_remainder(evidence: Evidence, pieces: Iterable[Piece], predict: Prediction) -> float | None:
    """The sum of the squared errors that a guess leaves, or None unless those are noise."""
    rtol, atol, _ = evidence.tolerance
    allowance = Allowance.under_a_cause(evidence)
    left = before = squares = 0.0
    is_within_tolerance = True
    with np.errstate(all="ignore"):
        for piece in pieces:
            predicted = as_inexact(predict(piece))
            errors, sizes = distances(piece.actual, predicted), finite_sizes(predicted)
            if errors.any():
                terms = sizes + typical_sizes(sizes)
                tolerated = errors <= np.minimum(atol + rtol * sizes, _MOST_TOLERATED * terms)
                is_within_tolerance &= bool(tolerated.all())
                if not (tolerated | (errors <= allowance.most * terms)).all():
                    return None
            left += _sum_of_squares(errors)
            before += _sum_of_squares(distances(piece.actual, piece.expected))
            squares += _sum_of_squares(sizes)
    is_noise = is_within_tolerance or left <= allowance.typical**2 * squares
    return left if is_noise and left < _MOST_LEFT * before < np.inf else None


def leaves_only_noise(evidence: Evidence, pieces: Iterable[Piece], predict: Prediction) -> bool:
    return squared_remainder(evidence, pieces, predict) is not None


def is_noisy_copy(evidence: Evidence, actual: Array, guess: Array, as_it_stands: Array) -> bool:
    """Whether actual is `guess` but for noise, and far nearer to it than to what stands in its place."""
    pieces = pieces_of(actual, as_it_stands)
    return leaves_only_noise(evidence, pieces, lambda piece: host_values(guess[piece.box]))


def as_inexact(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind in "fc" else values.astype(float)


def distances(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.float64]:
    """`|one - other|`, and 0 where both are the same infinity, or NaN."""
    found: NDArray[np.float64] = np.abs(as_inexact(one) - other)
    if np.isnan(found).any():
        found[(one == other) | ((one != one) & (other != other))] = 0
    return found


def finite_sizes(values: NDArray[Any]) -> NDArray[np.float64]:
    sizes = np.abs(as_inexact(values))
    return np.where(sizes < np.inf, sizes, 0)


def typical_sizes(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each row, the size of the terms that may have cancelled in it.

    That is the root of its mean square, unless a few huge values, such as masked scores, have raised that
    far above the lower quartile of those that are not 0. In a normal distribution that is a third of it.
    """
    rows = sizes if sizes.shape[-1] >= _LEAST_ROW else sizes.reshape((1,) * (sizes.ndim - 1) + (-1,))
    root_mean = np.sqrt(np.square(rows).mean(-1, keepdims=True))
    zeros = (rows == 0).sum(-1, keepdims=True)
    place = np.minimum(zeros + (rows.shape[-1] - zeros) // 4, rows.shape[-1] - 1)
    quartile = np.take_along_axis(np.sort(rows), place, -1)
    return np.asarray(np.minimum(root_mean, 4 * quartile))


def _sum_of_squares(values: NDArray[np.float64]) -> float:
    # Not `dot`, which would wake the threads of BLAS.
    return float(np.square(values).sum())
