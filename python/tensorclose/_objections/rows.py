"""Arrays as matrices of whole rows on the host, a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tensorclose._arrays.kinds import Array
from tensorclose._backends.host_values import host_values
from tensorclose._base.indices import Box, Index, boxes, in_whole, unravel

# The temporaries of so many doubles stay in a CPU's cache. A longer row is still taken whole.
_ELEMENTS_AT_ONCE = 1 << 16


class Rows(NamedTuple):
    """The same rows of several arrays."""

    matrices: list[NDArray[Any]]
    box: Box

    def index_of(self, row: int) -> Index:
        """The index of one of these rows, along all dimensions but the last."""
        return in_whole(self.box, unravel(row, [cut.stop - cut.start for cut in self.box]))


def rows_of(arrays: Sequence[Array]) -> Iterator[Rows]:
    """All rows of arrays that differ in their last dimension at most. That must not be empty."""
    longest = max(array.shape[-1] for array in arrays)
    for box in boxes(arrays[0].shape[:-1], max(1, _ELEMENTS_AT_ONCE // longest)):
        yield Rows([host_values(array[box]).reshape(-1, array.shape[-1]) for array in arrays], box)


def as_cuts(index: Index, dim: int) -> str:
    """A row's index as a subscript, with a colon for the dimension along which it runs."""
    return f"[{', '.join([*map(str, index[:dim]), ':', *map(str, index[dim:])])}]"
