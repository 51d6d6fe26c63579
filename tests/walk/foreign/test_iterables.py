import copy
import itertools
from collections import OrderedDict, deque
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from tensorclose import assert_close, compare, compare_functions
from tensorclose._base import iterators
from tensorclose._base.contents import everything_in, holds_arrays, holds_numbers
from tests.outcomes import message, ours
from tests.walk.foreign.verdicts import (
    DIFFERENT,
    REFUSED,
    SAME,
    Result,
    asserted,
    failures,
    reported,
    verdict,
)

ONES = torch.ones(2)
WEIGHTS = {
    "parameters": nn.Module.parameters,
    "named_parameters": nn.Module.named_parameters,
    "children": nn.Module.children,
    "values": lambda model: model.state_dict().values(),
    "items": lambda model: model.state_dict().items(),
    "nested": lambda model: (layer.parameters() for layer in model),
}


def model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("options", [{}, {"rename": {"^no": ""}}, {"match": "values"}], ids=str)
def test_each_is_read_once_on_any_way(weights, options):
    for wrap, judge in itertools.product([lambda x: x, lambda x: {"a": [x]}, Result], [asserted, reported]):
        assert judge(wrap(weights(model(0))), wrap(weights(model(0))), **options) == SAME
        assert judge(wrap(weights(model(1))), wrap(weights(model(0))), **options) == DIFFERENT


def test_names_are_paths_and_their_order_counts():
    assert [
        path
        for path, _ in failures(model(1).named_parameters(), model(0).named_parameters(), ignore="*.bias")
    ] == [
        ("0.weight",),
        ("1.weight",),
    ]
    pairs = [("a", 1.0), ("b", 2.0)]
    assert (
        message(reversed(pairs), iter(pairs)) == "The order differs: actual has 'b' where expected has 'a'."
    )
    assert message(iter([("a", 3.0), *pairs]), iter(pairs))


def test_views():
    one, reordered = {"a": ONES, "b": ONES * 2}, {"b": ONES * 2, "a": ONES}
    assert verdict(one.items(), reordered.items()) == verdict(one.keys(), dict(one).keys()) == SAME
    assert asserted(one.keys(), reordered.keys()) == asserted(one.keys(), {"b", "a"}) == SAME
    assert verdict(one.values(), reordered.values()) == verdict(one.keys(), {"a": 0}.keys()) == DIFFERENT
    assert verdict(one.values(), [ONES, ONES * 2]) == SAME
    assert verdict({}.values(), {}.values()) == SAME


def test_against_a_sequence():
    assert_close(iter([ONES, 1.0]), (ONES, 1.0))
    assert "length" in message(iter([ONES]), [ONES, ONES])
    assert asserted(iter([1.0, 1.0]), ONES) == REFUSED


def test_one_iterator_in_several_places():
    shared = iter([1.0, 2.0])
    assert (asserted(shared, shared), reported(shared, shared)) == (REFUSED, SAME)
    assert failures([shared, shared], [iter([1.0, 2.0]), iter([1.0, 3.0])]) == [((1, 1), "values")]


def test_one_that_is_used_up_is_refused():
    one, other = iter([1.0]), iter([2.0])
    assert message(one, other)
    assert "may have been used up" in ours(one, other)[1]
    assert reported(one, other) == reported(one, iter([1.0])) == REFUSED


@pytest.mark.parametrize("options", [{}, {"match": "values"}], ids=str)
def test_one_without_an_end_is_refused(options, monkeypatch):
    monkeypatch.setattr(iterators, "MOST_ITEMS", 100)
    monkeypatch.setattr(iterators, "MOST_BYTES", 8000)
    assert "may have no end" in ours(itertools.count(), itertools.count(), **options)[1]
    counter = itertools.count()
    assert reported((torch.ones(1000) for _ in counter), [ONES], **options) == REFUSED
    assert next(counter) == 3


def test_no_search_and_no_attribute_uses_one_up():
    one, other = iter([ONES]), iter([ONES])
    assert (holds_arrays([one]), holds_numbers([one]), list(everything_in(one, in_objects=True))) == (
        False,
        True,
        [one],
    )
    for options in ({}, {"match": "values"}):
        sides = (SimpleNamespace(w=ONES, rest=side) for side in (one, other))
        assert failures(*sides, **options) == [(("rest",), "type")]
    assert compare({"w": ONES, "rest": one}, {"w": ONES, "rest": other}, ignore="rest")
    assert_close(one, other)


def test_two_of_ones_own_in_one_state_are_not_read():
    class Cycle:
        def __init__(self, values):
            self.values, self.steps = values, 0

        def __iter__(self):
            return self

        def __next__(self):
            self.steps += 1
            return self.values

    one = Cycle(ONES)
    assert compare(one, Cycle(ONES.clone()))
    assert one.steps == 0


def test_a_generator_among_a_models_arguments_is_not_read_by_a_search():
    rest = iter([1.0])
    assert compare_functions(lambda x, rest: x * next(rest), lambda x, rest: x * next(rest), (ONES, rest))
    assert list(rest) == [1.0]


@pytest.mark.parametrize(
    "make", [torch.zeros, np.zeros, lambda size: [0.0] * size], ids=["tensor", "array", "list"]
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_one_that_reuses_a_buffer_is_refused(make, mode):
    @mode()
    def batches(*values):
        buffer = make(1)
        for value in values:
            buffer[0] = value
            yield {"x": buffer}

    assert "has changed an item" in ours(batches(1.0, 3.0), batches(2.0, 3.0))[1]
    assert_close(itertools.repeat(make(1), 2), [make(1), make(1)])


def set_item(buffer, value):
    buffer[0] = value


@pytest.mark.parametrize(
    ("make", "write"),
    [
        (OrderedDict, set_item),
        (lambda: deque([0]), set_item),
        (lambda: bytearray(1), set_item),
        (lambda: np.ma.zeros(1), lambda buffer, value: set_item(buffer, np.ma.masked if value < 3 else 0)),
        (lambda: pd.Series([0.0]), set_item),
        (dict, lambda buffer, value: (buffer.clear(), buffer.update({value: None}))),
        (lambda: Result(0), lambda buffer, value: setattr(buffer, "value", value)),
        (lambda: nn.Linear(1, 1), lambda buffer, value: buffer.bias.data.fill_(value)),
    ],
)
def test_a_buffer_may_be_of_any_kind(make, write):
    def steps(*values, give=lambda buffer: buffer):
        buffer = make()
        for value in values:
            write(buffer, value)
            yield give(buffer)

    assert "Make it give copies" in ours(steps(1, 3), steps(2, 3))[1]
    copies = list(steps(1, 3, give=copy.deepcopy))
    assert_close(iter(copies), copies)


def test_new_tables_over_one_buffer():
    def steps(*values):
        buffer = np.zeros(1)
        for buffer[0] in values:
            yield pd.Series(buffer, copy=False)

    assert "has changed an item" in ours(steps(1, 3), steps(2, 3))[1]


def test_their_own_equality_comes_first():
    class Counter:
        steps = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.steps += 1

        def __eq__(self, other):
            return self.steps == other.steps

    counter = Counter()
    assert compare(counter, Counter())
    assert counter.steps == 0
    assert compare({"a": 1}.items(), {"a": 1.0}.items())
