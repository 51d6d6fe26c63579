"""Gives each model the inputs on its own device and in its own dtype."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import nn

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.kinds import dtype_of
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.libraries import is_array
from tensorclose._models.inputs import Inputs, copied_inputs, tensors_in_order
from tensorclose._models.layers.recordings import MappedOutputs

__tracebackhide__ = True

# No input is meant to be float8.
_INPUT_DTYPES = {name: getattr(torch, name) for name in ("float64", "float32", "float16", "bfloat16")}


class _Placement(NamedTuple):
    device: torch.device | None
    dtype: torch.dtype | None


class PlacedInputs:
    """The caller's arguments, of which what was made for another side is moved or cast."""

    def __init__(self, inputs: Inputs, sides: Mapping[str, nn.Module | MappedOutputs]) -> None:
        self._inputs = inputs
        self._placements = {side: _placement_of(value) for side, value in sides.items()}
        self._models = {side: value for side, value in sides.items() if isinstance(value, nn.Module)}
        self._given = _first_float(tensors_in_order(inputs))
        self.devices = {device for device, _ in self._placements.values() if device}

    def copy_for(self, side: str) -> Inputs:
        device = self._placements[side].device
        source, target = self._cast_for(side) or (None, None)

        def convert(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(
                device if tensor.device in self.devices else None, target if tensor.dtype == source else None
            )

        # Submodules are watched by hooks and have their buffers put back, so they stay themselves.
        kept = [module for model in self._models.values() for module in model.modules()]
        return copied_inputs(self._inputs, convert, kept)

    def _cast_for(self, side: str) -> tuple[torch.dtype, torch.dtype] | None:
        """From another side's dtype to this one's, if the first float among the inputs was made for that."""
        given, own = self._given, self._placements[side].dtype
        is_for_another = any(given == dtype for _, dtype in self._placements.values())
        return (given, own) if given and own and given != own and is_for_another else None

    def remarks(self) -> Iterator[str]:
        for side in self._models:
            if cast := self._cast_for(side):
                yield f"For {side}, the inputs of {cast[0]} were cast to {cast[1]}."


def _placement_of(side: nn.Module | MappedOutputs) -> _Placement:
    if isinstance(side, nn.Module):
        state = [*side.parameters(), *side.buffers()]
        return _Placement(state[0].device if state else None, _first_float(state))
    arrays = [leaf.value for leaf in side.untaken.values() if is_array(leaf.value)]
    device = arrays[0].device if arrays and isinstance(arrays[0], torch.Tensor) else torch.device("cpu")
    return _Placement(device, _first_float(arrays))


def _first_float(arrays: Iterable[object]) -> torch.dtype | None:
    for array in arrays:
        with suppress(UnsupportedInputs, KeyError):
            dtype: torch.dtype = _INPUT_DTYPES[dtype_of(as_array(array)).name]
            return dtype
    return None
