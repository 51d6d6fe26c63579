"""The test that indices are a top k of some scores, whichever way ties and near ties fell."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.kinds import Array
from tensorclose._arrays.views import permuted
from tensorclose._base.dtypes import GREATEST_EXACT_INTEGER
from tensorclose._objections.rows import as_cuts, rows_of
from tensorclose._options.tolerances import Tolerance

Matrix = NDArray[Any]


class Ranking(NamedTuple):
    """What makes indices valid."""

    dim: int
    largest: bool
    sorted: bool
    tolerance: Tolerance


class _Fault(NamedTuple):
    row: int
    problem: str


def objection_to_ranking(indices: Array, scores: Array, ranking: Ranking) -> str | None:
    """What is wrong in one of the first rows that are not valid; None if all are."""
    order = [*(dim for dim in range(len(scores.shape)) if dim != ranking.dim), ranking.dim]
    with np.errstate(all="ignore"):
        for rows in rows_of([permuted(indices, order), permuted(scores, order)]):
            if fault := next(_faults(rows.matrices[0], _exact(rows.matrices[1]), ranking), None):
                return f"In {as_cuts(rows.index_of(fault.row), ranking.dim)}, {fault.problem}."
    return None


def _exact(scores: Matrix) -> Matrix:
    """The scores as doubles, or as Python's integers if a double would round one."""
    doubles = scores.astype(float)
    is_rounded = scores.dtype.kind in "iu" and np.abs(doubles).max() >= GREATEST_EXACT_INTEGER
    return scores.astype(object) if is_rounded else doubles


def _faults(indices: Matrix, scores: Matrix, ranking: Ranking) -> Iterator[_Fault]:
    """The faults of some rows. Each test relies on those before it, so only the first may be taken."""
    count = scores.shape[-1]
    for row, place in _first((indices < 0) | (indices >= count)):
        yield _Fault(row, f"index {indices[row, place]} is out of range for {count} scores")
    indices = indices.astype(np.intp)
    in_order = np.sort(indices)
    for row, place in _first(in_order[:, 1:] == in_order[:, :-1]):
        yield _Fault(row, f"index {in_order[row, place]} is there more than once")
    for row, index in _first(scores != scores):
        yield _Fault(row, f"the score at index {index} is NaN")

    def named(row: int, index: int) -> str:
        return f"index {index} with the score {scores[row, index]}"

    merits = scores if ranking.largest else -scores
    taken, left_out = np.take_along_axis(merits, indices, -1), merits.copy()
    np.put_along_axis(left_out, indices, -math.inf, -1)
    # It is not enough that each score reaches the k-th best: with ties, the very best could be left out.
    for row, _ in _first(_beats(left_out.max(-1, keepdims=True), taken, ranking.tolerance)):
        best, worst = left_out[row].argmax(), indices[row, taken[row].argmin()]
        yield _Fault(row, f"{named(row, best)} is left out, and {named(row, worst)} is taken")
    if ranking.sorted:
        best_later = np.maximum.accumulate(taken[:, ::-1], -1)[:, ::-1]
        for row, place in _first(_beats(best_later, taken, ranking.tolerance)):
            better = indices[row, place + taken[row, place:].argmax()]
            yield _Fault(row, f"{named(row, indices[row, place])} comes before {named(row, better)}")


def _beats(better: Matrix, worse: Matrix, tolerance: Tolerance) -> NDArray[np.bool_]:
    """Where one score is above another, and not close to it."""
    gap = better - worse
    is_close = (gap < math.inf) & (gap <= tolerance.atol + tolerance.rtol * abs(better))
    return np.asarray((better > worse) & ~is_close)


def _first(found: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """The row and the place of the first true element, if there is one."""
    if found.any():
        yield divmod(int(found.argmax()), found.shape[-1])
