"""What a run may change, and is put back afterwards: the random state, and the buffers of a model."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import torch
from torch import nn

from tensorclose._models.copies import tensors_in
from tensorclose._models.inputs import Inputs

# Runs share the settings and the random state of the process, and perhaps a model with its hooks and buffers.
ONE_AT_A_TIME = threading.RLock()
# The states of torch's random generators. That of the CPU stands under None.
RandomStates = dict[torch.device | None, torch.Tensor]


@contextmanager
def state_kept(function: object, inputs: Inputs) -> Iterator[Callable[[], bool]]:
    """A context that restores the random state, and a module's buffers, after one call.

    It gives a function that says whether torch has drawn random numbers in it.
    """
    modules = list(function.modules()) if isinstance(function, nn.Module) else []
    tensors = [*function.parameters(), *function.buffers()] if isinstance(function, nn.Module) else []
    devices = {tensor.device for tensor in (*tensors, *tensors_in(inputs))}
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(set_random_states, states := random_states(devices))
        keep_buffers(undo, [module for module in modules if module.training])
        yield lambda: not are_same_states(states, random_states(devices))


def random_states(devices: Iterable[torch.device]) -> RandomStates:
    accelerators = [device for device in devices if device.type not in ("cpu", "meta")]
    states: RandomStates = {
        device: torch.get_device_module(device).get_rng_state(device) for device in accelerators
    }
    return {None: torch.get_rng_state(), **states}


def are_same_states(one: RandomStates, other: RandomStates) -> bool:
    return all(map(torch.equal, one.values(), other.values()))


def set_random_states(states: RandomStates) -> None:
    for device, state in states.items():
        if device is None:
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)


def keep_buffers(undo: ExitStack, modules: Iterable[nn.Module]) -> None:
    for module in modules:
        # No public method gives the buffers that are None, which a forward pass may fill.
        for name, buffer in module._buffers.items():
            undo.callback(setattr, module, name, buffer)
            if buffer is not None:
                keep_values(undo, buffer)


def keep_values(undo: ExitStack, tensor: torch.Tensor) -> None:
    if not nn.parameter.is_lazy(tensor):
        undo.callback(_put_back, tensor, tensor.detach().clone())


def _put_back(buffer: torch.Tensor, values: torch.Tensor) -> None:
    if buffer.shape != values.shape:
        buffer.data = values
    # A buffer that cannot be written to, such as an expanded one, has not changed.
    with suppress(RuntimeError):
        buffer.data.copy_(values)
