"""A tensor of a torch file: in memory, or on the meta device with the place of its bytes in the file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorclose._arrays.kinds import dtype_of, layout_of
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._arrays.storage import check_storage, components_of
from tensorclose._checkpoints.formats.float4 import unpacked
from tensorclose._checkpoints.formats.mapping import mapped
from tensorclose._checkpoints.trouble import Refusal


def shape_of(tensor: Any) -> tuple[int, ...]:
    """The shape in values, of which a float4 tensor packs two into each element."""
    shape = () if tensor.is_nested else tuple(tensor.shape)
    return (*shape[:-1], 2 * math.prod(shape[-1:])) if _is_float4(tensor) else shape


def view_of(tensor: Any) -> object:
    """A key that is equal for two tensors if they are tied. Only a dense tensor with values has one."""
    if tensor.is_nested or layout_of(tensor) != "strided" or not tensor.numel():
        return None
    start = _start_of(tensor)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return start and (start, layout, tensor.dtype, tensor.is_conj(), tensor.is_neg())


def storages_of(tensor: Any) -> Iterator[tuple[int, int]]:
    """The start and the size in bytes of each storage that has any."""
    own = [] if layout_of(tensor) in SPARSE_LAYOUTS else [tensor]
    for part in own + components_of(tensor):
        if (size := part.untyped_storage().nbytes()) and (start := _start_of(part)):
            yield start, size


def _start_of(tensor: Any) -> int | None:
    """The address of the storage, or on the meta device its offset in the file."""
    storage = tensor.untyped_storage()
    return getattr(storage, "_checkpoint_offset", None) if tensor.is_meta else storage.data_ptr()


def values_of(tensor: Any, path: Path) -> Any:
    """The array to compare. A tensor on the meta device is mapped from the file now."""
    import torch

    if tensor.is_meta and view_of(tensor):
        tensor = _mapped(tensor, path)
    elif tensor.is_meta and tensor.numel():
        raise Refusal("it is a meta tensor, which has no values, or not dense in a file larger than memory")
    elif tensor.is_meta:
        tensor = torch.empty_like(tensor, device="cpu")
    check_storage(tensor)
    return unpacked(tensor.view(torch.uint8).numpy(), shape_of(tensor)) if _is_float4(tensor) else tensor


def _mapped(meta: Any, path: Path) -> Any:
    import torch

    storage = meta.untyped_storage()
    data = torch.from_numpy(mapped(path, storage._checkpoint_offset, np.dtype("u1"), (storage.nbytes(),)))
    tensor = data.view(meta.dtype).as_strided(meta.shape, meta.stride(), meta.storage_offset())
    tensor = tensor.conj() if meta.is_conj() else tensor
    return -tensor if meta.is_neg() else tensor


def _is_float4(tensor: Any) -> bool:
    return dtype_of(tensor).name == "float4_e2m1fn_x2"
