"""What a run may change, and is put back afterwards: the random state, and the buffers of a model."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import torch
from torch import nn

from tensorclose._models.copies import tensors_in
from tensorclose._models.inputs import Inputs

# Runs share the settings and the random state of the process, and perhaps a model with its hooks and buffers.
ONE_AT_A_TIME = threading.RLock()


@contextmanager
def state_kept(function: object, inputs: Inputs) -> Iterator[None]:
    """A context for one call of a module or a function, which neither it nor the next run can tell from."""
    modules = list(function.modules()) if isinstance(function, nn.Module) else []
    tensors = [*function.parameters(), *function.buffers()] if isinstance(function, nn.Module) else []
    with ExitStack() as undo:
        _keep_random_state(undo, {tensor.device for tensor in (*tensors, *tensors_in(inputs))})
        _keep_running_statistics(undo, modules)
        yield


def _keep_random_state(undo: ExitStack, devices: Iterable[torch.device]) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    for device in devices:
        if device.type not in ("cpu", "meta"):
            backend = torch.get_device_module(device)
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)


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
