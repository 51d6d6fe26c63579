import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tensorclose import assert_close, compare
from tests.walk.foreign.verdicts import DIFFERENT, REFUSED, SAME, failures, verdict


def array():
    coords = {
        "time": pd.date_range("2024", periods=2),
        "site": ["a", "b"],
        "depth": ("site", [1.0, np.nan]),
        "run": 3,
    }
    return xr.DataArray([[1.0, 2.0], [2.0, 4.0]], coords, ("time", "site"), attrs={"units": "m"})


FORMS = {
    "array": lambda array: array,
    "dataset": lambda array: array.to_dataset(name="x"),
    "tree": lambda array: xr.DataTree.from_dict({"child": array.to_dataset(name="x")}),
    "stacked": lambda array: array.stack(both=array.dims),
}
CHANGES = {
    "value": lambda array: array.copy(data=array.values + 1),
    "index": lambda array: array.assign_coords(site=["b", "a"]),
    "coordinate": lambda array: array.assign_coords(depth=array.depth + 1e-12),
    "scalar": lambda array: array.assign_coords(run=4),
    "dropped": lambda array: array.drop_vars("depth"),
    "renamed": lambda array: array.rename(site="place"),
    "transposed": lambda array: array.T,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_values_dims_and_coordinates(form):
    close = array().copy(data=array().values + 1e-9).assign_attrs(history="other").rename("other")
    assert verdict(form(close), form(array())) == SAME
    for name, change in CHANGES.items():
        assert {status for _, status in failures(form(change(array())), form(array()))} - {"type"}, name


def test_units_in_attrs_are_not_converted():
    in_km = array().copy(data=array().values / 1000).assign_attrs(units="km")
    assert verdict(in_km, array()) == verdict(array().assign_attrs(units="s"), array()) == REFUSED
    other = array()
    other.depth.attrs["units"] = "km"
    assert failures(other, array()) == []
    in_m = array()
    in_m.depth.attrs["units"] = "m"
    assert failures(other, in_m) == [(("(coords)", "depth"), "type")]


def test_variables():
    assert verdict(xr.Variable("x", ["a", "b"]), xr.Variable("x", np.array(["a", "b"], object))) == SAME
    assert verdict(xr.Variable((), 1.0), xr.Variable((), 1.0)) == SAME
    assert verdict(xr.Variable((), "a"), xr.Variable((), "b")) == DIFFERENT
    assert verdict(xr.Variable("x", [1.0]), xr.Variable("y", [1.0])) == DIFFERENT
    assert verdict(array().variable, array()) == verdict(array().values, array()) == REFUSED


def test_options_reach_a_variable_by_its_name():
    actual, expected = (
        xr.Dataset({"b": array() + 1, "a": array()}),
        xr.Dataset({"a": array(), "b": array() + 0}),
    )
    assert failures(actual, expected) == [(("b",), "values")]
    assert_close(actual, expected, tolerances={"b": (0, 1)})
    assert_close(array().drop_vars("run"), array(), ignore="(coords).run")
    assert_close(dict(expected), expected)
    assert not compare(dict(expected), expected.assign_coords(lone=[1]))
