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
from tensorclose._models.layers.overwriting import is_writable, overwrite
from tensorclose._models.layers.replacing import copy_in_same_layout, is_replaceable, with_item_at
from tensorclose._models.layers.running import Visit, Watcher
from tensorclose._models.precise import plausible_error
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding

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
        state_memory = set(map(memory_of, (*model.module.parameters(), *model.module.buffers())))

        def watch(visit: Visit) -> Iterator[None]:
            exchange = _Exchange(visit, state_memory)
            yield
            offered = compare(visit)
            if visit.call != ROOT:
                handed_on = [each for each in offered if exchange.hand_on(each, keeps_shared=True)]
                self.handovers[visit.call] = handed_on if self._remembers else []

        return watch

    def following(self, visit: Visit) -> Iterator[None]:
        """The watcher that hands on at the very same places, so that a baseline's errors are comparable."""
        exchange = _Exchange(visit, state_memory=set())
        yield
        for handover in self.handovers.get(visit.call, ()):
            exchange.hand_on(handover, keeps_shared=False)


class _Exchange:
    """Replaces the tensors in the output of one call. It is made before the call, to see the arguments."""

    def __init__(self, visit: Visit, state_memory: set[int]) -> None:
        """`state_memory` has the addresses of the model's parameters and buffers."""
        self._visit, self._state_memory = visit, state_memory
        tensors = list(filter(is_replaceable, tensors_in(visit.inputs)))
        self._argument_memory = set(map(memory_of, tensors))
        self._versions = [(tensor, tensor._version) for tensor in tensors if not tensor.is_inference()]
        # One tensor may stand at several places of the output, and so must its stand-in.
        self._stand_ins: dict[torch.Tensor, torch.Tensor] = {}

    def hand_on(self, handover: Handover, keeps_shared: bool) -> bool:
        """Give an output the twin's values, and say whether that was done.

        They are written into the output, so that whoever holds its memory sees what it would without
        isolation: a bug may lie in that. Memory that the call did not write gets a stand-in instead. With
        `keeps_shared` it is left alone while it differs only by rounding, since a stand-in cuts those ties.
        """
        visit = self._visit
        try:
            own = item_at(visit.output, handover.path)
        except LookupError:
            return False
        if not is_replaceable(own) or (values := _values_for(own, handover)) is None:
            return False
        if self._can_be_written(own):
            overwrite(own, values, visit.undo)
            return True
        if keeps_shared and _differ_by_rounding(own, values):
            return False
        if own not in self._stand_ins:
            self._stand_ins[own] = stand_in = copy_in_same_layout(own)
            stand_in.data.copy_(values)
        visit.output = with_item_at(visit.output, handover.path, self._stand_ins[own], visit.undo)
        return True

    def _can_be_written(self, output: torch.Tensor) -> bool:
        memory = memory_of(output)
        if not is_writable(output):
            return False
        # A parent may go on with an argument that the call has changed, and not with what the call returns.
        if any(
            tensor._version != version and memory_of(tensor) == memory for tensor, version in self._versions
        ):
            return True
        return memory not in self._state_memory and memory not in self._argument_memory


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
    return are_close(own, values, Options(max_rel_l2=_rounding_in(own), equal_nan=True))


def _rounding_in(tensor: torch.Tensor) -> float:
    return (_ROUNDING_IN_HALVES if tensor.itemsize <= 2 else _ROUNDING) * dtype_of(tensor).epsilon


def is_close_beyond_rounding(output: object, finding: Finding | None, options: Options) -> bool:
    """Whether an output has passed with a large error, as `atol` allows in small values, or `max_kl`.

    A later layer may scale that error up, so it must travel.
    """
    if not (finding and finding.is_close and finding.metrics and isinstance(output, torch.Tensor)):
        return False
    dtype = dtype_of(output)
    if options.leave_defaults_to(finding.path, dtype):
        return finding.metrics.rel_l2 > _rounding_in(output)
    criteria = options.criteria(finding.path, (dtype, dtype))
    # The caller's own tolerance may be meant for more than rounding, such as for quantization.
    intended = max(plausible_error(dtype), criteria.tolerance.rtol, criteria.max_rel_l2 or 0)
    return finding.metrics.rel_l2 > intended
