"""Writes other values into a tensor for the length of a run."""

from __future__ import annotations

import weakref
from contextlib import ExitStack

import torch

from tensorclose._models.copies import have_the_same_bits, memory_of

__tracebackhide__ = True


def is_writable(tensor: torch.Tensor) -> bool:
    """Whether a dense tensor has memory of torch's own for each element. That of a file may be read-only."""
    is_expanded = 0 in tensor.stride() and not tensor.is_contiguous()
    is_locked = tensor.is_inference() and not torch.is_inference_mode_enabled()
    if is_expanded or is_locked or tensor.is_conj() or tensor.is_neg():
        return False
    return bool(memory_of(tensor)) and tensor.untyped_storage().resizable()


def overwrite(tensor: torch.Tensor, values: torch.Tensor, undo: ExitStack) -> None:
    """Write values that autograd does not notice. `undo` puts the old ones back, if the memory lasts.

    It may last in a cache of the model's, or as a constant. Most does not, and the old values go with it.
    """
    # What has a history in autograd was computed by this run, unless it is a mere view.
    if (tensor if tensor._base is None else tensor._base).grad_fn is None:
        place = tensor.storage_offset(), tensor.shape, tensor.stride()
        kept = [(tensor.detach().clone(), values)]
        storage = weakref.ref(tensor.untyped_storage(), lambda _: kept.clear())

        def put_back() -> None:
            if (memory := storage()) is None:
                return
            old, new = kept.pop()
            view = torch.empty(0, dtype=old.dtype, device=old.device).set_(memory, *place)
            # If the model has written there since, that stays.
            if have_the_same_bits(view, new):
                view.copy_(old)

        undo.callback(put_back)
    tensor.data.copy_(values)
