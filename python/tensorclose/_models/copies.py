"""Copies of inputs and outputs, which no in-place operator can then spoil."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from tensorclose._arrays.storage import check_storage
from tensorclose._base.contents import everything_in

__tracebackhide__ = True

T = TypeVar("T")
Inputs = tuple[tuple[Any, ...], dict[str, Any]]


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def snapshot(value: T, copied: Callable[[torch.Tensor], torch.Tensor] = _detached_copy) -> T:
    """A deep copy, in which a tensor that stood in two places still does. Modules are not copied."""
    copies: dict[int, object] = {}
    for item in everything_in(value, in_objects=True):
        if isinstance(item, nn.Module):
            copies[id(item)] = item
        elif isinstance(item, torch.Tensor):
            check_storage(item)
            copies[id(item)] = copied(item)
    try:
        return copy.deepcopy(value, copies)
    except Exception as error:
        raise TypeError(f"compare_modules must copy inputs and outputs, and cannot: {error}") from error


def tensors_in(value: object) -> list[torch.Tensor]:
    return [item for item in everything_in(value, in_objects=True) if isinstance(item, torch.Tensor)]


def inputs_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> Inputs:
    """A copy with the same strides and shared memory, since a port's bug may lie in just those."""
    device, others_device = _device_of(model), _device_of(other)
    source, target = cast_for(model, other, inputs) or (None, None)
    sharers = Counter(map(_memory_of, tensors_in(inputs)))
    storages: dict[int, Any] = {}

    def copied(tensor: torch.Tensor) -> torch.Tensor:
        memory = _memory_of(tensor)
        # A deep copy takes the whole storage, which for a batch may be the whole data set.
        alone = not memory or (sharers[memory] == 1 and tensor.is_contiguous())
        new = tensor.detach().clone() if alone else copy.deepcopy(tensor.detach(), storages)
        new = new.to(
            device if tensor.device == others_device else None, target if tensor.dtype == source else None
        )
        for name, value in vars(tensor).items():
            vars(new).setdefault(name, value)
        return new.requires_grad_(tensor.requires_grad)

    return snapshot(inputs, copied)


def cast_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> tuple[torch.dtype, torch.dtype] | None:
    """From the other model's dtype to this one's, if the first float among the inputs was made for that."""
    args, kwargs = inputs
    given = _first_float(
        [tensor for value in (*args, *kwargs.values()) for tensor in tensors_in(value)[::-1]]
    )
    own, others = (_first_float([*each.parameters(), *each.buffers()]) for each in (model, other))
    return (given, own) if own and given and given == others != own else None


def _first_float(tensors: list[torch.Tensor]) -> torch.dtype | None:
    """No input is meant to be float8."""
    return next((each.dtype for each in tensors if each.is_floating_point() and each.itemsize > 1), None)


def _device_of(model: nn.Module) -> torch.device | None:
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), None)


def _memory_of(tensor: torch.Tensor) -> int:
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter) and not tensor.is_nested
    return tensor.untyped_storage().data_ptr() if is_plain and tensor.layout == torch.strided else 0
