"""Catches the gradients that each submodule is given, and those that it sends back.

Each tensor that enters or leaves a call is replaced by a copy. The gradient at that copy is then the share
of this call alone, even where a residual connection goes round it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import torch
from torch.autograd.graph import GradientEdge, get_gradient_edge

from tensorclose._arrays.kinds import Array
from tensorclose._backends.torch_ops import for_torch
from tensorclose._base.libraries import is_ordinary_tensor
from tensorclose._base.paths import KeyPath
from tensorclose._models.copies import SharingCopier
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.overwriting import is_writable
from tensorclose._models.layers.recordings import renamed_path
from tensorclose._models.layers.replacing import (
    copy_in_same_layout,
    is_replaceable,
    with_item_at,
    with_tensors_replaced,
)
from tensorclose._models.layers.running import Visit
from tensorclose._models.upstream import Tensors, arrays_by_path, is_float, sent_back

__tracebackhide__ = True

_SAMPLED = 256


class Place(Enum):
    INPUT = auto()
    PARAMETER = auto()
    OUTPUT = auto()


@dataclass(eq=False)
class Tap:
    """A tensor whose gradient is caught."""

    call: Call
    place: Place
    # The argument's position or name, the parameter's name, or the path in the output.
    key: KeyPath
    shape: torch.Size
    # Some of its values, by which to tell whether another side's is the same tensor.
    sample: torch.Tensor
    gradient: torch.Tensor | None = None
    # The gradient that is sent on in place of its own.
    handed_on: torch.Tensor | None = None
    # Called once it has its gradient, which the call may let go of.
    when_caught: Callable[[], None] | None = None


class _Argument(NamedTuple):
    original: torch.Tensor
    copy: torch.Tensor
    # Of the copy, before the call. It counts writes in place.
    version: int


class TappedRun:
    """The taps of one model. `watch` sets them during the forward pass, and `backward` fills them."""

    def __init__(
        self,
        model: Model,
        options: LayerOptions,
        mask_for: Callable[[object], Array | None],
        taps_calls: bool,
    ) -> None:
        self._model, self._options, self._mask_for = model, options, mask_for
        self._taps_calls = taps_calls
        self._copier = SharingCopier()
        # In the order of the forward pass.
        self.taps: list[Tap] = []
        self._edges: list[tuple[Tap | None, GradientEdge]] = []
        # For each label, the number of taps there were when its first call began.
        self._starts: dict[str, int] = {}

    def watch(self, visit: Visit) -> Iterator[None]:
        is_tapped = torch.is_grad_enabled() and (
            visit.call == ROOT or (self._taps_calls and not self._options.ignores_call(visit.call))
        )
        first = len(self.taps)
        arguments = self._tap_inputs(visit) if is_tapped else []
        own_taps = self.taps[first:]
        self._starts.setdefault(visit.call.label, len(self.taps))
        yield
        for tap in own_taps:
            tap.call = visit.call
        if visit.call == ROOT:
            self._tap_parameters()
        elif is_tapped:
            written = {id(each.copy): each for each in arguments if each.copy._version != each.version}
            self._tap_output(visit, written)

    def _tap_inputs(self, visit: Visit) -> list[_Argument]:
        """Replace the arguments by copies. A tensor that is passed twice gets one."""
        arguments: dict[int, _Argument] = {}

        def tapped(key: KeyPath, tensor: torch.Tensor) -> torch.Tensor:
            if not _can_be_tapped(tensor):
                return tensor
            if id(tensor) not in arguments:
                copy = self._tapped(visit.call, Place.INPUT, key, tensor)
                arguments[id(tensor)] = _Argument(tensor, copy, copy._version)
            return arguments[id(tensor)].copy

        if visit.call == ROOT:
            given = [array for _, array in arrays_by_path(visit.inputs) if _can_be_tapped(array)]
            self._edges += [(None, get_gradient_edge(tensor)) for tensor in given if is_float(tensor)]
        visit.inputs = with_tensors_replaced(visit.inputs, tapped)
        return list(arguments.values())

    def _tap_output(self, visit: Visit, written: dict[int, _Argument]) -> None:
        """Replace the output. `written` has the arguments that were changed, by the id of their copies."""
        stand_ins: dict[int, torch.Tensor] = {}
        for key, tensor in list(arrays_by_path(visit.output)):
            if not (is_float(tensor) and _can_be_tapped(tensor)):
                continue
            if id(tensor) not in stand_ins:
                stand_in = self._tapped(visit.call, Place.OUTPUT, key, tensor)
                # The parent may go on with its own argument, or with what the call returns.
                argument = written.pop(id(tensor), None)
                stand_ins[id(tensor)] = argument.original.copy_(stand_in) if argument else stand_in
            visit.output = with_item_at(visit.output, key, stand_ins[id(tensor)], visit.undo)
        for original, copy, _ in written.values():
            original.copy_(copy)

    def _tapped(self, call: Call, place: Place, key: KeyPath, tensor: torch.Tensor) -> torch.Tensor:
        sample = _sample_of(tensor, self._mask_for(tensor))
        self.taps.append(tap := Tap(call, place, key, tensor.shape, sample))
        copy = copy_in_same_layout(tensor)
        copy.register_hook(partial(_catch, tap, self._copier))  # type: ignore[no-untyped-call]
        return copy

    def _tap_parameters(self) -> None:
        """Give each parameter a tap at the start of its first use, where the backward pass completes it."""
        model = self._model
        starts = {"": self._starts[ROOT.label]}
        firsts: dict[int, tuple[int, Tap]] = {}
        for each in model.submodules:
            label = model.labels.get(each.module, model.labels.get(each.outside or each.module, ""))
            # A module that is never called lends its weights to a parent.
            start = starts[each.name] = self._starts.get(label, starts[each.name.rpartition(".")[0]])
            for name, weight in each.module.named_parameters(recurse=False):
                if id(weight) in firsts:
                    firsts[id(weight)] = min(start, firsts[id(weight)][0]), firsts[id(weight)][1]
                elif _can_be_tapped(weight):
                    path = (each.name, name) if each.name else (name,)
                    owner, _, name = renamed_path(model.renaming, path).rpartition(".")
                    call = Call(owner) if owner else ROOT
                    tap = Tap(call, Place.PARAMETER, (name,), weight.shape, _sample_of(weight, None))
                    firsts[id(weight)] = start, tap
                    self._edges.append((tap, get_gradient_edge(weight)))
        for start, tap in sorted(firsts.values(), key=lambda first: -first[0]):
            self.taps.insert(start, tap)

    def backward(self, upstream: Tensors, outputs: Tensors) -> None:
        edges, self._edges = self._edges, []
        found = sent_back(upstream, outputs, [edge for _, edge in edges])
        for (tap, _), gradient in zip(edges, found or (), strict=False):
            if tap:
                tap.gradient = gradient


def _sample_of(tensor: torch.Tensor, mask: Array | None) -> torch.Tensor:
    """The values at some places that depend only on the shape, with zeros for those that the mask hides."""
    generator = torch.Generator().manual_seed(0)
    places = torch.randint(tensor.numel(), (_SAMPLED,), generator=generator, device="cpu")
    values = tensor.detach().take(places.to(tensor.device)).cpu()
    if mask is None:
        return values
    return values.masked_fill(~for_torch(mask).cpu().expand(tensor.shape).take(places), 0)


def _can_be_tapped(value: object) -> bool:
    if not (is_float(value) and is_ordinary_tensor(value) and is_replaceable(value)):
        return False
    return value.requires_grad and value.numel() > 0


def _catch(tap: Tap, copier: SharingCopier, gradient: torch.Tensor | None) -> torch.Tensor | None:
    if gradient is None:
        return None
    # Copied, since some kernels write into the gradient that they are given.
    tap.gradient = copier(gradient.to_dense())
    handed_on, tap.handed_on = tap.handed_on, None
    if tap.when_caught:
        tap.when_caught()
    if handed_on is None or gradient.layout != torch.strided:
        return None
    # In place if it can be, since a residual branch may share the memory with a kernel that writes there.
    target = gradient if is_writable(gradient) else copy_in_same_layout(gradient)
    target.data.copy_(handed_on)
    return target
