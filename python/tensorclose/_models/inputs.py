"""A run's own copy of the inputs. It keeps strides and shared memory, since a bug may lie in those."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from tensorclose._base.contents import holds_arrays
from tensorclose._models.copies import snapshot, tensors_in

__tracebackhide__ = True

T = TypeVar("T")
Inputs = tuple[tuple[Any, ...], dict[str, Any]]
Conversion = Callable[[torch.Tensor], torch.Tensor]
# In elements: the most that a kernel's vector loads ask for.
_ALIGNMENT = 128


def copied_inputs(inputs: Inputs, convert: Conversion, kept: Sequence[nn.Module] = ()) -> Inputs:
    """A copy in which each tensor has gone through `convert`. `kept` modules are shared."""
    return _Copier(inputs, convert, kept).copy_of(inputs)


def inputs_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> Inputs:
    """A copy for one model, in which what was made for the other has this one's device and dtype."""
    device, others_device = _device_of(model), _device_of(other)
    source, target = cast_for(model, other, inputs) or (None, None)

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(
            device if tensor.device == others_device else None, target if tensor.dtype == source else None
        )

    # Submodules are watched by hooks and have their buffers put back, so they stay themselves.
    return copied_inputs(inputs, convert, kept=[*model.modules(), *other.modules()])


class _Copier:
    def __init__(self, inputs: Inputs, convert: Conversion, kept: Sequence[nn.Module]) -> None:
        self._convert, self._kept = convert, kept
        self._sharers = Counter(map(_memory_of, tensors_in(inputs)))
        self._storages: dict[int, Any] = {}
        self._copies: dict[int, torch.Tensor] = {}

    def copy_of(self, value: T) -> T:
        return snapshot(value, self._with_attributes, self._kept)

    def _with_attributes(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._copies:
            new = self._copies[id(tensor)] = self._without_attributes(tensor)
            for name, value in vars(tensor).items():
                if name not in vars(new):
                    vars(new)[name] = self.copy_of(value) if holds_arrays(value) else value
        return self._copies[id(tensor)]

    def _without_attributes(self, tensor: torch.Tensor) -> torch.Tensor:
        memory = _memory_of(tensor)
        # A deep copy takes the whole storage, which for a batch may be the whole data set.
        alone = not memory or (self._sharers[memory] == 1 and tensor.is_contiguous())
        new = _aligned_alike(tensor.detach()) if alone else copy.deepcopy(tensor.detach(), self._storages)
        new = self._convert(new)
        if tensor.is_leaf or not memory or 0 in new.stride():
            new.requires_grad_(tensor.requires_grad)
            if tensor.is_leaf and tensor.grad is not None and tensor.requires_grad:
                new.grad = self._convert(tensor.grad.clone())
            return new
        # Unlike a leaf, the result of an operator may be changed in place.
        with torch.enable_grad():
            return new.detach().mul_(new.new_ones((), requires_grad=True))


def _aligned_alike(tensor: torch.Tensor) -> torch.Tensor:
    """A copy that starts as far from an aligned address, since a kernel may wrongly count on alignment."""
    if not _memory_of(tensor) or tensor.is_quantized or not (offset := tensor.storage_offset() % _ALIGNMENT):
        return tensor.clone()
    return tensor.new_empty(offset + tensor.numel())[offset:].view(tensor.shape).copy_(tensor)


def cast_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> tuple[torch.dtype, torch.dtype] | None:
    """From the other model's dtype to this one's, if the first float among the inputs was made for that."""
    args, kwargs = inputs
    given = _first_float(
        [tensor for value in (*args, *kwargs.values()) for tensor in tensors_in(value)[::-1]]
    )
    own, others = (_first_float([*each.parameters(), *each.buffers()]) for each in (model, other))
    return (given, own) if own and given and given == others != own else None


def _first_float(tensors: list[torch.Tensor]) -> torch.dtype | None:
    """The dtype of the first float tensor that is wider than a byte. No input is meant to be float8."""
    return next((each.dtype for each in tensors if each.is_floating_point() and each.itemsize > 1), None)


def _device_of(model: nn.Module) -> torch.device | None:
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), None)


def _memory_of(tensor: torch.Tensor) -> int:
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter) and not tensor.is_nested
    return tensor.untyped_storage().data_ptr() if is_plain and tensor.layout == torch.strided else 0
