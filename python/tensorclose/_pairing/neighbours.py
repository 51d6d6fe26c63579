"""Which points of one set may be nearest to those of another, in about linear time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Indices = NDArray[np.intp]

# Up to so many pairs, all are tried by one matrix product.
_MOST_MULTIPLIED = 1 << 22
_NEAREST = 4
# Beyond that, points are sorted by the side on which they lie of some random planes, in several ways.
_WAYS, _PLANES = 8, 16
_WINDOW = np.arange(-2, 2)


def candidates(ours: Points, theirs: Points) -> tuple[Indices, Indices]:
    """The indices of pairs that are worth measuring. The points must be spread round the origin."""
    search = _by_product if len(ours) * len(theirs) <= _MOST_MULTIPLIED else _by_sorting
    forth, back = search(ours, theirs), search(theirs, ours)
    numbers = [
        np.arange(len(ours))[:, None] * len(theirs) + forth,
        back * len(theirs) + np.arange(len(theirs))[:, None],
    ]
    return np.divmod(np.unique(np.concatenate([each.ravel() for each in numbers])), len(theirs))


def _by_product(points: Points, others: Points) -> Indices:
    """For each point, a row with the nearest few of the others."""
    count = min(_NEAREST, len(others))
    squares = np.square(others).sum(1) - 2 * points @ others.T
    return np.argpartition(squares, count - 1)[:, :count]


def _by_sorting(points: Points, others: Points) -> Indices:
    """For each point, a row with the nearest of the others that sort beside it in any way."""
    nearest, least = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for planes in np.random.default_rng(0).normal(size=(_WAYS, points.shape[1], _PLANES)):
        heights = np.concatenate([points, others]) @ planes
        # In few dimensions many points lie on the same sides, and then one height sorts them.
        order = np.lexsort((heights[:, 0], (heights > 0) @ (1 << np.arange(_PLANES))))
        is_other = order >= len(points)
        sorted_others = order[is_other] - len(points)
        places = np.empty(len(points), np.intp)
        places[order[~is_other]] = np.cumsum(is_other)[~is_other]
        for step in _WINDOW:
            beside = sorted_others.take(places + step, mode="clip")
            gaps = points - others[beside]
            squares = np.einsum("ij,ij->i", gaps, gaps)
            nearest, least = np.where(squares < least, beside, nearest), np.minimum(squares, least)
    return nearest[:, None]
