"""The ways in which kernels cut an array into equal cells: rows, columns, groups and blocks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.indices import Box, Index, unravel

_WIDTHS = (8, 16, 32, 64, 128, 256)
# A few numbers are kept for each cell.
_MOST_CELLS = 1 << 17


class Grid(NamedTuple):
    shape: Index
    # The extent of a cell along each dimension. Those at the far edges may be smaller.
    cell: Index
    # What one cell is called.
    name: str

    @property
    def counts(self) -> Index:
        return tuple(-(-size // extent) for size, extent in zip(self.shape, self.cell, strict=True))

    @property
    def cell_count(self) -> int:
        return math.prod(self.counts)

    def numbers_in(self, box: Box) -> NDArray[np.intp]:
        """The number of the cell of each element in a box."""
        ranges = (
            np.arange(*cut.indices(size)) // extent
            for cut, size, extent in zip(box, self.shape, self.cell, strict=True)
        )
        return np.asarray(np.ravel_multi_index(np.ix_(*ranges), self.counts))

    def sums(self, numbers: NDArray[np.intp], values: NDArray[np.generic]) -> NDArray[np.float64]:
        """The sum of the values in each cell."""
        return np.bincount(numbers.ravel(), values.ravel(), self.cell_count).astype(float)

    def cuts_of(self, number: int) -> str:
        """A cell as a subscript."""
        cuts = (
            ":"
            if extent >= size
            else str(at)
            if extent == 1
            else f"{at * extent}:{min((at + 1) * extent, size)}"
            for at, extent, size in zip(unravel(number, self.counts), self.cell, self.shape, strict=True)
        )
        return f"[{', '.join(cuts)}]"


def grids_of(shape: Index, least_in_a_cell: int) -> list[Grid]:
    """The grids of two cells or more, coarsest first."""
    *outer, length = shape
    ones, last = (1,) * len(outer), len(outer)
    names: dict[Index, str] = {(*ones, length): "row", (*outer, 1): "column"}
    for dim in range(last):
        names.setdefault((*shape[:dim], 1, *shape[dim + 1 :]), f"index of dim {dim}")
    if last > 1:
        names.setdefault((*ones[1:], *shape[-2:]), "matrix")
    for width in _WIDTHS:
        if width < length:
            names.setdefault((*ones, width), f"group of {width} values{' in a row' * bool(outer)}")
            names.setdefault((*outer, width), f"group of {width} columns")
        if outer and width < outer[-1]:
            names.setdefault((*ones[1:], width, length), f"group of {width} rows")
            names.setdefault((*ones[1:], width, min(width, length)), f"block of {width} by {width}")
    grids = [Grid(shape, cell, name) for cell, name in names.items() if math.prod(cell) >= least_in_a_cell]
    return sorted(
        (grid for grid in grids if 1 < grid.cell_count <= _MOST_CELLS), key=lambda grid: grid.cell_count
    )
