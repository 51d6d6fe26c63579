"""Adds up the errors of actual and of a baseline: in the whole, and in each slice.

A slice is one index of one dimension, or one row. There can be millions, so the arrays are cut into bands
along their longest dimension. A slice that lies within one band is handed on at once, and only those that
cross the bands are kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensorclose._backends.interface import Backend, Operands
from tensorclose._base.indices import Box, Index
from tensorclose._metrics.deviations import (
    Deviations,
    Scale,
    SliceSums,
    SliceTable,
    WholeSums,
    add_to,
    empty_table,
    joined_along,
)

# In a smaller slice, chance decides how the errors of two correct results compare.
LEAST_IN_A_SLICE = 16
# A band of this size keeps the sums of the back end to a few MiB.
_SLICES_IN_A_BAND, _ELEMENTS_IN_A_BAND = 1 << 14, 1 << 24


class Slices(NamedTuple):
    """The complete sums of some slices, each of which has one index along every one of `dims`."""

    dims: tuple[int, ...]
    # The indices of the first.
    origin: Index
    sums: SliceSums


def add_up(
    parts: Sequence[Operands], backend: Backend, scale: Scale, on_slices: Callable[[Slices], None]
) -> tuple[SliceSums, WholeSums]:
    """The sums of the whole. `parts` has one real array, or the real and the imaginary parts of one."""
    shape = parts[0].shape
    families, columns = _families_of(shape, len(parts)), (len(shape) - 1,)
    cut = _cut_dimension(shape)
    crossing = {dims: empty_table(tuple(shape[dim] for dim in dims)) for dims in families if cut not in dims}
    total, whole = empty_table(()), WholeSums()
    for band in _bands(shape, cut, columns in families):
        found = _of_parts(
            [backend.deviations(part.inside(band), scale, columns in families) for part in parts]
        )
        add_to(total, _table_of(found, ()))
        whole = whole.plus(found.whole)
        for dims in families:
            if dims in crossing:
                add_to(crossing[dims], _table_of(found, dims))
            else:
                origin = tuple(band[dim].start for dim in dims)
                on_slices(Slices(dims, origin, SliceSums.of(_table_of(found, dims))))
    for dims, table in crossing.items():
        on_slices(Slices(dims, (0,) * len(dims), SliceSums.of(table)))
    return SliceSums(*total.tolist()), whole


def _families_of(shape: Index, parts: int) -> list[tuple[int, ...]]:
    """The dimensions that index each family of slices: each one alone, and all but the last for rows."""
    dims = range(len(shape))
    most_slices = parts * math.prod(shape) // LEAST_IN_A_SLICE
    return [
        family
        for family in dict.fromkeys([*((dim,) for dim in dims), tuple(dims[:-1])])
        if 1 < math.prod(shape[dim] for dim in family) <= most_slices
    ]


def _cut_dimension(shape: Index) -> int:
    """The longest dimension. Rows are cut only if they are too long for a band."""
    candidates = shape if len(shape) == 1 or shape[-1] > _SLICES_IN_A_BAND else shape[:-1]
    return candidates.index(max(candidates))


def _bands(shape: Index, cut: int, has_columns: bool) -> Iterator[Box]:
    elements = math.prod(shape) // shape[cut]
    step = _ELEMENTS_IN_A_BAND // elements
    if cut < len(shape) - 1:
        step = min(step, _SLICES_IN_A_BAND // (elements // shape[-1]))
    elif has_columns:
        step = min(step, _SLICES_IN_A_BAND)
    step = max(step, 1)
    for start in range(0, shape[cut], step):
        yield tuple(slice(start, start + step) if dim == cut else slice(0, None) for dim in range(len(shape)))


def _of_parts(parts: list[Deviations]) -> Deviations:
    (rows, columns, whole), *others = parts
    for other in others:
        add_to(rows, other.rows)
        add_to(columns, other.columns)
        whole = whole.plus(other.whole)
    return Deviations(rows, columns, whole)


def _table_of(found: Deviations, dims: tuple[int, ...]) -> SliceTable:
    """The sums for each index along some dimensions."""
    last = found.rows.ndim - 1
    others = tuple(dim for dim in range(last) if dim not in dims)
    return found.columns if dims == (last,) else joined_along(found.rows, others) if others else found.rows
