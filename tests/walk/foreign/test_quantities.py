from fractions import Fraction

import astropy.table
import astropy.units
import numpy as np
import pint
import pytest
import xarray as xr
from astropy.utils.masked import Masked

from tensorclose import assert_allclose, assert_close, compare
from tests.outcomes import message
from tests.walk.foreign.verdicts import DIFFERENT, REFUSED, SAME, verdict

VALUES = np.array([1.0, 2.0, 3.0])
PINT = pint.UnitRegistry().Quantity
ASTROPY = astropy.units.Quantity
each_library = pytest.mark.parametrize("quantity", [ASTROPY, PINT], ids=["astropy", "pint"])


@each_library
@pytest.mark.parametrize("values", [VALUES, VALUES.astype("f4"), np.array([1, 2]), 2.0, 2], ids=repr)
def test_units_are_converted(quantity, values):
    assert verdict(quantity(values, "m"), quantity(values, "m")) == SAME
    assert verdict(quantity(values * 1000, "m"), quantity(values, "km")) == SAME
    for other in [quantity(values * 2, "m"), quantity(values, "km"), quantity(values, "s")]:
        assert verdict(other, quantity(values, "m")) == DIFFERENT


@each_library
def test_a_tolerance_is_in_the_unit_of_expected(quantity):
    assert verdict(quantity(1001.0, "m"), quantity(1.0, "km"), rtol=0, atol=0.002) == SAME
    assert verdict(quantity(1.0, "km"), quantity(1001.0, "m"), rtol=0, atol=0.002) == DIFFERENT


@each_library
def test_the_rounding_of_a_conversion_is_no_difference(quantity):
    metres = np.arange(1.0, 100)
    assert verdict(quantity(metres, "m"), quantity(metres / 1000, "km"), rtol=0, atol=0) == REFUSED
    assert verdict(quantity(metres + 1e-9, "m"), quantity(metres / 1000, "km"), rtol=0, atol=0) == DIFFERENT


@each_library
def test_against_bare_values(quantity):
    assert verdict(quantity(VALUES, "m"), VALUES) == verdict(1.0, quantity(1.0, "m")) == REFUSED
    assert verdict(0, quantity(0.0, "m")) == SAME
    assert verdict(0, quantity(1e-9, "m")) == REFUSED
    assert verdict(quantity(VALUES, ""), VALUES) == verdict(2, quantity(2.0, "")) == SAME
    assert verdict(quantity(VALUES * 1000, "m/km"), VALUES) == SAME
    assert verdict(quantity(VALUES, "m/km"), VALUES) == DIFFERENT


def test_temperatures():
    assert verdict(PINT(273.15, "K"), PINT(0.0, "degC")) == SAME
    assert verdict(PINT(1.0, "K"), PINT(1.0, "degC")) == DIFFERENT
    assert verdict(ASTROPY(273.15, "K"), ASTROPY(0.0, "deg_C")) == REFUSED


def test_no_equivalence_turns_a_length_into_a_frequency():
    length = ASTROPY(1.0, "m")
    with astropy.units.set_enabled_equivalencies(astropy.units.spectral()):
        assert message(length.to("Hz"), length) == "The units 'Hz' and 'm' measure different things."


def test_mixed_libraries_and_magnitudes():
    assert verdict(ASTROPY(1.0, "m"), PINT(1.0, "m")) == REFUSED
    assert verdict(PINT(1, "m"), PINT(1.0, "m")) == SAME
    assert verdict(PINT(Fraction(1, 3), "m"), PINT(Fraction(1, 3), "m")) == SAME
    assert verdict(PINT(Fraction(1, 2), "km"), PINT(Fraction(500), "m")) == SAME
    assert verdict(pint.Quantity(1000.0, "m"), PINT(1.0, "km")) == SAME


def test_masked_quantities():
    def masked(values, unit, hidden):
        return Masked(ASTROPY(values, unit), np.arange(3) == hidden)

    assert verdict(masked([9.0, 2000, 3000], "m", 0), masked(VALUES, "km", 0)) == SAME
    assert verdict(masked(VALUES, "m", 0), masked(VALUES, "m", 1)) == DIFFERENT
    assert verdict(np.ma.array(ASTROPY(VALUES, "m")), np.ma.array(ASTROPY(VALUES, "km"))) == REFUSED


def test_inside_tables_and_labelled_arrays():
    def table(scale, unit, name="a"):
        return astropy.table.Table({"x": ASTROPY(VALUES * scale, unit), "name": [name] * 3})

    assert verdict(table(1000, "m"), table(1, "km")) == SAME
    assert verdict(table(1, "m"), table(1, "km")) == verdict(table(1, "m", "b"), table(1, "m")) == DIFFERENT
    assert verdict(table(1, "m")["x"], ASTROPY(VALUES, "m")) == SAME
    assert verdict(table(1, "m")["x"], VALUES) == REFUSED
    assert verdict(xr.DataArray(PINT(VALUES * 1000, "m")), xr.DataArray(PINT(VALUES, "km"))) == SAME
    assert verdict(xr.DataArray(PINT(VALUES, "m")), xr.DataArray(PINT(VALUES, "km"))) == DIFFERENT


def test_a_baseline_must_have_the_unit_of_expected():
    expected = ASTROPY(np.linspace(1, 2, 64), "m")
    rounded = expected.astype("f4")
    assert_close(rounded, expected, baseline=rounded)
    assert compare(rounded, expected, baseline=ASTROPY(rounded.value, "km")).items[0].status == "type"


@each_library
def test_no_unit_is_so_large_or_so_small_that_anything_passes(quantity):
    assert (
        verdict(quantity(1.0, "nm"), quantity(2e-9, "m"))
        == verdict(quantity(2e-9, "m"), quantity(1.0, "nm"))
        == DIFFERENT
    )
    assert verdict(quantity(2.0, "nm"), quantity(2e-9, "m")) == SAME
    huge, infinite = np.array([[100], [np.inf]], "f2")
    assert verdict(quantity(huge, "km"), quantity(infinite, "m")) == REFUSED


@each_library
@pytest.mark.parametrize(
    "options",
    [
        {"tolerances": {"other": (0, 1)}},
        {"tolerances": {"float16": (0, 1)}},
        {"max_mismatches": 0},
        {"rtol": 1e-3},
    ],
    ids=str,
)
def test_a_default_atol_is_always_in_the_finer_unit(quantity, options):
    assert not compare(
        {"x": quantity([1.0], "nm"), "other": 1}, {"x": quantity([50e-9], "m"), "other": 1}, **options
    )


@each_library
def test_a_bare_value_is_converted_like_any_other(quantity):
    assert verdict(quantity(np.float32([1]), "um/m"), np.float32([5e-6])) == DIFFERENT
    assert (
        verdict(quantity([35.0, 57, 7], "percent"), np.array([0.35, 0.57, 0.07]), rtol=0, atol=0) == REFUSED
    )


@each_library
@pytest.mark.filterwarnings("ignore")
def test_the_deprecated_assertion_keeps_units(quantity):
    assert_allclose(quantity(VALUES * 1000, "m"), quantity(VALUES, "km"))
    for one, other in [
        (quantity(VALUES, "m"), quantity(VALUES, "km")),
        (quantity(VALUES, "nm"), quantity(VALUES * 2e-9, "m")),
    ]:
        with pytest.raises(AssertionError):
            assert_allclose(one, other)
