"""Inputs on which the work could grow faster than the input does. It should grow in step."""

import contextlib
import time
from collections import UserDict
from types import SimpleNamespace

import pytest
import torch

from tensorclose import assert_close, compare

ONES = torch.ones(3)
# The ratio at which a case counts as broken. Quadratic growth gives 100.
MOST_GROWTH = 30


def state(count):
    return {f"layers.{number}.weight": ONES for number in range(count)}


def exact_tolerances(count):
    return state(count), state(count), {"tolerances": dict.fromkeys(state(count), (0, 1e-3))}


def globs_to_ignore(count):
    return state(count), state(count), {"ignore": [f"*.{number}.bias" for number in range(count)]}


def keys_that_all_differ(count):
    return *({f"{side}.{number}": torch.randn(8) for number in range(count)} for side in "ab"), {}


def paired_by_value(count):
    rows = torch.randn(count, 64)
    rounded = {f"b.{number}": row for number, row in enumerate(rows.bfloat16().float().flip(0))}
    return (
        rounded,
        {f"a.{number}": row for number, row in enumerate(rows)},
        {"match": "values", "max_rel_l2": 0.01},
    )


def none_paired_by_value(count):
    actual, expected = ({f"{side}.{number}": torch.randn(64) for number in range(count)} for side in "ab")
    return actual, expected, {"match": "values"}


def all_leaves_fail(count):
    return *({number: torch.randn(8) for number in range(count)} for _ in range(2)), {}


def nested(wrap):
    def make(count):
        sides = [ONES, ONES + 1]
        for _ in range(count // 20):
            sides = [wrap(inner=side, **{f"n{number}": number for number in range(20)}) for side in sides]
        return *sides, {}

    return make


def square_broadcast(count):
    actual, expected = torch.ones(2, 30 * count)
    actual[-1] = expected[-2] = 0
    return *(side.expand(len(side), -1) for side in (actual, expected)), {}


def broadcast_mask(count):
    actual, expected, _ = square_broadcast(count)
    return actual, expected, {"mask": torch.arange(len(actual)) % 2 == 0}


def equal_dimensions(count):
    """Sixteen times the elements for ten times the count."""
    expected = torch.ones((2,) * {500: 18, 5000: 22}[count])
    actual = expected.clone()
    expected.view(-1)[-2] = 1.5
    return actual, expected, {}


CASES = {
    "exact names in tolerances": exact_tolerances,
    "globs in ignore": globs_to_ignore,
    "keys that all differ": keys_that_all_differ,
    "leaves that are paired by value": paired_by_value,
    "leaves that no value pairs": none_paired_by_value,
    "leaves that all fail": all_leaves_fail,
    "nested objects": nested(SimpleNamespace),
    "nested mappings with attributes": nested(UserDict),
    "a row expanded to a square": square_broadcast,
    "the same, with a mask": broadcast_mask,
    "many equal dimensions": equal_dimensions,
}


def seconds(actual, expected, options):
    start = time.perf_counter()
    compare(actual, expected, **options)
    with contextlib.suppress(AssertionError):
        assert_close(actual, expected, strict=False, **options)
    return time.perf_counter() - start


@pytest.mark.parametrize("name", CASES)
def test_growth(name, remark):
    torch.manual_seed(0)
    small, large = (min(seconds(*inputs) for _ in range(3)) for inputs in map(CASES[name], (500, 5000)))
    remark(f"Growth, {name}: {small * 1e3:.3g} ms to {large * 1e3:.3g} ms, {large / small:.1f} times")
    assert large / small < MOST_GROWTH
