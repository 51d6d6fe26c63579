"""How far actual and a baseline are from expected, by row and by column.

With `e` for expected, the error is `d = actual - e`, and the baseline's is `b = baseline - e`. An element
counts if the mask keeps it and all three values are finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.indices import Box, Index, boxes

# The sums of many slices. The first dimension holds the fields of `SliceSums`.
SliceTable = NDArray[np.float64]


class Scale(NamedTuple):
    """The units in which values are added up."""

    # A power of two that multiplies every value, so that squares of float64 stay in range.
    multiplier: float
    # Of the dtype whose steps are wanted.
    epsilon: float
    least_normal: float
    # An element is left out, as if by the mask, if `|e|` is finite and not below this.
    ceiling: float = math.inf


class SliceSums(NamedTuple):
    """The sums of one slice as numbers, or of many as arrays."""

    squared_error: Any
    squared_baseline_error: Any
    squared_expected: Any
    # Of the steps at `|e|`.
    squared_step: Any
    counted: Any
    # This one is last, since it is the only field that is no sum.
    greatest_step: Any

    @classmethod
    def of(cls, table: SliceTable) -> SliceSums:
        return cls(*table)


class WholeSums(NamedTuple):
    """What is wanted only of the whole."""

    greatest_error: float = 0.0
    greatest_baseline_error: float = 0.0
    # The sums of `d·e`, `b·e` and `(d·e)²`.
    bias: float = 0.0
    baseline_bias: float = 0.0
    squared_bias: float = 0.0
    # Whether an element that the mask keeps does not count.
    has_nonfinite: bool = False
    # Whether at one of those `e` is finite, and the baseline is not.
    has_nonfinite_baseline: bool = False

    def plus(self, other: WholeSums) -> WholeSums:
        return WholeSums(
            max(self.greatest_error, other.greatest_error),
            max(self.greatest_baseline_error, other.greatest_baseline_error),
            self.bias + other.bias,
            self.baseline_bias + other.baseline_bias,
            self.squared_bias + other.squared_bias,
            self.has_nonfinite or other.has_nonfinite,
            self.has_nonfinite_baseline or other.has_nonfinite_baseline,
        )


class Deviations(NamedTuple):
    # A row runs along the last dimension, and a column is one index of that dimension.
    rows: SliceTable
    # Empty unless they were wanted.
    columns: SliceTable
    whole: WholeSums


def empty_table(shape: Index) -> SliceTable:
    return np.zeros((len(SliceSums._fields), *shape))


def table_in(memory: bytes, shape: Index) -> SliceTable:
    """A copy of the table whose doubles are in these bytes."""
    return np.frombuffer(memory).reshape(len(SliceSums._fields), *shape).copy()


def add_to(table: SliceTable, other: SliceTable) -> None:
    """Add to each slice of a table more of its elements, in place."""
    table[:-1] += other[:-1]
    np.maximum(table[-1:], other[-1:], out=table[-1:])


def joined_along(table: SliceTable, dims: tuple[int, ...]) -> SliceTable:
    """The table in which the slices along some dimensions have become one."""
    axes = tuple(1 + dim for dim in dims)
    return np.concatenate([table[:-1].sum(axes), table[-1:].max(axes)])


def deviations_of_boxes(
    shape: Index, limit: int, wants_columns: bool, of_box: Callable[[Box], Deviations]
) -> Deviations:
    """The deviations of a whole array, from those of its boxes."""
    rows, columns, whole = empty_table(shape[:-1]), empty_table((shape[-1] * wants_columns,)), WholeSums()
    for box in boxes(shape, limit):
        found = of_box(box)
        add_to(rows[:, *box[:-1]], found.rows)
        add_to(columns[:, box[-1]], found.columns)
        whole = whole.plus(found.whole)
    return Deviations(rows, columns, whole)
