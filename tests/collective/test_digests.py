"""The fingerprint, by which ranks compare replicas, masks and plain tensors."""

import numpy as np
import pytest
import torch

from tensorclose._arrays.conversion import as_array
from tensorclose._collective.digests import fingerprint

DTYPES = [torch.bool, torch.float8_e5m2, torch.bfloat16, torch.float32, torch.int64, torch.complex128]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (1, 1), (3, 5), (700, 400)], ids=str)
def test_every_element_counts_and_strides_do_not(dtype, shape):
    ones = torch.ones(shape).to(dtype)
    changed = [ones.clone(), ones.clone()]
    changed[0].view(-1)[0] = changed[1].view(-1)[-1] = 0
    distinct = {fingerprint(tensor) for tensor in (ones, *changed)}
    assert len(distinct) == (3 if ones.numel() > 1 else 2)
    assert fingerprint(changed[1].t().contiguous().t()) == fingerprint(changed[1])
    assert fingerprint(torch.ones(()).to(dtype).expand(shape)) == fingerprint(ones)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_two_signs_do_not_cancel(dtype):
    assert fingerprint(torch.ones(2, dtype=dtype)) != fingerprint(-torch.ones(2, dtype=dtype))


def test_the_shape_counts():
    assert len({fingerprint(torch.ones(shape)) for shape in [(6,), (2, 3), (0,), (0, 2)]}) == 4


def test_numpys_arrays():
    values = np.arange(6.0)
    assert fingerprint(as_array(values[::-1])) == fingerprint(torch.from_numpy(values).flip(0))
    assert len({fingerprint(as_array(np.longdouble(values) + step)) for step in (0, 0, 1)}) == 2
