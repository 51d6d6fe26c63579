"""The values that SciPy's sparse arrays, and those of the package `sparse`, stand for."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Entries(NamedTuple):
    """What a sparse array stores, in any order. A place that is named twice has the sum."""

    shape: tuple[int, ...]
    # One row of indices for each dimension.
    places: NDArray[np.int64]
    values: NDArray[Any]
    # The value at every other place.
    filler: Any

    @classmethod
    def of(cls, array: Any) -> Entries:
        """Nothing here sorts or sums in place, so the caller's array stays as it is."""
        stored = array.asformat("coo")
        places = stored.coords if hasattr(stored, "coords") else (stored.row, stored.col)
        shape = tuple(map(int, array.shape))
        return cls(shape, np.array(places, np.int64), stored.data, getattr(array, "fill_value", 0))

    def dense(self) -> NDArray[Any]:
        # The one element of a 0-d array has no index, and `add.at` needs one.
        places = tuple(self.places) or (np.zeros(len(self.values), int),)
        return self._spread(self.shape or (1,), places).reshape(self.shape)

    def _spread(self, shape: tuple[int, ...], places: tuple[NDArray[Any], ...]) -> NDArray[Any]:
        spread = np.full(shape, self.filler, self.values.dtype)
        # Adding to -0 changes no value, where adding to +0 would lose the sign of a stored -0.
        spread[places] = -np.zeros((), spread.dtype) if spread.dtype.kind in "fc" else 0
        np.add.at(spread, places, self.values)
        return spread


def where_either_stores(
    actual: Entries, expected: Entries
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The places at which either stores a value, in row-major order, and the values of each there."""
    places = np.concatenate([actual.places, expected.places], axis=1)
    order = np.lexsort(places[::-1])
    places = places[:, order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (places[:, 1:] != places[:, :-1]).any(axis=0)
    ranks = np.empty_like(order)
    ranks[order] = np.cumsum(is_new) - 1
    ours, theirs = np.split(ranks, [len(actual.values)])
    shape = (int(is_new.sum()),)
    return places[:, is_new], actual._spread(shape, (ours,)), expected._spread(shape, (theirs,))
