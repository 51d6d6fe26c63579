"""`max_kl` and `min_top1`."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from tensorclose import assert_close, compare
from tensorclose._objections import rows
from tests.outcomes import message, ours

pytestmark = pytest.mark.usefixtures("backend")
LIMITS = [{"max_kl": 1e-3}, {"min_top1": 1}]


def logits(*shape, seed=0):
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_greatest_divergence_of_any_row_decides(dtype, monkeypatch):
    monkeypatch.setattr(rows, "_ELEMENTS_AT_ONCE", 100)
    expected = logits(3, 4, 40).to(dtype)
    actual = expected + (0.05 * logits(3, 4, 40, seed=1)).to(dtype)
    actual[2, 1] = expected[2, 1] / 2
    ours_and_theirs = (side.double().log_softmax(-1) for side in (actual, expected))
    greatest = functional.kl_div(*ours_and_theirs, reduction="none", log_target=True).sum(-1).max().item()
    assert_close(actual, expected, max_kl=greatest * 1.0001)
    text = message(actual, expected, max_kl=greatest * 0.9999)
    assert f"{greatest:.3g} in [2, 1, :]" in text
    assert "1 of 12 rows" in text
    assert "Greatest KL divergence" in compare(actual, expected, max_kl=1e-3).to_dict()["items"][0]["detail"]


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_the_default_tolerances_are_replaced_and_named_ones_hold(limit):
    expected = logits(2, 9)
    assert_close(expected + 5, expected, **limit)
    assert_close((expected + 5).numpy(), expected.numpy(), **limit)
    assert message(expected + 5, expected, rtol=0, atol=1, **limit)
    assert not compare({"logits": -expected}, {"logits": expected}, **limit)


def test_top1_is_a_share_of_the_rows():
    expected = torch.eye(10)
    actual = expected.clone()
    actual[[3, 8], 0] = 2
    assert_close(actual, expected, min_top1=0.8)
    assert "8 of 10 (a share of 0.81 needed). The first other is [3, :]" in message(
        actual, expected, min_top1=0.81
    )


def test_a_tie_counts_in_expected_alone():
    assert_close(torch.tensor([0.0, 1, 2]), torch.tensor([0.0, 2, 2]), min_top1=1)
    assert message(torch.tensor([2.0, 2, 2]), torch.tensor([0.0, 1, 2]), min_top1=1)


@pytest.mark.parametrize("limit", [*LIMITS, {"max_kl": math.inf}, {"min_top1": 0}], ids=str)
def test_equal_infinities_pass_and_nan_does_not(limit):
    expected = logits(3, 6)
    expected[0, 2] = expected[1] = -math.inf
    assert_close(expected + 1, expected, **limit)
    for special in (math.nan, math.inf, -math.inf):
        actual = expected.clone()
        actual[2, expected[2].argmin()] = special
        assert "NaN or infinities: 1" in message(actual, expected, equal_nan=True, **limit)
    assert message(expected * math.nan, expected * math.nan, **limit)


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_a_mask_drops_rows_and_positions(limit):
    expected = logits(3, 6)
    actual, mask = expected.clone(), torch.ones(3, 6, dtype=torch.bool)
    actual[1], actual[:, 5] = -expected[1], 99
    mask[1] = mask[:, 5] = False
    assert_close(actual, expected, mask=mask, **limit)
    assert message(actual, expected, mask=mask | mask[0], **limit)
    assert "no row with two logits" in ours(actual, expected, mask=torch.arange(6) == 5, **limit)[1]


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_what_is_no_logits_keeps_its_usual_rule(limit):
    for expected in (1.0, torch.tensor(1.0), torch.ones(3, 1), torch.arange(3), torch.ones(2) * 1j):
        assert_close(expected * 1, expected, **limit)
        assert message(expected + 1, expected, **limit)


def test_bits_that_numpy_has_no_dtype_for():
    class Exported:
        def __init__(self, tensor):
            self.tensor = tensor

        def __dlpack__(self, **keywords):
            return self.tensor.__dlpack__(**keywords)

    expected = logits(2, 9).bfloat16()
    sides = expected / 2, expected
    assert str(compare(*map(Exported, sides), max_kl=1e-3)) == str(compare(*sides, max_kl=1e-3))


def test_invalid_limits():
    for options in (
        {"max_kl": -1},
        {"max_kl": math.nan},
        {"min_top1": 1.5},
        {"max_kl": 1, "max_mismatches": 1},
    ):
        assert ours(np.ones(2), np.ones(2), **options)[0] is ValueError
