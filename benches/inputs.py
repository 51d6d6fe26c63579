"""Seeded inputs that are close but not identical."""

import torch

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def nudged(expected):
    """A copy in which about half of the floats are one step further from zero."""
    if expected.is_complex():
        return torch.view_as_complex(nudged(torch.view_as_real(expected)))
    if not expected.is_floating_point() or expected.itemsize == 1:
        return expected.clone()
    bits = _BITS[expected.itemsize]
    steps = torch.randint(2, expected.shape, dtype=bits, generator=torch.Generator().manual_seed(1))
    return (expected.view(bits) + steps).view(expected.dtype)


def close_pair(*shape, dtype=torch.float32, seed=0):
    source = dtype if dtype.is_complex or dtype == torch.float64 else torch.float32
    values = torch.randn(shape, dtype=source, generator=torch.Generator().manual_seed(seed))
    expected = (values if dtype.is_floating_point or dtype.is_complex else values * 1e6).to(dtype)
    return nudged(expected), expected


def noisy_pair(size, dtype=torch.float32, *, noise, scale=1.0, relative=False):
    """Gaussian values, and a copy with Gaussian noise on each, which are only then rounded to the dtype."""
    generator = torch.Generator().manual_seed(0)
    values, errors = torch.randn(2, size, dtype=torch.float64, generator=generator)
    values *= scale
    return (values + noise * errors * (values if relative else 1)).to(dtype), values.to(dtype)


def wrong_pair(*shape):
    actual, expected = close_pair(*shape)
    return actual + 1, expected


def one_wrong(size):
    actual, expected = close_pair(size)
    actual[-1] += 1
    return actual, expected


def small_tensors(count, size):
    pairs = {f"layer{number}": close_pair(size, seed=number) for number in range(count)}
    return tuple({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))


def python_floats(count):
    return tuple(tensor.tolist() for tensor in close_pair(count, dtype=torch.float64))


def state_dicts():
    """ResNet-50's 318 tensors, from 0-d counters to 9 MiB kernels, as initialized."""
    import transformers

    torch.manual_seed(0)
    expected = transformers.ResNetModel(transformers.ResNetConfig()).state_dict()
    return {name: nudged(tensor) for name, tensor in expected.items()}, expected
