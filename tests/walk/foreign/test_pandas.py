import decimal
import math

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
import torch
from pandas import DataFrame, Index, MultiIndex, Series

from tensorclose import assert_allclose, assert_close, compare, compare_functions
from tests.outcomes import message
from tests.walk.foreign.verdicts import DIFFERENT, REFUSED, SAME, failures, verdict

DAYS = pd.date_range("2024-01-01", periods=3)
# Each dtype with three different values.
COLUMNS = {
    "float32": [1.5, 2.5, 4.0],
    "int64": [2**60, 2**60 + 1, 3],
    "bool": [True, False, True],
    "Int64": [2**60, 2**60 + 1, None],
    "Float64": [1.5, None, 0.0],
    "boolean": [False, None, True],
    "string": ["a", None, "None"],
    "category": ["a", "b", None],
    "datetime64[ns]": [DAYS[0], DAYS[0] + pd.Timedelta(1, "ns"), None],
    "datetime64[ns, Europe/Oslo]": [*DAYS[:2], None],
    "timedelta64[s]": [1, None, 0],
    "period[D]": [*DAYS[:2], None],
    "interval": [pd.Interval(0, 1), pd.Interval(0, 2), None],
    "Sparse[int64]": [0, 1, 2],
    "Sparse[object]": ["a", None, "b"],
    "object": [[1.0, "a"], np.ones(2), decimal.Decimal(1)],
}


@pytest.mark.parametrize("dtype", COLUMNS)
def test_each_dtype(dtype):
    def frame(*order):
        return DataFrame({"x": Series([COLUMNS[dtype][place] for place in order], dtype=dtype)})

    assert verdict(frame(0, 1, 2), frame(0, 1, 2)) == SAME
    assert verdict(frame(0, 1, 2)["x"].array, frame(0, 1, 2)["x"].array) == SAME
    for order in [(1, 1, 2), (0, 2, 2), (0, 1)]:
        assert not compare(frame(*order), frame(0, 1, 2))
        assert not compare(frame(0, 1, 2)["x"], frame(*order)["x"])


@pytest.mark.parametrize("dtype", [name for name in COLUMNS if not name.startswith(("object", "Sparse"))])
def test_each_dtype_as_labels(dtype):
    def series(*order):
        return Series(1.0, Index([COLUMNS[dtype][place] for place in order], dtype=dtype))

    assert verdict(series(0, 1, 2), series(0, 1, 2)) == SAME
    assert failures(series(1, 0, 2), series(0, 1, 2), rtol=9, atol=9) == [(("(index)",), "values")]


@pytest.mark.parametrize(
    ("one", "other", "wanted"),
    [
        (pd.RangeIndex(2), Index([0, 1], dtype="int32"), SAME),
        (Index([0.0, math.nan]), Index([0, None], dtype="Int64"), SAME),
        (DAYS[:2].as_unit("s"), DAYS[:2].as_unit("ns"), SAME),
        (Index(["a", "b"], name="key"), Index(["a", "b"], dtype="category"), SAME),
        (Index([(1, math.nan), 2]), Index([(1, float("nan")), 2]), SAME),
        (Index([0, 2**53 + 1]), Index([0.0, 2.0**53]), DIFFERENT),
        (Index([0, 1]), Index(["0", "1"]), DIFFERENT),
        (Index([0, 1]), pd.to_timedelta([0, 1]), DIFFERENT),
        (Index([0, 1], dtype=object), pd.to_datetime([0, 1]), DIFFERENT),
        (DAYS[:2], DAYS[:2].tz_localize("UTC"), DIFFERENT),
        (Index([0, 1], name="a"), Index([0, 1], name="b"), DIFFERENT),
        (
            MultiIndex.from_tuples([(0, "a"), (1, "b")]),
            MultiIndex([[1, 0, 5], ["a", "b"]], [[1, 0], [0, 1]]),
            SAME,
        ),
        (
            MultiIndex.from_tuples([(0, "a"), (1, "b")]),
            MultiIndex.from_tuples([(0, "a"), (1, "c")]),
            DIFFERENT,
        ),
        (MultiIndex.from_tuples([(0, "a"), (1, "b")]), Index([0, 1]), DIFFERENT),
    ],
)
def test_labels_of_rows_and_of_columns(one, other, wanted):
    assert verdict(Series(1.0, one), Series(1.0, other)) == wanted
    assert verdict(DataFrame(1.0, [0], one), DataFrame(1.0, [0], other)) == wanted


def test_a_reordered_index_is_named():
    series = Series([1.0, 2.0, 3.0])
    text = message(series[::-1], series)
    assert text.startswith("2 of 3 labels differ. The first is at index (0,): 2 != 0\n")
    assert text.endswith("item ['(index)']")


def test_the_order_of_columns_and_their_duplicates():
    frame = DataFrame([[1.0, 2.0, 3.0]], columns=["a", "b", "a"])
    assert verdict(frame.copy(), frame) == SAME
    assert failures(frame.iloc[:, [1, 0, 2]], frame) == [(("(columns)",), "values")]
    assert [status for _, status in failures(frame.iloc[:, [2, 1, 0]], frame)] == ["values", "values"]
    assert "[a (2)]" in message(frame * [1, 1, 2], frame)
    assert [status for _, status in failures(frame.iloc[:, :2], frame)] == ["missing"]
    assert verdict(DataFrame(index=[0]), DataFrame(index=[1])) == DIFFERENT


def test_options_reach_a_column_by_its_name():
    expected = {"run": DataFrame({"loss": [1.0, 2.0], "seconds": [5, 6], "tag": ["a", "b"]})}
    actual = {"run": DataFrame({"loss": [1.0, 2.1], "tag": ["a", "c"]})}
    assert failures(actual, expected) == [
        (("run", "loss"), "values"),
        (("run", "seconds"), "missing"),
        (("run", "tag"), "values"),
    ]
    assert_close(actual, expected, tolerances={"*.loss": (0, 0.2)}, ignore=["*.seconds", "*.tag"])
    assert_close(actual, expected, mask=torch.tensor([True, False]), ignore="*.seconds")
    assert_close({"x": 1, **actual}, {"x": 1}, ignore="run.*")
    assert_close(
        {"s": Series([1.0], [7])}, {"s": Series([1.1])}, tolerances={"s": (0, 1)}, ignore="s.(index)"
    )


def test_a_series_gets_the_message_and_the_causes_of_its_values():
    values = np.linspace(1, 2, 16)
    assert message(Series(values * 2), Series(values)) == message(values * 2, values)
    assert [cause.kind for cause in compare(Series(values * 2), Series(values)).items[0].causes] == ["scaled"]


def test_nan_follows_equal_nan():
    plain, nullable = Series([1.0, math.nan]), Series([1.0, None], dtype="Float64")
    for other in (plain.copy(), nullable):
        assert verdict(plain, other) == DIFFERENT
        assert verdict(plain, other, equal_nan=True) == SAME


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Series([1], dtype="Int32"), Series([1], dtype="Int64")),
        (Series(["a"], dtype="category"), Series(["a"])),
        (Series(pd.Categorical([1], [1, 2], True)), Series(pd.Categorical([1], [2, 1], True))),
        (Series(DAYS.tz_localize("UTC")), Series(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"))),
    ],
)
def test_check_dtype(one, other):
    assert failures(one, other) == [((), "dtype")]
    assert verdict(one, other, check_dtype=False) == SAME


def test_what_is_only_stored_differently():
    assert verdict(Series([1, 2], dtype=object), Series([1, 2], dtype="Int64", name="other")) == SAME
    assert verdict(Series(["a", None], dtype=object), Series(["a", None], dtype="string")) == SAME
    assert (
        verdict(Series(pd.Categorical(["a"], ["a", "b"])), Series(pd.Categorical(["a"], ["b", "a"]))) == SAME
    )


@pytest.mark.parametrize(
    "other", [np.ones(1), torch.ones(1), [1.0], 1.0, DataFrame([1.0]), Index([1.0])], ids=type
)
def test_labels_are_never_dropped(other):
    assert verdict(Series([1.0]), other) == verdict(other, Series([1.0])) == REFUSED


def test_a_baseline_has_no_labels():
    expected = Series(np.linspace(1, 2, 64))
    rounded = expected.astype("float32")
    assert_close(rounded, expected, baseline=rounded.to_numpy())
    assert not compare(rounded + 1e-3, expected, baseline=rounded.to_numpy())
    with pytest.raises(ValueError, match=r"array of numbers, but got .*DataFrame"):
        assert_close(rounded.to_frame(), expected.to_frame(), baseline=rounded.to_frame())


def test_as_the_output_of_a_function():
    def scaled(factor):
        return lambda x: DataFrame({"x": (x * factor).numpy(), "cells": [[1.0], "a"]})

    assert compare_functions(scaled(2), scaled(2), (torch.ones(2),))
    report = compare_functions(scaled(3), scaled(2), (torch.ones(2),))
    assert [(item.path, item.status) for item in report.failures] == [(("(output)", "x"), "values")]


def test_paired_by_value():
    one, other = Series([1.0, 2.0]), DataFrame({"x": [3.0]})
    assert_close({"a": one.copy(), "b": other.copy()}, {"y": other, "z": one}, match="values")


FAR, UTC = np.array(["3000-01-01"], "M8[s]"), DAYS.tz_localize("UTC")


@pytest.mark.parametrize(
    ("one", "other", "wanted"),
    [
        (Series(FAR), Series((FAR.view("i8") * 10**9).view("M8[ns]")), DIFFERENT),
        (Series([10**9, 0.5], dtype=object), Series([10**9 + 1, 0.5], dtype=object), DIFFERENT),
        (Series([1e-8, 1e-9], dtype="category"), Series([1e-9, 1e-8], dtype="category"), DIFFERENT),
        (Series(1.0, UTC), Series(1.0, DAYS.astype(object)), DIFFERENT),
        (Series(1.0, UTC), Series(1.0, UTC.tz_convert("Asia/Tokyo").astype(object)), SAME),
        (Series(UTC), Series(UTC.tz_convert(dateutil.tz.tzutc())), SAME),
        (Series([1, 2.5], dtype=object), Series([1.0, 2.5]), SAME),
        (Series([1, 2], dtype=object), Series([1.0, 2.0], dtype=object), SAME),
        (Series(pd.Categorical(["a"], ["a", "b"])), Series(pd.Categorical(["a"])), SAME),
    ],
)
def test_cells_count_and_not_how_they_are_stored(one, other, wanted):
    assert verdict(one, other) == verdict(other, one) == wanted


def test_an_index_against_a_list():
    assert compare(Index(["a", "b"]), ["a", "b"])
    assert not compare(Index(["a", "b"]), ["b", "a"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_deprecated_assertion_keeps_labels():
    series = Series([1.0, 1.0])
    assert_allclose(series, [1.0, 1.0])
    assert_allclose(series, series + 1e-7)
    with pytest.raises(AssertionError, match="labels differ"):
        assert_allclose([series], [series[::-1]])
