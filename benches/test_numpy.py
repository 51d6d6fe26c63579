"""`tensorclose.numpy.assert_allclose` beside NumPy's own, with their defaults."""

import numpy as np
import pytest
import torch

import tensorclose.numpy
from benches.inputs import close_pair

ASSERTIONS = {"tensorclose": tensorclose.numpy.assert_allclose, "numpy": np.testing.assert_allclose}


@pytest.mark.parametrize("contender", [*ASSERTIONS] * 3)
@pytest.mark.parametrize("power", [4, 24])
def test_assert_allclose(power, contender, timed):
    actual, desired = (side.numpy() for side in close_pair(2**power, dtype=torch.float64))
    assertion = ASSERTIONS[contender]
    timed(f"assert_allclose, 2^{power} float64", contender, lambda: assertion(actual, desired))
    actual[-1] += 1
    with pytest.raises(AssertionError):
        assertion(actual, desired)
