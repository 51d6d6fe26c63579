"""The gradient that is sent back into a function's or a model's outputs, the same on all sides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeGuard

import torch
from torch.autograd.graph import GradientEdge

from tensorclose._arrays.kinds import Array
from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.contents import ArraySearch, is_numeric_array, keyed_items
from tensorclose._base.paths import KeyPath
from tensorclose._models.walk import OUTPUT
from tensorclose._options.options import Options

__tracebackhide__ = True

# No seed that a test would choose, or the upstream gradient would equal the test's own random input.
_SEED = 0x7C10_5E3D
Tensors = dict[KeyPath, torch.Tensor]


def drawn_for(
    outputs: Tensors, options: Options, mask_for: Callable[[KeyPath, torch.Tensor], Array | None]
) -> Tensors:
    """A random gradient for each output. Ones would hide a backward pass that ignores it."""
    generator, drawn = torch.Generator().manual_seed(_SEED), {}
    for path, output in outputs.items():
        if options.ignores_within((OUTPUT, *path)):
            continue
        dtype = torch.complex64 if output.is_complex() else torch.float32
        values = torch.randn(output.shape, generator=generator, dtype=dtype, device="cpu")
        if (mask := mask_for((OUTPUT, *path), output)) is not None:
            values *= for_torch(mask).cpu()
        drawn[path] = values.to(output.dtype)
    return drawn


def sent_back(
    upstream: Tensors, outputs: Tensors, edges: Sequence[GradientEdge]
) -> list[torch.Tensor | None] | None:
    """The gradient at each edge, with `.grad` left alone. None if no output takes a gradient."""
    # An output of another shape fails anyway.
    paths = [path for path, each in upstream.items() if path in outputs and outputs[path].shape == each.shape]
    if not (paths and edges):
        return None
    # Copied, since some kernels write into the upstream gradient.
    copies = [upstream[path].to(outputs[path], copy=True) for path in paths]
    found = torch.autograd.grad([outputs[path] for path in paths], edges, copies, allow_unused=True)
    # A later run may reuse a gradient's memory.
    return [None if each is None else each.to_dense().clone() for each in found]


def is_float(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def differentiable_among(arrays: Mapping[KeyPath, object]) -> Tensors:
    return {path: each for path, each in arrays.items() if is_float(each) and each.requires_grad}


def arrays_by_path(value: object) -> Iterator[tuple[KeyPath, object]]:
    arrays = ArraySearch(is_numeric_array)
    # Each container is kept, or another could take its id.
    opened: dict[int, object] = {}
    pending: list[tuple[KeyPath, object]] = [((), value)]
    while pending:
        path, value = pending.pop()
        if is_numeric_array(value):
            yield path, value
        elif id(value) not in opened and arrays.finds_in(value):
            opened[id(value)] = value
            items = keyed_items(value, arrays, opens_objects=True)
            pending += [((*path, key), item) for key, item in reversed(items)]
