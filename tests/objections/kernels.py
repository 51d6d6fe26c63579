"""Kernels emulated on the CPU: correct ones that round in other places than their reference, and bugs.

Each takes tensors in the dtype under test, computes in float32 as a real kernel does, and rounds once.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional


class Family(NamedTuple):
    shapes: list[tuple[int, ...]]
    # Plain torch, in whatever dtype it is given.
    reference: Callable
    correct: dict[str, Callable]
    bugs: dict[str, Callable]

    def arguments(self, dtype, seed):
        generator = torch.Generator().manual_seed(seed)
        return tuple(torch.randn(shape, generator=generator).to(dtype) for shape in self.shapes)


def in_float32(function):
    return lambda *tensors: function(*(each.float() for each in tensors)).to(tensors[0].dtype)


def family(shapes, reference, correct, bugs):
    kernels = ({name: in_float32(each) for name, each in some.items()} for some in (correct, bugs))
    return Family(shapes, reference, *kernels)


def changed(result, index, change):
    result = result.clone()
    result[index] = change(result[index])
    return result


def product_in_blocks(left, right, blocks=range(0, 200, 32)):
    return sum(left[:, start : start + 32] @ right[start : start + 32] for start in blocks)


def attention(query, key, value, scale=32**-0.5, reach=0):
    scores = query @ key.mT * scale
    hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1 + reach)
    return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ value


def online_softmax(x, rescales=True):
    greatest, total = torch.full_like(x[:, :1], -torch.inf), torch.zeros_like(x[:, :1])
    for block in x.split(64, -1):
        new = greatest.maximum(block.detach().amax(-1, keepdim=True))
        total = total * ((greatest - new).exp() if rescales else 1) + (block - new).exp().sum(
            -1, keepdim=True
        )
        greatest = new
    return (x - greatest).exp() / total


def layer_norm(x, weight, missing=0):
    centred = x - x.mean(-1, keepdim=True)
    return (
        centred * (centred.square().sum(-1, keepdim=True) / (x.shape[-1] - missing) + 1e-5).rsqrt() * weight
    )


def rotary(x, interleaved=False, first=0):
    angles = (torch.arange(len(x))[:, None] + first) * 0.9 ** torch.arange(32.0, dtype=torch.float64)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    one, other = (x[:, ::2], x[:, 1::2]) if interleaved else x.chunk(2, -1)
    return torch.cat([one * cos - other * sin, other * cos + one * sin], -1)


def scan_in_chunks(x, carries=True):
    chunks = x.unflatten(-1, (-1, 50)).cumsum(-1)
    before = chunks[..., -1:].cumsum(-2) - chunks[..., -1:]
    return (chunks + before * carries).flatten(-2)


def cross_entropy(logits, count=64):
    return (logits.logsumexp(-1) - logits[:, 0]).sum() / count


FAMILIES = {
    "product": family(
        [(70, 200), (200, 90)],
        torch.matmul,
        {"at once": torch.matmul, "in blocks": product_in_blocks},
        {
            "no tail of the sum": lambda a, b: product_in_blocks(a, b, range(0, 192, 32)),
            "no last tile": lambda a, b: changed(a @ b, (slice(64, None), slice(64, None)), torch.zeros_like),
            "a block twice": lambda a, b: product_in_blocks(a, b, [0, *range(0, 200, 32)]),
            "one lost update": lambda a, b: changed(a @ b, (3, 5), lambda x: x - 4),
            "a factor of 1.01": lambda a, b: a @ b * 1.01,
        },
    ),
    "attention": family(
        [(2, 48, 32)] * 3,
        attention,
        {
            "fused": attention,
            "sdpa": lambda *sides: functional.scaled_dot_product_attention(*sides, is_causal=True),
        },
        {
            "the mask off by one": lambda *sides: attention(*sides, reach=1),
            "the scale of another width": lambda *sides: attention(*sides, scale=36**-0.5),
            "heads exchanged": lambda *sides: attention(*sides).flip(0),
        },
    ),
    "softmax": family(
        [(40, 300)],
        lambda x: x.softmax(-1),
        {
            "online": online_softmax,
            "in base 2": lambda x: (e := (x * 1.442695040888963).exp2()) / e.sum(-1, True),
        },
        {
            "no rescaling": lambda x: online_softmax(x, rescales=False),
            "padding in the sum": lambda x: functional.pad(x, (0, 20)).softmax(-1)[:, :300],
        },
    ),
    "layer norm": family(
        [(32, 48), (48,)],
        layer_norm,
        {"fused": lambda x, weight: functional.layer_norm(x, (48,), weight)},
        {
            "the unbiased variance": lambda x, weight: layer_norm(x, weight, missing=1),
            "no mean": lambda x, weight: functional.rms_norm(x, (48,), weight, 1e-5),
        },
    ),
    "rotary": family(
        [(50, 64)],
        rotary,
        {"fused": rotary},
        {"interleaved": lambda x: rotary(x, interleaved=True), "from 1": lambda x: rotary(x, first=1)},
    ),
    "scan": family(
        [(8, 400)],
        lambda x: x.cumsum(-1),
        {"in chunks": scan_in_chunks},
        {"no carry": lambda x: scan_in_chunks(x, carries=False), "exclusive": lambda x: x.cumsum(-1) - x},
    ),
    "gate": family(
        [(4,), (4,)],
        lambda gate, x: functional.silu(gate) * x,
        {"by its formula": lambda gate, x: gate * x / (1 + (-gate).exp())},
        {"gelu": lambda gate, x: functional.gelu(gate) * x},
    ),
    "loss": family(
        [(64, 100)],
        lambda logits: functional.cross_entropy(logits, torch.zeros(64, dtype=torch.int64)),
        {"by its formula": cross_entropy},
        {"the count of a padded batch": lambda logits: cross_entropy(logits, count=72)},
    ),
}
