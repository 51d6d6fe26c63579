"""A finding never contradicts itself, a mismatch never raises, and a fault hides nothing."""

import itertools
import json
import pickle

import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tensorclose._backends.kernel import Kernel
from tensorclose._base.lazy import LazyTensor
from tensorclose._engine import unmatched_keys
from tests.outcomes import message, ours
from tests.parity.test_structure import LEAVES

ONES = torch.ones(9)
COULD_NOT_EXPLAIN = "tensorclose could not explain this failure: ZeroDivisionError('division by zero')"


def notes_of(actual, expected, **options):
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, **options)
    return caught.value.__notes__


def faulty(*arguments, **keywords):
    return 1 / 0


def test_the_count_of_mismatches_follows_the_verdict_on_numbers():
    verdicts = set()
    for expected, steps in itertools.product([10_000, 3_000_000, 2**40, 0.1], range(1, 40)):
        [item] = compare(expected + steps, expected, rtol=steps / expected, atol=0).items
        assert item.ok == (item.stats.mismatches == 0)
        [item] = compare(expected + steps, expected, rtol=np.nextafter(steps / expected, 0), atol=0).items
        assert item.ok == (item.stats.mismatches == 0)
        verdicts.add(item.ok)
    assert verdicts == {True, False}


def test_an_int_against_a_float_differs_in_dtype():
    [item] = compare({"lr": 1}, {"lr": 1.0}).items
    assert (item.status, item.stats.mismatches) == ("dtype", 0)


def test_a_number_does_not_pass_against_a_tensor_without_values():
    assert compare(1.0, torch.empty((), device="meta")).items[0].status == "device"


class Unprintable:
    def __repr__(self):
        raise RuntimeError

    def __eq__(self, other):
        raise RuntimeError

    __hash__ = object.__hash__


def test_a_mismatch_never_raises():
    odd = [
        np.True_,
        2**63,
        10**5000,
        np.float32(1),
        (1.0, 2.0),
        np.str_("a"),
        Unprintable(),
        {Unprintable(): 1},
        b"a",
    ]
    for actual, expected in itertools.chain(
        itertools.product(odd, [*odd, *LEAVES]), itertools.product(LEAVES, odd)
    ):
        report = compare(actual, expected)
        assert str(report)
        assert json.dumps(report.to_dict())
        assert report.ok == (ours(actual, expected, strict=False) is None)
    assert not compare(np.True_, 2**63)


@pytest.mark.parametrize("place", ["cause", "metrics"])
def test_a_fault_hides_neither_the_verdict_nor_itself(place, monkeypatch, without_fast_path):
    if place == "cause":
        monkeypatch.setattr(Kernel, "test", faulty)
    else:
        monkeypatch.setattr(Kernel, "measure", faulty)
    with pytest.raises((ZeroDivisionError, RuntimeError), match="division by zero"):
        assert_close(ONES, ONES * 0)

    monkeypatch.delenv("TENSORCLOSE_RAISE_FAULTS")
    assert "Mismatched elements: 9 / 9" in message(ONES, ONES * 0)
    assert notes_of(ONES, ONES * 0)[-1] == COULD_NOT_EXPLAIN
    report = compare(ONES, ONES * 0)
    assert [item.status for item in report.items] == ["values"]
    assert COULD_NOT_EXPLAIN in str(report)


def test_a_fault_in_the_search_for_renames_is_reported(monkeypatch):
    monkeypatch.setattr(unmatched_keys, "_hold_the_same_values", faulty)
    monkeypatch.delenv("TENSORCLOSE_RAISE_FAULTS")
    assert notes_of({"a": ONES}, {"b": ONES}) == [COULD_NOT_EXPLAIN]


def test_the_search_for_renames_loads_each_tensor_of_a_file_about_once():
    loads = []

    def stored(seed):
        values = torch.randn(8, generator=torch.Generator().manual_seed(seed))
        return LazyTensor((8,), 32, lambda: loads.append(seed) or values)

    actual, expected = {f"a{n}": stored(n) for n in range(50)}, {f"b{n}": stored(100 + n) for n in range(50)}
    actual["b9x"], expected["c9x"] = stored(7777), stored(7777)
    renamed = [item.path for item in compare(actual, expected).items if item.causes]
    assert renamed == [("c9x",), ("b9x",)]
    assert len(loads) <= 120


def test_a_verdict_that_needs_metrics_is_not_guessed(monkeypatch, without_fast_path):
    monkeypatch.setattr(Kernel, "measure", faulty)
    monkeypatch.delenv("TENSORCLOSE_RAISE_FAULTS")
    with pytest.raises(RuntimeError, match="division by zero"):
        compare(ONES, ONES * 2, max_rel_l2=0.1)


def test_of_very_many_failures_only_the_worst_are_explained():
    expected = {number: torch.arange(1.0, 9) for number in range(300)}
    notes = notes_of({number: 2 * tensor for number, tensor in expected.items()}, expected)
    assert notes[0].startswith("300 of 300 tensors differ")
    assert notes[-1] == "At least 256 more, such as 1: Actual is expected scaled by 2."


def test_control_characters_reach_no_terminal():
    for actual, expected in [
        ({"text": "\x1b[2J"}, {"text": "a"}),
        ("\x1b[2J", None),
        ({"\x1b": ONES}, {"\x1b": -ONES}),
    ]:
        with pytest.raises(AssertionError) as caught:
            assert_close(actual, expected, strict=False)
        text = "".join(
            [str(caught.value), *getattr(caught.value, "__notes__", []), str(compare(actual, expected))]
        )
        assert "\x1b" not in text
        assert "\\x1b" in text


def test_statuses_and_kinds_are_their_strings():
    [item] = pickle.loads(pickle.dumps(compare(ONES.cumsum(0) * 2, ONES.cumsum(0)))).items
    assert repr([item.status, item.causes[0].kind]) == "['values', 'scaled']"
    assert {item.status: 1} == {"values": 1}
