"""Arrays and array-likes of libraries that tensorclose does not know."""

import copy
import enum
import itertools
from collections import UserList

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.time import Time

import tensorclose.numpy
from tensorclose import pairs
from tests.outcomes import ours
from tests.walk.foreign.verdicts import DIFFERENT, REFUSED, SAME, asserted, reported, verdict

VALUES = np.array([1.0, 2.0, 3.0])
IDS = itertools.count()
Frame = enum.Enum("Frame", "LAB BODY")


class Wrapper:
    def __init__(self, values, **attributes):
        vars(self).update(
            attributes, _values=values, _id=next(IDS), _cache=np.array(next(IDS)), _handle=object()
        )

    def __array__(self, dtype=None, copy=None):
        return self._values


class Indexable(Wrapper):
    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return self._values[index]


class Producer(Wrapper):
    def __dlpack__(self, **keywords):
        return self._values.__dlpack__(**keywords)


class Listed(UserList):
    def __init__(self, values, **attributes):
        super().__init__(values)
        vars(self).update(attributes)

    def __array__(self, dtype=None, copy=None):
        return np.array(self.data)


class Subclass(np.ndarray):
    def __new__(cls, values, **attributes):
        array = values.view(cls)
        vars(array).update(attributes)
        return array


@pytest.mark.parametrize("kind", [Indexable, Producer, Subclass, Listed])
def test_values_decide_only_where_labels_agree(kind):
    def judged(one, other):
        [word] = {asserted(one, other), reported([one], [other])}
        return word

    assert judged(kind(VALUES + 1e-9, unit="m"), kind(VALUES, unit="m")) == SAME
    assert judged(kind(VALUES + 1, unit="m"), kind(VALUES, unit="m")) == DIFFERENT
    for scale in (1, 1000):
        assert judged(kind(VALUES * scale, unit="m"), kind(VALUES, unit="km")) == REFUSED
    assert judged(kind(VALUES, coords=VALUES * 2), kind(VALUES, coords=VALUES * 2 + 1e-12)) == REFUSED
    assert judged(kind(VALUES, unit="m"), VALUES) == REFUSED


@pytest.mark.parametrize("kind", [Wrapper, Indexable, Subclass])
@pytest.mark.parametrize("name", ["ticks", "_ticks"])
def test_any_other_attribute_may_be_a_label(kind, name):
    def labelled(*ticks):
        return kind(VALUES, **{name: {"x": np.array(ticks)}})

    assert reported(labelled(1, 2), labelled(1, 2)) == SAME
    assert reported(labelled(1, 2), labelled(1, 3)) == REFUSED
    assert f"{kind.__name__}'>: their '{name}'" in ours(labelled(1, 2), labelled(1, 3), strict=False)[1]


def test_strict_keeps_torchs_refusal():
    assert ours(Wrapper(VALUES), Wrapper(VALUES))[1].startswith("No comparison pair")
    assert reported(Wrapper(VALUES), Wrapper(VALUES.copy())) == SAME


def test_one_without_labels_is_an_array(tmp_path):
    assert verdict(Subclass(VALUES, source="a file"), VALUES) == SAME
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file["a"], file["b"], file["c"] = VALUES, VALUES, VALUES + 1
        assert (verdict(file["a"], file["b"]), verdict(file["a"], file["c"])) == (SAME, DIFFERENT)
        file["a"].attrs["units"] = "m"
        assert verdict(file["a"], file["b"]) == SAME
        file["b"].attrs["units"] = "km"
        assert verdict(file["a"], file["b"]) == REFUSED


@pytest.mark.parametrize("protocol", ["__dataframe__", "__arrow_c_stream__", "__array_function__"])
def test_one_that_cannot_be_read_passes_only_if_all_of_it_is_the_same(protocol):
    def table(values):
        instance = kind()
        instance._columns = {"a": torch.tensor(values)}
        return instance

    kind = type("Table", (), {protocol: None})
    assert reported(table(VALUES), table(VALUES)) == SAME
    assert reported(table(VALUES + 1e-12), table(VALUES)) == REFUSED


def test_units_deep_inside_count():
    def place(unit):
        return SkyCoord(VALUES, VALUES, unit=unit)

    assert (reported(place("deg"), place("deg")), reported(place("arcsec"), place("deg"))) == (SAME, REFUSED)


def test_the_functions_with_the_rules_of_others_keep_those():
    one, other = Subclass(VALUES, unit="m"), Subclass(VALUES, unit="km")
    assert pairs.not_close_error_metas(one, other, pair_types=[pairs.TensorLikePair]) == []
    tensorclose.numpy.assert_allclose(one, other)


@pytest.mark.parametrize("kind", [Indexable, Producer, Subclass])
def test_labels_under_names_of_their_own(kind):
    for one, other in [
        ("north", "south"),
        (("x",), ("y",)),
        (0.5, 2.0),
        (VALUES * 2, VALUES * 3),
        tuple(Frame),
    ]:
        assert verdict(kind(VALUES + 1e-9, frame=one), kind(VALUES, frame=copy.copy(one))) == SAME
        assert verdict(kind(VALUES, frame=one), kind(VALUES, frame=other)) == REFUSED


def test_attributes_that_make_no_difference():
    signal = Subclass(VALUES, rate=8000, gains=VALUES * 2, name="a", _created=1.0)
    assert verdict(signal.copy(), signal) == verdict(signal, signal + 0) == SAME
    near = Subclass(VALUES, rate=8000, gains=VALUES * 2 + 1e-12, name="b", _created=2.0)
    assert (verdict(near, signal), verdict(near, signal, rtol=0, atol=0)) == (SAME, REFUSED)
    for one, other in [(1.7e9, 1.7e9 + 1e-3), (1e-20, 2e-20)]:
        assert verdict(Subclass(VALUES, start=one), Subclass(VALUES, start=other)) == REFUSED
    metres = Subclass(VALUES, unit="m")
    assert verdict(metres.copy(), metres) == REFUSED


def test_the_unit_of_a_labelled_attribute_counts():
    def sampled(unit):
        return Indexable(VALUES, times=xr.DataArray(VALUES, attrs={"units": unit}))

    assert (verdict(sampled("s"), sampled("s")), verdict(sampled("s"), sampled("ms"))) == (SAME, REFUSED)


def test_times_in_a_table():
    def table(day):
        return Table({"day": Time([day])})

    used = table("2020-01-01")
    str(used)
    assert verdict(used, table("2020-01-01")) == SAME
    assert verdict(used, table("2020-01-02")) == REFUSED


def test_a_file_would_lose_an_attribute(tmp_path):
    with pytest.raises(TypeError, match="such as 'rate'"):
        tensorclose.save(Subclass(VALUES, rate=8000), tmp_path / "signal.safetensors")
