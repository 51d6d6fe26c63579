"""Copies an array from its device to the host, however little memory the device has left."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array
from tensorclose._arrays.storage import check_storage
from tensorclose._arrays.views import unrepeated_box, unrepeated_size
from tensorclose._base.libraries import is_ordinary_tensor

if TYPE_CHECKING:
    from torch import Tensor

# A view with gaps is packed on the device before it is sent, so one transfer takes at most so many bytes.
_LARGEST_TRANSFER = 1 << 28


def on_host(array: Array) -> Array:
    """The array itself if it is on the host, and otherwise a copy there. A broadcast stays one."""
    if isinstance(array, HostArray):
        return array
    check_storage(array)
    if array.is_cpu or not is_ordinary_tensor(array):
        return array.detach().cpu()
    import torch

    source = array.detach()[unrepeated_box(array)]
    copy = torch.empty_like(source, device="cpu")
    _fill(copy, source)
    return copy.expand(array.shape)


def bytes_to_transfer(array: Array) -> int:
    """The size of the copy that `on_host` makes."""
    if isinstance(array, HostArray) or array.is_cpu:
        return 0
    return (unrepeated_size(array) if is_ordinary_tensor(array) else array.numel()) * array.element_size()


def _fill(copy: Tensor, source: Tensor) -> None:
    import torch

    if source.numel() <= 1:
        copy.copy_(source)
        return
    if source.nbytes <= _LARGEST_TRANSFER:
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            copy.copy_(source)
            return
    # Cut along the outermost dimension, a packed tensor gives packed halves, which take no memory to send.
    dim = max((dim for dim, size in enumerate(source.shape) if size > 1), key=source.stride)
    for halves in zip(copy.chunk(2, dim), source.chunk(2, dim), strict=True):
        _fill(*halves)
