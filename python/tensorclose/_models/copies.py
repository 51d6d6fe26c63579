"""Copies of inputs and outputs, which no in-place operator can then spoil."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable
from typing import TypeVar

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
_BITWISE = Options(bitwise=True, strict=False)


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
        raise TypeError(f"Each run must copy its inputs and outputs, and cannot: {error}") from error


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
        self._copies: dict[int, tuple[weakref.ref[torch.Tensor], weakref.ref[torch.Tensor]]] = {}

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) is not torch.Tensor or not is_dense(tensor) or tensor.is_quantized:
            return _detached_copy(tensor)
        original, copied = (
            (each() for each in self._copies[id(tensor)]) if id(tensor) in self._copies else (None, None)
        )
        # The bits are compared, since a tensor's version does not count a write through `.data`.
        if original is not tensor or copied is None or not have_the_same_bits(tensor, copied):
            copied = _detached_copy(tensor)
            self._copies[id(tensor)] = weakref.ref(tensor), weakref.ref(copied)
        return copied


def have_the_same_bits(one: object, other: object) -> bool:
    return are_close(one, other, _BITWISE)


def are_close(one: object, other: object, options: Options) -> bool:
    leaves = OptionWalk(options).leaves(one, other)
    return all(judge(leaf, Wanted.VERDICT).is_close for leaf in leaves)


def tensors_in(value: object) -> list[torch.Tensor]:
    return [item for item in everything_in(value, in_objects=True) if isinstance(item, torch.Tensor)]


def memory_of(tensor: torch.Tensor) -> int:
    """The address of a tensor's storage; 0 if it has no plain one."""
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter) and not tensor.is_nested
    return tensor.untyped_storage().data_ptr() if is_plain and tensor.layout == torch.strided else 0
