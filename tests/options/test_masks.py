"""A mask is never changed, and never leaves nothing to compare."""

import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tests.outcomes import message

HIDDEN = [True, False, False]


def test_a_mask_stays_resizable():
    mask, values = torch.ones(3, dtype=torch.bool), np.ma.array(np.ones(3), mask=HIDDEN)
    assert compare(values, values, mask=mask)
    assert mask.untyped_storage().resizable()


@pytest.mark.parametrize("function", [assert_close, compare])
def test_masks_that_together_leave_nothing_are_refused(function):
    actual, expected = (np.ma.array(np.full(3, value), mask=HIDDEN) for value in (1.0, 2.0))
    with pytest.raises(ValueError, match="leaves nothing to compare"):
        function(actual, expected, mask=np.array(HIDDEN))


def test_a_broadcast_mask_over_broadcast_operands_is_not_walked_in_full():
    """It has 2**40 elements."""
    size = 2**20
    expected = torch.ones(size)
    actual = expected.index_fill(0, torch.tensor([2, 3]), 0)
    text = message(actual.expand(size, size), expected.expand(size, size), mask=torch.arange(size) % 2 == 0)
    assert f"Mismatched elements: {size} / {size * size // 2} " in text


def test_a_mask_without_values_is_refused():
    with pytest.raises(ValueError, match="mask is on the meta device"):
        assert_close(torch.ones(3), torch.ones(3), mask=torch.ones(3, dtype=torch.bool, device="meta"))
