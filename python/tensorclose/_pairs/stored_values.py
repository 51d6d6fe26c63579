"""The pair for two of SciPy's sparse arrays that are too large to densify."""

from __future__ import annotations

import math

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._base.paths import KeyPath
from tensorclose._metrics.metrics import Metrics
from tensorclose._objects.sparse import Entries, where_either_stores
from tensorclose._options.criteria import Criteria
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair


class StoredValuesPair(ArrayPair):
    """Compares the values wherever either side stores one. The zeros elsewhere count in a ratio."""

    def __init__(self, actual: Entries, expected: Entries, path: KeyPath, options: Options) -> None:
        self._places, *values = where_either_stores(actual, expected)
        self._stored = HostArray.from_numpy(values[0]), HostArray.from_numpy(values[1])
        # These have only the dtype, and are not plain, so that no cause is read into the order of storage.
        one, other = (HostArray(side.data[:0], side.dtype, np.zeros(0, bool)) for side in self._stored)
        criteria = options.criteria(path, (dtype_of(one), dtype_of(other)))
        criteria = criteria.with_ratio_as_count(math.prod(expected.shape))
        checks = options.checks(criteria)._replace(stride=False)
        super().__init__(one, other, id=path, criteria=criteria, checks=checks)

    def under(self, criteria: Criteria) -> ArrayPair:
        return ArrayPair(*self._stored, id=self.id, criteria=criteria, checks=self.checks)

    def _in_comparable_layouts(self) -> tuple[Array, Array]:
        return self._stored

    def remarks(self, close: bool, metrics: Metrics | None) -> tuple[str, ...]:
        if close:
            return ()
        remark = f"Indices count the {self._places.shape[1]:,} places at which either side stores a value."
        if metrics and metrics.worst:
            place = tuple(self._places[:, metrics.worst[0].index[0]].tolist())
            remark += f" In the whole array, the worst element is at {place}."
        return (remark,)
