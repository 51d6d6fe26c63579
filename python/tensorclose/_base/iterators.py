"""Reads an iterator to its end, unless what it gives cannot be trusted."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorclose._base.contents import everything_in
from tensorclose._base.libraries import is_array, is_ndarray, is_tensor, loaded_types

# An iterator that goes past either limit may have no end.
MOST_ITEMS = 100_000
MOST_BYTES = 1 << 30


class Given(NamedTuple):
    """All items of an iterator, or none and the reason for that."""

    items: list[Any]
    problem: str = ""


def read_to_end(iterator: Iterator[Any]) -> Given:
    items, stamps, size = [], [], 0
    for item in iterator:
        items.append(item)
        held = list(everything_in(item))
        size += sum(map(_bytes_kept_for, held))
        if len(items) > MOST_ITEMS or size > MOST_BYTES:
            limits = f"{MOST_ITEMS:,} items or {MOST_BYTES >> 30} GiB"
            return Given([], f"an iterator gives over {limits}, and may have no end. Pass a list.")
        # All that it holds is kept, or another value could take an id that is part of a stamp.
        stamps += [(each, _stamp_of(each)) for each in held]
    if not items:
        return Given([], "an iterator gives nothing, and may have been used up. Pass a list.")
    # Of a buffer that is filled anew for each item, only the last contents would be compared.
    if any(_stamp_of(each) != stamp for each, stamp in stamps):
        return Given([], "an iterator has changed an item after giving it. Make it give copies.")
    return Given(items)


def _bytes_kept_for(value: object) -> int:
    """The memory that keeping a value may cost. A parameter is kept by its module anyway."""
    if not is_array(value) or isinstance(value, loaded_types("torch.nn", "Parameter")):
        return 0
    try:
        return int(getattr(value, "nbytes", 0))
    except RuntimeError:
        # A sparse tensor does not say.
        return 0


def _stamp_of(value: Any) -> object:
    """Something that changes when a value is written to; None where there is no such thing."""
    if type(value) in (list, dict):
        return list(map(id, value.values() if type(value) is dict else value))
    if is_tensor(value):
        import torch

        if torch.nn.parameter.is_lazy(value):
            return None
        # No version counts a write in inference mode, or one through `.data`.
        return None if value.is_inference() else value._version, _checksum_of(value)
    return zlib.crc32(value.tobytes()) if is_ndarray(value) and type(value).__module__ == "numpy" else None


def _checksum_of(tensor: Any) -> int | None:
    """A checksum of a dense tensor's bits. A parameter has none: reading a whole model twice is slow."""
    import torch

    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
    if type(tensor) is not torch.Tensor or not is_dense or tensor.is_meta or not tensor.numel():
        return None
    try:
        # Unlike a copy, this refuses a tensor whose storage has been freed or shrunk.
        checked = tensor.detach().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        packed = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(checked)
        return zlib.crc32(packed.view(-1).view(torch.uint8).numpy().data)
    except RuntimeError:
        return None
