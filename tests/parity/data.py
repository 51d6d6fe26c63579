"""Seeded inputs on which a slip in the arithmetic changes the verdict."""

import math

import torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEXES = [torch.complex32, torch.complex64, torch.complex128]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS += [torch.uint16, torch.uint32, torch.uint64]
FLOAT8S = [getattr(torch, name) for name in dir(torch) if name.startswith("float8_")]
TOLERANCES = [
    (None, None),
    (0, 0),
    (1e-3, 0),
    (0, 1e-3),
    (0.3, 1e-7),
    (1e-60, 0),
    (2, 1),
    (math.inf, 0),
    (0, math.inf),
]

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def generator(seed):
    return torch.Generator().manual_seed(seed)


def special_values(dtype):
    info = torch.finfo(dtype)
    magnitudes = [0.0, info.tiny * info.eps, info.tiny / 2, info.tiny, 1.0, info.max, math.inf]
    return torch.tensor([math.nan, *magnitudes, *(-value for value in magnitudes)], dtype=torch.float64).to(
        dtype
    )


def near_the_tolerance(dtype, count, rtol, atol, seed):
    """Pairs within two steps of the boundary, over the whole range of the dtype."""
    rng = generator(seed)
    if rtol is None:
        rtol, atol = torch.testing._comparison.default_tolerances(dtype)
    info = torch.finfo(dtype)
    exponents = torch.empty(count, dtype=torch.float64).uniform_(
        math.log2(info.tiny * info.eps), math.log2(info.max), generator=rng
    )
    ordinary = torch.randn(count, dtype=torch.float64, generator=rng)
    wide = torch.rand(count, generator=rng) < 0.4
    expected = torch.where(wide, exponents.exp2() * ordinary.sign(), ordinary).to(dtype)
    side = torch.randint(2, (count,), generator=rng) * 2 - 1
    actual = (expected.double() + side * (atol + rtol * expected.double().abs())).to(dtype)
    bits = _BITS[dtype.itemsize]
    steps = torch.randint(-2, 3, (count,), generator=rng).to(bits)
    return (actual.view(bits) + steps).view(dtype), expected


def small_integers(dtype, shape, seed):
    """Values that float32 holds, for which torch's arithmetic is right."""
    limit = 2 if dtype == torch.bool else min(torch.iinfo(dtype).max, 2**24)
    low = -limit if dtype.is_signed else 0
    return torch.randint(low, limit, shape, generator=generator(seed)).to(dtype)


def _stepped(tensor):
    return tensor.repeat_interleave(2, -1)[..., ::2]


def _offset(tensor):
    return torch.cat([tensor.flatten()[:1], tensor.flatten()])[1:].view(tensor.shape)


# Each takes a 4-d tensor. All but the last keep its values.
LAYOUTS = {
    "contiguous": lambda tensor: tensor,
    "reversed dims": lambda tensor: tensor.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0),
    "channels_last": lambda tensor: tensor.contiguous(memory_format=torch.channels_last),
    "stepped": _stepped,
    "padded": lambda tensor: torch.cat([tensor, tensor], -1)[..., : tensor.shape[-1]],
    "offset": _offset,
    "expanded": lambda tensor: tensor[:, :1].expand(tensor.shape),
}
