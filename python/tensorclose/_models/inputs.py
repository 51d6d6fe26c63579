"""A run's own copy of the inputs. It keeps strides and shared memory, since a bug may lie in those."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from tensorclose._base.contents import holds_arrays
from tensorclose._models.copies import memory_of, snapshot, tensors_in

__tracebackhide__ = True

T = TypeVar("T")
Inputs = tuple[tuple[Any, ...], dict[str, Any]]
Conversion = Callable[[torch.Tensor], torch.Tensor]
# In elements: the most that a kernel's vector loads ask for.
_ALIGNMENT = 128


def copied_inputs(inputs: Inputs, convert: Conversion, kept: Sequence[nn.Module] = ()) -> Inputs:
    """A copy in which each tensor has gone through `convert`. `kept` modules are shared."""
    return _Copier(inputs, convert, kept).copy_of(inputs)


def tensors_in_order(inputs: Inputs) -> list[torch.Tensor]:
    """The tensors among the arguments, as the call lists them."""
    args, kwargs = inputs
    # The search gives the items of a container last first.
    return [tensor for value in (*args, *kwargs.values()) for tensor in reversed(tensors_in(value))]


class _Copier:
    def __init__(self, inputs: Inputs, convert: Conversion, kept: Sequence[nn.Module]) -> None:
        self._convert, self._kept = convert, kept
        self._sharers = Counter(map(memory_of, tensors_in(inputs)))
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
        memory = memory_of(tensor)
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
    if not memory_of(tensor) or tensor.is_quantized or not (offset := tensor.storage_offset() % _ALIGNMENT):
        return tensor.clone()
    return tensor.new_empty(offset + tensor.numel())[offset:].view(tensor.shape).copy_(tensor)
