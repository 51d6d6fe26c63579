"""Keeps errors from travelling: once an output is compared, the model goes on with its twin's.

Replacing each submodule's input instead would pass wrong models. A bug in a parent's own code lies between
two submodules, and the second one's new input would erase it. Here nothing is replaced that was not compared
just before, so such a bug shows at the next output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import torch

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.kinds import Array, dtype_of, has_values, is_plain
from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.contents import item_at
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.paths import KeyPath
from tensorclose._models.copies import are_close, memory_of, tensors_in
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.replacing import copy_in_same_layout, is_replaceable, with_item_at
from tensorclose._models.layers.running import Visit, Watcher
from tensorclose._options.options import Options

__tracebackhide__ = True

# The relative L2 error that a parent's own few operations add, in epsilons of half and of wider floats.
_ROUNDING_IN_HALVES, _ROUNDING = 2, 64


class Handover(NamedTuple):
    """An array of the twin's, and the place in an output that it takes."""

    path: KeyPath
    array: object
    # What the mask hides was not compared, and so keeps its own values.
    mask: Array | None


class Isolation:
    def __init__(self, remembers: bool) -> None:
        """With `remembers`, later runs can follow the first one. That holds the twin's outputs in memory."""
        self._remembers = remembers
        self.handovers: dict[Call, list[Handover]] = {}

    def leading(self, model: Model, compare: Callable[[Visit], list[Handover]]) -> Watcher:
        """The watcher that compares each output, and then hands on what `compare` offers."""
        lasting = set(map(memory_of, (*model.module.parameters(), *model.module.buffers())))

        def watch(visit: Visit) -> Iterator[None]:
            arguments = _Arguments(visit)
            yield
            handovers = [
                handover
                for handover in compare(visit)
                if visit.call != ROOT and _hand_on(visit, handover, arguments, lasting)
            ]
            if self._remembers:
                self.handovers[visit.call] = handovers

        return watch

    def following(self, visit: Visit) -> Iterator[None]:
        """The watcher that hands on at the very same places, so that a baseline's errors are comparable."""
        arguments = _Arguments(visit)
        yield
        for handover in self.handovers.get(visit.call, ()):
            _hand_on(visit, handover, arguments, None)


class _Arguments:
    """The tensors that a call was given, as they were before it."""

    def __init__(self, visit: Visit) -> None:
        tensors = list(filter(is_replaceable, tensors_in(visit.inputs)))
        self.memory = set(map(memory_of, tensors))
        self._versions = [(tensor, tensor._version) for tensor in tensors if not tensor.is_inference()]
        # The stand-in of each tensor that is replaced, since one may stand at several places of the output.
        self.stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def were_written_at(self, output: torch.Tensor) -> bool:
        """Whether the call has made this output by changing one of them in place."""
        return any(
            tensor._version != version and memory_of(tensor) == memory_of(output) != 0
            for tensor, version in self._versions
        )


def _hand_on(visit: Visit, handover: Handover, arguments: _Arguments, lasting: set[int] | None) -> bool:
    """Give an output the twin's values, and say whether that was done.

    With `lasting`, the memory of the model's own state, an output that others may hold too is left alone
    while it differs only by rounding: a copy would not see what they write later.
    """
    try:
        own = item_at(visit.output, handover.path)
    except LookupError:
        return False
    if not is_replaceable(own) or (values := _values_for(own, handover)) is None:
        return False
    is_expanded = 0 in own.stride() and not own.is_contiguous()
    if arguments.were_written_at(own) and not is_expanded:
        # The parent may go on with the argument, and not with what the call returns.
        own.data.copy_(values)
        return True
    if lasting is not None:
        is_shared = is_expanded or memory_of(own) in lasting or memory_of(own) in arguments.memory
        if is_shared and _differ_by_rounding(own, values):
            return False
    if id(own) not in arguments.stand_ins:
        arguments.stand_ins[id(own)] = own, copy_in_same_layout(own)
        arguments.stand_ins[id(own)][1].data.copy_(values)
    visit.output = with_item_at(visit.output, handover.path, arguments.stand_ins[id(own)][1], visit.undo)
    return True


def _values_for(own: torch.Tensor, handover: Handover) -> torch.Tensor | None:
    """The twin's values in an output's dtype and on its device; None if they cannot take its place."""
    with suppress(ErrorMeta, UnsupportedInputs):
        array = as_array(handover.array)
        kinds = [(dtype.is_integer, dtype.is_complex) for dtype in (dtype_of(array), dtype_of(own))]
        if is_plain(array) and has_values(array) and tuple(array.shape) == own.shape and kinds[0] == kinds[1]:
            values = for_torch(array).detach().to(own.device, own.dtype)
            if handover.mask is None:
                return values
            return torch.where(for_torch(handover.mask).to(own.device), values, own.detach())
    return None


def _differ_by_rounding(own: torch.Tensor, values: torch.Tensor) -> bool:
    steps = _ROUNDING_IN_HALVES if own.itemsize <= 2 else _ROUNDING
    return are_close(own, values, Options(max_rel_l2=steps * dtype_of(own).epsilon, equal_nan=True))
