"""How large the errors are in each cell of a leaf's map."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

# Stands for the bin of a cell that has a mismatch which is NaN or infinite. The kernel's is the same.
NONFINITE_BIN = 0xFFFF


class ErrorMap(NamedTuple):
    """The histogram's bin for the greatest error of each cell, whether or not that is a mismatch."""

    # Two bytes for each cell, since a report may hold thousands of maps.
    packed: bytes = b""

    @classmethod
    def of(cls, bins: Iterable[int]) -> ErrorMap:
        return cls(array("H", bins).tobytes())

    @property
    def bins(self) -> Sequence[int]:
        """The bin of cell `row * MAP_CELLS + column`, up to the last cell that has an error."""
        return array("H", self.packed)

    def merged(self, other: ErrorMap) -> ErrorMap:
        pairs = zip_longest(self.bins, other.bins, fillvalue=0)
        return ErrorMap.of([ours if ours > theirs else theirs for ours, theirs in pairs])
