"""The cost of one shape rule, beside running the operator on meta tensors."""

import pytest
import torch

from tensorclose import shapes

# name: (tensors, other arguments, result)
CALLS = {
    "transpose": ([(8, 12, 128, 64)], (1, 2), (8, 128, 12, 64)),
    "matmul": ([(8, 12, 128, 64), (64, 32)], (), (8, 12, 128, 32)),
    "conv2d": ([(8, 3, 224, 224), (64, 3, 7, 7)], (None, 2, 3), (8, 64, 112, 112)),
}


@pytest.mark.parametrize("name", CALLS)
def test_rule(benchmark, name):
    tensors, others, expected = CALLS[name]
    benchmark.group = f"shape of {name}"
    assert benchmark(getattr(shapes, name), *tensors, *others) == expected


@pytest.mark.parametrize("name", CALLS)
def test_meta_tensors(benchmark, name):
    tensors, others, expected = CALLS[name]
    benchmark.group = f"shape of {name}"
    operands = [torch.empty(shape, device="meta") for shape in tensors]
    assert benchmark(getattr(torch, name), *operands, *others).shape == expected
