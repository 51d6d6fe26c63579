"""The assertion about the indices of a top k."""

from __future__ import annotations

import operator
from typing import Any

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.kinds import Array, dtype_of, has_values, is_plain
from tensorclose._arrays.storage import check_storage
from tensorclose._backends.interface import can_measure
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.libraries import is_array
from tensorclose._objections.ranking import Ranking, objection_to_ranking
from tensorclose._options.tolerances import Tolerance, resolve

__tracebackhide__ = True


def assert_topk(
    indices: Any,
    scores: Any,
    *,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise unless `indices` are distinct, in range, and a valid top k of `scores`.

    Ties may fall either way, and so may two scores that are close within the tolerances. A NaN fails.

    Args:
        indices: An array of integers. It has the shape of `scores`, but for k along `dim`.
        scores: The array that was ranked.
        dim: The dimension along which it was ranked.
        largest: If false, the indices must be those of the smallest scores.
        sorted: Whether the indices must also be in order, best first.
        rtol: The relative tolerance of a near tie. Give both tolerances, or neither for the dtype's defaults.
        atol: The absolute tolerance.

    Raises:
        AssertionError: If the indices are no top k, or their shape or dtype is wrong.
        TypeError: If an input is no plain array of real numbers.
        ValueError: If `dim` or a tolerance is invalid.
    """
    try:
        indices, scores = _as_real_array("indices", indices), _as_real_array("scores", scores)
        rank = len(scores.shape)
        if not -rank <= operator.index(dim) < rank:
            raise ValueError(f"dim={dim} is out of range for scores of shape {tuple(scores.shape)}.")
        tolerance = Tolerance.of(*resolve([dtype_of(scores)], rtol, atol, ()), equal_nan=False)
        ranking = Ranking(dim % rank, bool(largest), bool(sorted), tolerance)
        objection = _objection_to_attributes(indices, scores, ranking.dim)
        if not objection and 0 not in indices.shape:
            objection = objection_to_ranking(indices, scores, ranking)
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None
    if objection:
        del indices, scores
        raise AssertionError(f"The indices are not a top k of the scores!\n\n{objection}")


def _as_real_array(name: str, value: object) -> Array:
    try:
        if not is_array(value):
            raise UnsupportedInputs
        array = as_array(value)
    except UnsupportedInputs:
        raise TypeError(f"{name} must be an array of numbers, but got {type(value)}.") from None
    if not (is_plain(array) and has_values(array) and can_measure(array)) or dtype_of(array).is_complex:
        raise TypeError(f"{name} must be a plain, dense array of real numbers.")
    check_storage(array)
    return array


def _objection_to_attributes(indices: Array, scores: Array, dim: int) -> str | None:
    dtype, ours, theirs = dtype_of(indices), tuple(indices.shape), tuple(scores.shape)
    if not dtype.is_integer or dtype.name == "bool":
        return f"Their dtype is {dtype.label}, which is no integer."
    others_match = len(ours) == len(theirs) and (ours[:dim], ours[dim + 1 :]) == (
        theirs[:dim],
        theirs[dim + 1 :],
    )
    if not others_match or ours[dim] > theirs[dim]:
        return f"Their shape {ours} does not fit scores of shape {theirs}, ranked along dim {dim}."
    return None
