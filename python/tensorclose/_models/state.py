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
        undo.callback(_set_states, states := _states_of(devices))
        _keep_running_statistics(undo, modules)
        yield lambda: not all(map(torch.equal, states.values(), _states_of(devices).values()))


def _states_of(devices: Iterable[torch.device]) -> dict[torch.device | None, torch.Tensor]:
    """The states of torch's random generators. That of the CPU stands under None."""
    accelerators = [device for device in devices if device.type not in ("cpu", "meta")]
    states: dict[torch.device | None, torch.Tensor] = {
        device: torch.get_device_module(device).get_rng_state(device) for device in accelerators
    }
    return {None: torch.get_rng_state(), **states}


def _set_states(states: dict[torch.device | None, torch.Tensor]) -> None:
    for device, state in states.items():
        if device is None:
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)


def _keep_running_statistics(undo: ExitStack, modules: Iterable[nn.Module]) -> None:
    for module in modules:
        # No public method gives the buffers that are None, which a forward pass may fill.
        for name, buffer in module._buffers.items() if module.training else ():
            undo.callback(setattr, module, name, buffer)
            if buffer is not None and not nn.parameter.is_lazy(buffer):
                undo.callback(_put_back, buffer, buffer.clone())


def _put_back(buffer: torch.Tensor, values: torch.Tensor) -> None:
    if buffer.shape != values.shape:
        buffer.data = values
    # A buffer that cannot be written to, such as an expanded one, has not changed.
    with suppress(RuntimeError):
        buffer.data.copy_(values)
