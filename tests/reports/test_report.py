"""A report's items, and its forms for people and programs."""

import gc
import json
import math
import weakref

import numpy as np
import pytest
import torch

import tensorclose
from tensorclose import assert_close, compare
from tests.causes.test_causes import random


def statuses(report):
    return [(item.path, item.status) for item in report.items]


def test_every_leaf_in_expecteds_own_order():
    ones = torch.ones(2)
    expected = {
        "z": ones,
        "gone": ones,
        "a": [True, 1.0, None],
        "shape": ones,
        "dtype": ones,
        "type": ones,
        "n": [1],
    }
    actual = {
        "new": 1,
        "n": [1, 2],
        "type": [1],
        "dtype": 3 * ones.half(),
        "shape": ones[:1],
        "a": [False, 1.0, None],
    }
    report = compare(actual | {"z": ones}, expected)
    assert statuses(report) == [
        *(
            (("z",), "close"),
            (("gone",), "missing"),
            (("a", 0), "values"),
            (("a", 1), "close"),
            (("a", 2), "close"),
        ),
        *(
            (("shape",), "shape"),
            (("dtype",), "dtype"),
            (("type",), "type"),
            (("n",), "length"),
            (("n", 0), "close"),
        ),
        (("new",), "extra"),
    ]
    assert not report
    assert len(report.failures) == 7
    assert report.items[6].stats.max_abs == 2
    assert isinstance(report, tensorclose.Report)
    assert isinstance(report.items[0], tensorclose.Item)
    assert isinstance(report.items[3].stats, tensorclose.Stats)


def test_what_cannot_be_compared_at_all_raises():
    with pytest.raises(ValueError, match="rtol must be neither"):
        compare([1.0], [1.0], rtol=-1)
    with pytest.raises(TypeError, match="rtol must be a real number"):
        compare(np.ones(1), np.ones(1), rtol="1")
    with pytest.raises(TypeError, match="max_ulp"):
        compare(1, 1, max_ulp=1)


def test_a_report_keeps_no_tensor_alive():
    tensors = [random(9, 9, seed=seed) for seed in range(3)]
    references = [weakref.ref(tensor) for tensor in tensors]
    gc.disable()
    try:
        report = compare(
            {tensors[0]: tensors[1], "a": tensors[2]}, {tensors[0]: tensors[1].t(), "b": tensors[2]}
        )
        del tensors
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
    assert report.items[0].path == ("<Tensor (9, 9)>",)


def test_to_dict_is_strict_json():
    actual = {
        (1, 2): torch.tensor([math.nan, 1]),
        "c": torch.tensor([1j]),
        "ok": np.ones(1),
        "b": torch.tensor([True]),
    }
    expected = {(1, 2): torch.zeros(2), "c": torch.tensor([2j]), "ok": np.ones(1), "b": torch.tensor([False])}
    document = json.loads(json.dumps(compare(actual, expected).to_dict(), allow_nan=False))
    assert next(iter(document.items())) == ("ok", False)
    first = document["items"][0]
    assert (first["path"], first["stats"]["rel_l2"], first["stats"]["region"]) == (
        ["(1, 2)"],
        "inf",
        [[0, 2]],
    )
    assert first["stats"]["worst"][0] == [[0], "nan", 0.0]
    assert first["causes"][0]["kind"] == "nonfinite"


@pytest.fixture(scope="module")
def checkpoints():
    expected = {f"layer{number}.weight": random(12, 12, seed=number) for number in range(82)}
    actual = {name: tensor.bfloat16().float() for name, tensor in expected.items()}
    actual["layer40.weight"] = actual["layer40.weight"].t()
    actual["layer7.weight"] = expected["layer7.weight"]
    return actual, expected


def test_the_table_folds_what_is_alike_and_puts_the_worst_first(checkpoints):
    lines = str(compare(*checkpoints)).splitlines()
    assert lines[0] == "81 of 82 items differ."
    assert lines[3].startswith("layer40.weight")
    assert "transposed" in lines[4]
    assert lines[6].startswith("80 tensors")
    assert lines[7] == "    Equal after rounding to bfloat16."
    assert len(lines) == 9


def test_ten_thousand_leaves_stay_readable():
    actual, expected = np.random.default_rng(0).normal(size=(2, 10_000, 2))
    text = str(compare(list(actual), list(expected)))
    assert len(text.splitlines()) < 70
    assert text.endswith("... and 9,980 more.")


def test_keys_stay_text():
    key = "<script>alert(1)</script>\x1b[31m\n\u202e&"
    actual, expected = {key: random(9), f"{key}1": "<b>"}, {key: random(9, seed=1), f"{key}1": "\x1b[0m"}
    report = compare(actual, expected)
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, strict=False)
    for text in (str(report), *caught.value.__notes__):
        assert all(line.isprintable() for line in text.split("\n"))
    assert "\\x1b[31m\\n\\u202e" in str(report)


def notes_of(actual, expected, **options):
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, **options)
    return getattr(caught.value, "__notes__", [])


class TestNotes:
    def test_one_tensor(self):
        expected = torch.ones(50, 1000)
        actual = expected.clone()
        actual[:, 960:] = torch.linspace(2, 3, 40)
        assert notes_of(actual, expected) == [
            "All 2,000 mismatches lie in [:, 960:1000], the last partial block of 64 on dim 1.",
            "Worst: [0, 999] is 3, expected 1. Relative L2 error 0.31.",
        ]

    def test_the_real_fault_is_not_hidden_by_the_first(self, checkpoints):
        notes = notes_of(*checkpoints)
        assert notes[0].startswith(
            "81 of 82 tensors differ: layer0.weight, layer1.weight, layer10.weight and 78 more"
        )
        assert notes[3].startswith("layer40.weight: Actual is expected transposed")
        assert notes[4].startswith("79 more")

    def test_shapes_and_keys(self):
        weight = random(3, 5)
        assert notes_of(weight.t(), weight) == ["Actual is expected transposed."]
        assert notes_of({"b": weight}, {"a": weight}) == ["a: Renamed: actual has these values under b."]

    def test_there_are_at_most_fifteen(self):
        assert 10 <= len(notes_of(list(random(99, 9)), list(random(99, 9, seed=1)))) <= 15

    def test_when_there_are_none(self, monkeypatch):
        assert notes_of(torch.ones(9), torch.zeros(9), msg=str.upper)
        assert notes_of(torch.ones(9), torch.zeros(9), msg="mine") == []
        monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
        assert notes_of(torch.ones(9), torch.zeros(9)) == []


def test_raise_if_failed():
    assert compare([1.0], [1.0]).raise_if_failed() is None
    report = compare({"loss": 2.0}, {"loss": 1.0})
    with pytest.raises(AssertionError) as caught:
        report.raise_if_failed()
    assert str(caught.value) == str(report)


def test_a_failure_by_the_norm_gives_its_limit():
    expected = torch.arange(1.0, 65)
    for count in (1, 5):
        text = str(compare([expected * 1.5] * count, [expected] * count, max_rel_l2=0.07))
        assert "The relative L2 error is beyond max_rel_l2=0.07." in text
        assert " 0 / " not in text
    assert "max_rel_l2" not in str(compare(expected * 1.5, expected, max_rel_l2=0.7, rtol=0.1))


def test_a_region_keeps_its_wide_bounds():
    expected = torch.rand(4, 10, 8, generator=torch.Generator().manual_seed(0))
    actual = expected.clone()
    actual[2, 3:] += torch.rand(7, 8, generator=torch.Generator().manual_seed(1)) + 2
    assert "lie in [2, 3:10, :]" in str(compare(actual, expected))
