"""Copies an array from its device to the host, however little memory the device has left."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array
from tensorclose._arrays.storage import check_storage, reach
from tensorclose._arrays.views import unrepeated_box, unrepeated_size
from tensorclose._base.libraries import is_ordinary_tensor

if TYPE_CHECKING:
    from torch import Tensor

# A view with gaps is packed on the device before it is sent, so one transfer takes at most so many bytes.
_LARGEST_TRANSFER = 1 << 28
# The most elements, gaps included, that cross at once where that cannot be done.
_LARGEST_SPAN = 1 << 22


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
    # The device would need memory to apply a lazy negation.
    _fill(copy, torch._neg_view(source) if source.is_neg() else source)
    return (copy.neg_() if source.is_neg() else copy).expand(array.shape)


def bytes_to_transfer(array: Array) -> int:
    """The size of the copy that `on_host` makes."""
    if isinstance(array, HostArray) or array.is_cpu:
        return 0
    return (unrepeated_size(array) if is_ordinary_tensor(array) else array.numel()) * array.element_size()


def is_out_of_memory(error: Exception) -> bool:
    """Whether a device has run out of memory. Outside torch's allocator, CUDA raises a plain error for it."""
    import torch

    return isinstance(error, torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "out of memory" in str(error)
    )


def _fill(copy: Tensor, source: Tensor) -> None:
    if source.nbytes <= _LARGEST_TRANSFER:
        try:
            copy.copy_(source)
            return
        except RuntimeError as error:
            if source.numel() <= 1 or not is_out_of_memory(error):
                raise
        # With no room to pack it, a view crosses with its gaps. Pieces could take a wait for each element.
        span = reach(source.shape, source.stride(), 0)
        if span <= _LARGEST_SPAN and not source.is_contiguous():
            copy.copy_(source.as_strided((span,), (1,)).cpu().as_strided(source.shape, source.stride()))
            return
    # Cut along the outermost dimension, a packed tensor gives packed halves, which take no memory to send.
    dim = max((dim for dim, size in enumerate(source.shape) if size > 1), key=source.stride)
    for halves in zip(copy.chunk(2, dim), source.chunk(2, dim), strict=True):
        _fill(*halves)
