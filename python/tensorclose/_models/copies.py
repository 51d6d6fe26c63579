"""Copies of inputs and outputs, which no in-place operator can then spoil."""

from __future__ import annotations

import copy
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import nn

from tensorclose._arrays.kinds import is_dense
from tensorclose._arrays.storage import check_storage
from tensorclose._base.containers import MAPPING, SEQUENCE, container_of
from tensorclose._base.contents import everything_in, holds_arrays
from tensorclose._engine.judge import Wanted, judge
from tensorclose._options.options import Options
from tensorclose._walk.option_walk import OptionWalk

__tracebackhide__ = True

T = TypeVar("T")
Inputs = tuple[tuple[Any, ...], dict[str, Any]]


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def snapshot(
    value: T,
    copied: Callable[[torch.Tensor], torch.Tensor] = _detached_copy,
    kept: Iterable[nn.Module] = (),
) -> T:
    """A deep copy, in which a tensor that stood in two places still does. `kept` modules are shared."""
    copies: dict[int, object] = {id(module): module for module in kept}
    for item in everything_in(value, in_objects=True, skips=copies):
        if isinstance(item, nn.Module):
            copies |= {id(part): part for part in _shared_by_copies(item)}
        elif isinstance(item, torch.Tensor):
            check_storage(item)
            copies[id(item)] = copied(item)
    try:
        return copy.deepcopy(value, copies)
    except Exception as error:
        raise TypeError(f"compare_modules must copy inputs and outputs, and cannot: {error}") from error


def _shared_by_copies(module: nn.Module) -> list[object]:
    """All of a module that is no data. A module that is passed around as a cache has its data copied."""
    if isinstance(module, torch.jit.ScriptModule):
        return [module]
    return [
        part
        for name, part in vars(module).items()
        if "_hooks" in name or not (container_of(part) in (SEQUENCE, MAPPING) or holds_arrays(part))
    ]


class SharingCopier:
    """Copies tensors, but gives the same copy again for one that has not changed.

    Each layer of a model may return the whole of a growing cache, which is so held once.
    """

    def __init__(self) -> None:
        self._walk = OptionWalk(Options(bitwise=True))
        self._copies: dict[int, tuple[weakref.ref[torch.Tensor], weakref.ref[torch.Tensor]]] = {}

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) is not torch.Tensor or not is_dense(tensor) or tensor.is_quantized:
            return _detached_copy(tensor)
        original, copied = (
            (each() for each in self._copies[id(tensor)]) if id(tensor) in self._copies else (None, None)
        )
        # The bits are compared, since a tensor's version does not count a write through `.data`.
        if original is not tensor or copied is None or not self._are_the_same(tensor, copied):
            copied = _detached_copy(tensor)
            self._copies[id(tensor)] = weakref.ref(tensor), weakref.ref(copied)
        return copied

    def _are_the_same(self, tensor: torch.Tensor, copied: torch.Tensor) -> bool:
        return all(judge(leaf, Wanted.VERDICT).is_close for leaf in self._walk.leaves(tensor, copied))


def tensors_in(value: object) -> list[torch.Tensor]:
    return [item for item in everything_in(value, in_objects=True) if isinstance(item, torch.Tensor)]


def inputs_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> Inputs:
    """A copy with the same strides and shared memory, since a port's bug may lie in just those."""
    return _InputCopier(model, other, inputs).copy_of(inputs)


class _InputCopier:
    def __init__(self, model: nn.Module, other: nn.Module, inputs: Inputs) -> None:
        self._device, self._others_device = _device_of(model), _device_of(other)
        self._cast = cast_for(model, other, inputs)
        self._sharers = Counter(map(_memory_of, tensors_in(inputs)))
        # These are watched by hooks and have their buffers put back, so they stay themselves.
        self._submodules = [*model.modules(), *other.modules()]
        self._storages: dict[int, Any] = {}
        self._copies: dict[int, torch.Tensor] = {}

    def copy_of(self, value: T) -> T:
        return snapshot(value, self._with_attributes, self._submodules)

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
        new = tensor.detach().clone() if alone else copy.deepcopy(tensor.detach(), self._storages)
        device = self._device if tensor.device == self._others_device else None
        source, target = self._cast or (None, None)
        dtype = target if tensor.dtype == source else None
        return new.to(device, dtype).requires_grad_(tensor.requires_grad)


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
