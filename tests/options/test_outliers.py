"""`outlier_atol` and `outlier_ulps`, which keep a budget from hiding a wild value."""

import math

import pytest
import torch

from tensorclose import assert_close, compare
from tests.outcomes import message, ours

pytestmark = pytest.mark.usefixtures("backend")


def verdict(actual, expected, **options):
    is_close = ours(actual, expected, **options) is None
    assert compare(actual, expected, **options).ok == is_close
    return is_close


@pytest.mark.parametrize("budget", [{"max_mismatches": 2}, {"max_mismatch_ratio": 0.5}], ids=str)
def test_only_mismatches_are_held_to_outlier_atol(budget):
    actual, expected = torch.tensor([1e9 + 64, 1.25, 2, 3]), torch.tensor([1e9, 1, 2, 3])
    assert verdict(actual, expected, outlier_atol=0.25, **budget)
    assert not verdict(actual, expected, outlier_atol=0.24, **budget)
    text = message(actual, expected, outlier_atol=0.24, **budget)
    assert "Greatest outlier: 0.25 at index (1,) (up to 0.24 allowed)" in text


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_only_mismatches_are_held_to_outlier_ulps(dtype):
    expected = torch.ones(60, dtype=dtype)
    actual, steps = expected * 1, round(0.25 / torch.finfo(dtype).eps)
    # The first pair is countless steps apart, but within `atol`.
    actual[0], expected[0], actual[50] = 1e-6, 0, 1.25
    assert verdict(actual, expected, max_mismatches=1, outlier_ulps=steps)
    assert not verdict(actual, expected, max_mismatches=1, outlier_ulps=steps - 1)
    assert f"Greatest outlier in ULPs: {steps}" in message(actual, expected, max_mismatches=1, outlier_ulps=1)
    assert not verdict(actual, expected, max_mismatches=1, outlier_ulps=steps, outlier_atol=0.1)
    assert verdict(actual, expected, max_mismatches=1, outlier_ulps=0, mask=torch.arange(60) < 50)


def test_integers_keep_to_outlier_atol_and_ignore_outlier_ulps():
    actual, expected = torch.tensor([2**62 + 3, 1]), torch.tensor([2**62, 1])
    assert verdict(actual, expected, max_mismatches=1, outlier_atol=3, outlier_ulps=0)
    assert not verdict(actual, expected, max_mismatches=1, outlier_atol=2)


def test_nan_is_no_outlier():
    actual = torch.tensor([math.nan, 1])
    assert not verdict(actual, torch.ones(2), max_mismatches=2, outlier_atol=math.inf, outlier_ulps=2**40)


@pytest.mark.parametrize("name", ["outlier_atol", "outlier_ulps"])
def test_a_budget_is_needed(name):
    with pytest.raises(ValueError, match=f"{name} limits the mismatches that a budget lets through"):
        assert_close(1, 1, **{name: 1})
