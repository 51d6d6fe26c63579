"""`assert_topk`."""

import itertools
import math

import numpy as np
import pytest
import torch

from tensorclose import assert_topk
from tensorclose._objections import rows
from tests.outcomes import outcome


def problem(indices, scores, **options):
    kind, text = outcome(assert_topk, np.array(indices), np.array(scores), **options) or (AssertionError, "")
    assert kind is AssertionError, text
    return text.rpartition("\n")[2]


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_every_choice_among_ties(largest, is_sorted):
    scores = [2.0, 1.0, 2.0, 3.0, 1.0, -math.inf]
    for k in range(5):
        wanted = sorted(scores, reverse=largest)[:k]
        for indices in itertools.permutations(range(len(scores)), k):
            taken = [scores[index] for index in indices]
            is_valid = (taken if is_sorted else sorted(taken, reverse=largest)) == wanted
            found = problem(np.array(indices, int), scores, largest=largest, sorted=is_sorted)
            assert (not found) == is_valid, indices


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int16], ids=str)
def test_torchs_own_indices_along_any_dimension(dim, dtype, monkeypatch):
    monkeypatch.setattr(rows, "_ELEMENTS_AT_ONCE", 20)
    scores = (9 * torch.randn(6, 7, 8, generator=torch.Generator().manual_seed(0))).to(dtype)
    indices = scores.topk(3, dim).indices
    assert_topk(indices.int(), scores, dim=dim, sorted=True)
    indices[2, 2, 2] = -1
    cuts = ", ".join(":" if each == dim % 3 else "2" for each in range(3))
    with pytest.raises(AssertionError, match=rf"In \[{cuts}\], index -1 is out of range"):
        assert_topk(indices, scores, dim=dim)


def test_each_problem_is_named():
    assert problem([0, 3], [1.0, 2, 3]) == "In [:], index 3 is out of range for 3 scores."
    assert problem([2, 2], [1.0, 2, 3]) == "In [:], index 2 is there more than once."
    assert problem([2], [math.nan, 2, 3]) == "In [:], the score at index 0 is NaN."
    assert problem([0, 1], [2.0, 2, 3]) == (
        "In [:], index 2 with the score 3.0 is left out, and index 0 with the score 2.0 is taken."
    )
    assert problem([1, 2], [1.0, 2, 3], sorted=True) == (
        "In [:], index 1 with the score 2.0 comes before index 2 with the score 3.0."
    )
    assert "no integer" in problem([0.0], [1.0])
    assert "does not fit" in problem([[0]], [[1.0], [2.0]])
    assert "does not fit" in problem([0, 1], [1.0])


def test_near_ties():
    assert not problem([0], [1.0, 1 + 1e-9])
    assert problem([0], [1.0, 1 + 1e-9], rtol=0, atol=0)
    assert problem([0], [1.0, math.inf], rtol=1, atol=1)
    # Each is close to the next, but the first is not close to the last.
    assert problem([0, 1, 2], [1.0, 1.6, 2.2], sorted=True, rtol=0, atol=1)
    assert problem([0], [2**62, 2**62 + 1])
    assert problem([1], np.array([2**63, 2**63 + 1], np.uint64), largest=False)


def test_bad_input():
    indices, scores = torch.tensor([0]), torch.ones(2)
    for error, arguments, options in [
        (TypeError, ([0], scores), {}),
        (TypeError, (indices, scores * 1j), {}),
        (TypeError, (indices, scores.to("meta")), {}),
        (TypeError, (indices, scores.to_sparse()), {}),
        (ValueError, (indices, scores), {"dim": 1}),
        (ValueError, (indices, scores), {"rtol": 0.1}),
        (ValueError, (indices, scores), {"rtol": -1, "atol": 0}),
    ]:
        assert outcome(assert_topk, *arguments, **options)[0] is error
