"""The pair for labels, and for values to which no tolerance applies, such as text and times."""

from __future__ import annotations

import numpy as np

from tensorclose._arrays.attributes import Attribute
from tensorclose._arrays.storage import check_storages_in
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._base.text import printable, shown
from tensorclose._base.vocabulary import Status
from tensorclose._objects.cells import Cells, Flags, unequal
from tensorclose._pairs.base import Pair


class CellsPair(Pair):
    """Two `Cells` of one shape, which must be equal wherever `counts` is true."""

    def __init__(
        self, actual: Cells, expected: Cells, *, id: KeyPath, noun: str, counts: Flags | bool = True
    ) -> None:
        super().__init__(actual, expected, id=id)
        self._noun, self._counts = noun, counts

    def compare(self) -> None:
        for side in (self.actual, self.expected):
            if side.may_hold_numbers:
                check_storages_in(side.values.tolist(), self.id)
        try:
            differs = unequal(self.actual, self.expected) & self._counts
        except Exception as error:
            raise ErrorMeta(
                TypeError, f"The {self._noun} cannot be compared with ==: {shown(error)}", id=self.id
            ) from None
        if not differs.any():
            return
        index = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
        one, other = (_worded(side, index) for side in (self.actual, self.expected))
        count = f"{differs.sum():,} of {differs.size:,} {self._noun} differ."
        self._fail(AssertionError, f"{count} The first is at index {index}: {one} != {other}")


def _worded(cells: Cells, index: tuple[int, ...]) -> str:
    cell = cells.at(index)
    if cell is None:
        return "(missing)"
    text = printable(shown(cell, str if isinstance(cell, np.generic) else repr))
    return f"{text} UTC" if cells.zone else text


def differing_attribute(
    actual: Cells, expected: Cells, check_dtype: bool, are_labels: bool
) -> Attribute | None:
    """The first attribute that differs. The dtype of two arrays of numbers is left to their own pair."""
    attributes = [Attribute("shape", Status.SHAPE, actual.values.shape, expected.values.shape)]
    if check_dtype and actual.zone and expected.zone:
        attributes.append(Attribute("time zone", Status.DTYPE, actual.zone, expected.zone))
    if check_dtype and not are_labels:
        ours, theirs = actual.categories, expected.categories
        # Numbers among other objects have their types compared one by one.
        have_numbers = all(side.are_numbers or side.may_hold_numbers for side in (actual, expected))
        if not (have_numbers and None in (ours, theirs)):
            attributes.append(Attribute("dtype", Status.DTYPE, actual.dtype, expected.dtype))
        if ours is not None and theirs is not None and actual.is_ordered:
            # A category that only one side has is unused, or shows in the values.
            shared = set(ours) & set(theirs)
            orders = ([each for each in side if each in shared] for side in (ours, theirs))
            attributes.append(Attribute("categories", Status.DTYPE, *orders))
    return next((each for each in attributes if each.actual != each.expected), None)
