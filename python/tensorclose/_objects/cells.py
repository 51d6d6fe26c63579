"""The values or labels of a labelled array, in NumPy's terms."""

from __future__ import annotations

import datetime
import decimal
import enum
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.libraries import is_from_ml_dtypes, loaded_types

Flags = NDArray[np.bool_]
_NUMBERS: tuple[type, ...] = (int, float, complex, np.bool_, np.inexact, np.integer)
_WITHOUT_TOLERANCE: tuple[type, ...] = (
    *(str, bytes, type(None), enum.Enum, decimal.Decimal),
    *(datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64),
)


@dataclass(frozen=True, eq=False)
class Cells:
    """An array of any dtype, in which some places may be empty."""

    values: NDArray[Any]
    # None if no value is missing. A float's NaN is a value.
    missing: Flags | None = None
    # The time zone, if the values are instants in UTC.
    zone: str = ""
    # The values that a categorical may take, and whether their order means something.
    categories: tuple[object, ...] | None = None
    is_ordered: bool = False
    # Whether the values were given as objects, of which each has a type of its own.
    were_objects: bool = False

    @classmethod
    def of(cls, array: Any, missing: Flags | None = None) -> Cells:
        """The cells of an ndarray, which may be masked. Objects that are all numbers become numbers."""
        values = np.asarray(array)
        if np.ma.isMaskedArray(array) and not values.dtype.names:
            missing = np.ma.getmaskarray(array)
        if values.dtype.kind in "mM":
            missing = np.isnat(values) if missing is None else missing | np.isnat(values)
        missing = np.asarray(missing) if missing is not None and missing.any() else None
        if values.dtype == object:
            return cls(_narrowed(values, missing), missing, were_objects=True)
        return cls(values, missing)

    @property
    def are_numbers(self) -> bool:
        dtype = self.values.dtype
        return dtype.kind in "biufc" or is_from_ml_dtypes(dtype.type)

    @cached_property
    def may_hold_numbers(self) -> bool:
        """Whether some are objects in which a tolerance could apply, such as lists or arrays."""
        exact = (*_WITHOUT_TOLERANCE, *loaded_types("pandas", "Period", "Interval"))
        return self.values.dtype == object and not all(
            issubclass(cls, exact) for cls in set(map(type, self.values.reshape(-1).tolist()))
        )

    @property
    def dtype(self) -> str:
        """What `check_dtype` compares. It leaves out how text is stored, and the resolution of times."""
        if self.categories is not None:
            return "ordered category" if self.is_ordered else "category"
        if self.are_numbers:
            return self.values.dtype.name
        return {"M": f"datetime {self.zone}".strip(), "m": "timedelta"}.get(self.values.dtype.kind, "object")

    @property
    def gaps(self) -> Flags:
        return np.zeros(self.values.shape, bool) if self.missing is None else self.missing

    def as_array(self, nan_is_missing: bool = False) -> NDArray[Any]:
        """The numbers, as a masked array if some are missing."""
        hidden = self.gaps | (self.values != self.values) if nan_is_missing else self.missing
        return self.values if hidden is None else np.ma.MaskedArray(self.values, hidden)

    def at(self, index: tuple[int, ...]) -> object:
        """One cell, which is None if it is missing."""
        if self.missing is not None and self.missing[index]:
            return None
        cell = self.values[index]
        return cell.item() if self.values.dtype.kind in "biufcSU" else cell


def _narrowed(objects: NDArray[Any], missing: Flags | None) -> NDArray[Any]:
    """An array of numbers if one holds the objects exactly. Otherwise the objects, with None in each gap."""
    is_present = np.ones(objects.shape, bool) if missing is None else ~missing
    present = objects[is_present].tolist()
    types: set[type] = set(map(type, present))
    # An integer among floats would get their tolerance.
    is_one_kind = len({issubclass(cls, float | complex | np.inexact) for cls in types}) == 1
    if is_one_kind and all(issubclass(cls, _NUMBERS) and cls is not np.timedelta64 for cls in types):
        numbers = np.array(present)
        is_exact = all(
            one == other or one != one for one, other in zip(numbers.tolist(), present, strict=True)
        )
        if numbers.dtype != object and is_exact:
            filled = np.zeros(objects.shape, numbers.dtype)
            filled[is_present] = numbers
            return filled
    return objects if missing is None else np.where(missing, np.array(None), objects)


def unequal(actual: Cells, expected: Cells) -> Flags:
    """Where the cells of one shape differ at all. Gaps match each other, and NaN counts as one."""
    one, other = actual.values, expected.values
    ours, theirs = (
        side.gaps | (side.values != side.values) if side.are_numbers else side.gaps
        for side in (actual, expected)
    )
    kinds = {one.dtype.kind, other.dtype.kind}
    if (
        kinds & {"m", "M"}
        and "O" not in kinds
        and (len(kinds) > 1 or bool(actual.zone) != bool(expected.zone))
    ):
        # NumPy would take a duration for a count, and knows nothing of time zones.
        differs = np.ones(one.shape, bool)
    elif kinds <= {"m", "M"}:
        differs = _unequal_times(one, other)
    elif len(kinds) == 1 and kinds != {"V"} and not (actual.may_hold_numbers or expected.may_hold_numbers):
        differs = one != other
    else:
        # As Python's objects, since an integer would be rounded against a float.
        pairs = zip(_as_objects(actual), _as_objects(expected), strict=True)
        differs = np.array([not is_same_label(*pair) for pair in pairs], bool).reshape(one.shape)
    return np.asarray(np.where(ours | theirs, ours != theirs, differs))


def _unequal_times(one: Any, other: Any) -> Any:
    """In the resolution of each, since a cast to the finer may overflow, and one to the coarser rounds."""
    try:
        return (one.astype(other.dtype) != other) | (other.astype(one.dtype) != one)
    except OverflowError:
        # The newest NumPy raises where older ones wrap round. Such a time equals none of the finer unit.
        if not isinstance(one, np.ndarray):
            return True
        return np.reshape(list(map(_unequal_times, one.flat, other.flat)), one.shape)


def _as_objects(cells: Cells) -> list[Any]:
    values = cells.values
    if cells.zone:
        return list(sys.modules["pandas"].DatetimeIndex(values.reshape(-1), tz="UTC"))
    # `tolist` would turn nanoseconds into integers.
    return list(values.flat) if values.dtype.kind in "mM" else values.reshape(-1).tolist()


def is_same_label(one: Any, other: Any) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(is_same_label, one, other))
    if type(one) is type(other) and isinstance(one, np.datetime64 | np.timedelta64):
        return not _unequal_times(one, other) or bool(np.isnat(one) and np.isnat(other))
    # NumPy would take a duration for a count.
    if {type(one), type(other)} == {np.timedelta64, int}:
        return False
    return one is other or bool(one == other) or bool(one != one and other != other)
