"""The quantities of astropy and pint, as bare numbers in one unit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorclose._base.containers import QUANTITY
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_ndarray, loaded_types
from tensorclose._objects.equality import are_plainly_equal
from tensorclose._objects.labels import labels_of

# A conversion multiplies by a factor that is itself rounded, perhaps several times over.
_ROUNDINGS = 8
_NUMBERS = (int, float, complex)
_CONVERTIBLE = (*_NUMBERS, np.ndarray, np.number)


@dataclass(frozen=True, eq=False)
class Amount:
    """A magnitude with its unit, whichever library the quantity was from."""

    magnitude: Any
    # astropy's or pint's. A bare number or array has None.
    unit: Any

    @classmethod
    def of(cls, value: Any) -> Amount:
        if not QUANTITY.recognises(value):
            return value if isinstance(value, Amount) else cls(value, None)
        if is_ndarray(value):
            return cls(np.asanyarray(without_astropy_mask(value.value)), value.unit)
        return cls(value.magnitude, value.units)

    @property
    def is_from_pint(self) -> bool:
        return isinstance(self.unit, loaded_types("pint.facets.plain", "PlainUnit"))

    @property
    def dimension(self) -> object:
        return self.unit.dimensionality if self.is_from_pint else self.unit.physical_type

    @property
    def is_zero(self) -> bool:
        """Whether all of it is zero, in a unit whose library lets zero go without one."""
        if not isinstance(self.magnitude, _CONVERTIBLE) or np.any(np.asarray(self.magnitude)):
            return False
        return self.unit is None or are_plainly_equal(self._quantity(0), 0)

    def _quantity(self, magnitude: Any) -> Any:
        return type(1 * self.unit**0)(magnitude, self.unit) if self.is_from_pint else magnitude * self.unit

    def has_unit_of(self, other: Amount) -> bool:
        if self.is_from_pint != other.is_from_pint:
            return False
        # Two of pint's registries cannot compare their units, and may print them differently.
        return _name(self.unit) == _name(other.unit) if self.is_from_pint else bool(self.unit == other.unit)

    def in_unit(self, unit: Any, magnitude: Any) -> Any:
        """A magnitude in this amount's unit, converted to another. astropy's equivalencies do not apply."""
        if self.is_from_pint:
            return self._quantity(magnitude).to(_name(unit)).magnitude
        converted = self.unit.to(unit, np.asarray(magnitude), equivalencies=None)
        return np.ma.MaskedArray(converted, magnitude.mask) if np.ma.isMaskedArray(magnitude) else converted


def _name(unit: Any) -> str:
    return format(unit, "D")


def without_astropy_mask(array: Any) -> Any:
    """One of astropy's masked arrays as NumPy's, and any other array as it is."""
    if isinstance(array, loaded_types("astropy.utils.masked", "Masked")):
        masked: Any = array
        return np.ma.MaskedArray(np.asarray(masked.unmasked), masked.mask)
    return array


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """Two values in one unit."""

    actual: Any
    expected: Any
    # Whether they differ, but by no more than a conversion may have rounded.
    differ_by_rounding: bool = False


def in_one_unit(actual: Amount, expected: Amount, in_finer_unit: bool) -> Magnitudes:
    """The magnitudes in the unit of expected, or on request in the finer of the two.

    Raises an `ErrorMeta` if the units differ in dimension, or cannot be converted.
    """
    if actual.unit is None or expected.unit is None:
        if actual.is_zero and expected.is_zero:
            return Magnitudes(*_of_one_type(actual.magnitude, expected.magnitude))
        actual, expected = _with_unit(actual, expected), _with_unit(expected, actual)
    if actual.is_from_pint != expected.is_from_pint:
        raise ErrorMeta(TypeError, "A quantity of astropy cannot be compared with one of pint.")
    if actual.has_unit_of(expected):
        return Magnitudes(*_of_one_type(actual.magnitude, expected.magnitude))
    units = f"'{actual.unit}' and '{expected.unit}'"
    try:
        # A context that is active in pint would turn a length into a frequency.
        if actual.is_from_pint and actual.dimension != expected.dimension:
            raise ValueError
        if in_finer_unit and _is_finer(actual, expected):
            swapped = _converted(expected, actual)
            return Magnitudes(swapped.expected, swapped.actual, swapped.differ_by_rounding)
        return _converted(actual, expected)
    except (TypeError, ValueError) as error:
        if actual.dimension != expected.dimension:
            raise ErrorMeta(AssertionError, f"The units {units} measure different things.") from None
        raise ErrorMeta(TypeError, f"The units {units} cannot be converted: {error}") from None


def _is_finer(one: Amount, other: Amount) -> bool:
    # A step, since a scale of temperatures has an offset.
    return bool(abs(one.in_unit(other.unit, 2.0) - one.in_unit(other.unit, 1.0)) < 1)


def _with_unit(amount: Amount, other: Amount) -> Amount:
    """The amount, which if it is bare becomes a quantity without a dimension, in the other's library."""
    if amount.unit is not None:
        return amount
    if other.dimension not in ({}, "dimensionless") or labels_of(amount.magnitude):
        problem = f"A quantity in '{other.unit}' cannot be compared with a value that has no unit."
        raise ErrorMeta(TypeError, problem)
    return Amount(amount.magnitude, other.unit / other.unit)


def _of_one_type(actual: Any, expected: Any) -> tuple[Any, Any]:
    """Two magnitudes, in which neither a number's type nor a 0-d array in its place makes a difference."""
    sides = [actual, expected]
    if any(isinstance(side, (*_NUMBERS, np.number)) for side in sides):
        sides = [side.item() if type(side) is np.ndarray and not side.ndim else side for side in sides]
    if {type(side) for side in sides} in ({int, float}, {int, np.float64}):
        sides = [float(side) for side in sides]
    return sides[0], sides[1]


def converted_dtypes(*amounts: Amount) -> list[np.dtype[Any]]:
    """The dtypes of the magnitudes after a conversion. Integers take that of the other side's floats."""
    given = [np.asarray(each.magnitude) for each in amounts if isinstance(each.magnitude, _CONVERTIBLE)]
    return [each.dtype for each in given if each.dtype.kind not in "biu"] or [np.dtype(float)]


def _converted(actual: Amount, expected: Amount) -> Magnitudes:
    if not all(isinstance(side.magnitude, _CONVERTIBLE) for side in (actual, expected)):
        # Such as a `Fraction` or a tensor, of which it is not known how a conversion rounds.
        if are_plainly_equal(actual.in_unit(expected.unit, actual.magnitude), expected.magnitude):
            return Magnitudes(expected.magnitude, expected.magnitude)
        raise TypeError("only numbers and NumPy arrays are converted.")
    given = [np.asanyarray(side.magnitude) for side in (actual, expected)]
    ours, theirs = (side.astype(np.result_type(side.dtype, np.float64)) for side in given)
    floats = converted_dtypes(actual, expected)
    converted = np.asanyarray(actual.in_unit(expected.unit, ours))
    with np.errstate(over="ignore"):
        one, other = converted.astype(floats[0]), theirs.astype(floats[-1])
    if not _everywhere(np.isfinite(one) == np.isfinite(ours)):
        raise TypeError(f"the values would overflow {one.dtype}.")
    if one.shape != other.shape or _everywhere((one == other) | ((one != one) & (other != other))):
        return Magnitudes(one, other)
    # The way back counts too, since what is left of a temperature near 0 °C is all rounding.
    back = np.asanyarray(expected.in_unit(actual.unit, theirs))
    rtol = _ROUNDINGS * max(float(np.finfo(dtype).eps) for dtype in floats)
    is_near = np.isclose(converted, theirs, rtol, 0, equal_nan=True) | np.isclose(back, ours, rtol, 0)
    return Magnitudes(one, other, differ_by_rounding=_everywhere(is_near))


def _everywhere(flags: Any) -> bool:
    """Whether all flags are true that no mask hides."""
    return bool(np.ma.filled(flags, True).all())
