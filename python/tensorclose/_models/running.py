"""Runs a model so that neither it nor the next run can tell: all state is put back."""

from __future__ import annotations

import random
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from tensorclose._models.copies import Inputs, snapshot, tensors_in

__tracebackhide__ = True

# A submodule's label, and which of its calls this is, from 1.
Call = tuple[str, int]


def run(
    model: nn.Module,
    inputs: Inputs,
    labels: dict[nn.Module, str],
    on_output: Callable[[Call, object], None],
) -> object:
    """The model's output. `on_output` is given that of each labelled submodule, as soon as it has one."""
    calls: Counter[str] = Counter()
    own_thread = threading.get_ident()

    def hook(module: nn.Module, _: object, output: object) -> None:
        if threading.get_ident() != own_thread and _is_in_another_call(labels):
            return
        calls[labels[module]] += 1
        on_output((labels[module], calls[labels[module]]), output)

    # A compiled model must call the hook, not trace it. Asking for that loads the compiler.
    disable: Any = torch.compiler.disable
    untraced = disable(hook) if "torch._dynamo" in sys.modules else hook
    with torch.no_grad(), ExitStack() as undo:
        tensors = *model.parameters(), *model.buffers(), *tensors_in(inputs)
        _keep_random_state(undo, {tensor.device for tensor in tensors})
        _keep_running_statistics(undo, model)
        for module in labels:
            undo.enter_context(module.register_forward_hook(untraced))
        # The output may be a buffer that is about to be put back.
        return snapshot(model(*inputs[0], **inputs[1]))


def _is_in_another_call(submodules: Collection[nn.Module]) -> bool:
    """Whether this thread runs a model for itself. One that helps our call starts at a submodule."""
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    *_, outermost = (each for each in selves if isinstance(each, nn.Module))
    return outermost not in submodules


def _keep_random_state(undo: ExitStack, devices: Iterable[torch.device]) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    undo.callback(torch.set_rng_state, torch.get_rng_state())
    for device in devices:
        if device.type not in ("cpu", "meta"):
            backend = torch.get_device_module(device)
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)


def _keep_running_statistics(undo: ExitStack, model: nn.Module) -> None:
    for module in model.modules():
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
