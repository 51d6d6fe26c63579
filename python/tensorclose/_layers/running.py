"""Runs a model so that neither it nor the next run can tell: on copies, and with all state put back."""

from __future__ import annotations

import copy
import itertools
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from tensorclose._arrays.storage import check_storage
from tensorclose._contents import everything_in

__tracebackhide__ = True

T = TypeVar("T")
# A submodule's label, and which of its calls this is, from 1.
Call = tuple[str, int]
Inputs = tuple[tuple[Any, ...], dict[str, Any]]


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def snapshot(value: T, copied: Callable[[torch.Tensor], torch.Tensor] = _detached_copy) -> T:
    """A deep copy, in which a tensor that stood in two places still does. Modules are not copied."""
    copies: dict[int, object] = {}
    for item in everything_in(value, in_objects=True):
        if isinstance(item, nn.Module):
            copies[id(item)] = item
        elif isinstance(item, torch.Tensor):
            check_storage(item)
            copies[id(item)] = copied(item)
    try:
        return copy.deepcopy(value, copies)
    except Exception as error:
        raise TypeError(f"compare_modules must copy inputs and outputs, and cannot: {error}") from error


def inputs_for(model: nn.Module, other: nn.Module, inputs: Inputs) -> Inputs:
    """A copy, in which what has the other model's device or dtype has this one's."""
    (device, dtype), (others_device, others_dtype) = _home(model), _home(other)

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        copied = tensor.detach().to(
            device if tensor.device == others_device else None,
            dtype if tensor.dtype == others_dtype else None,
            copy=True,
        )
        return copied.requires_grad_(tensor.requires_grad)

    return snapshot(inputs, moved)


def _home(model: nn.Module) -> tuple[torch.device | None, torch.dtype | None]:
    """Going by its first weights. No input is meant to be float8."""
    tensors = [*model.parameters(), *model.buffers()]
    floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point() and tensor.itemsize > 1)
    return tensors[0].device if tensors else None, next(floats, None)


def run(
    model: nn.Module,
    inputs: Inputs,
    labels: dict[nn.Module, str],
    on_output: Callable[[Call, object], None],
) -> object:
    calls: Counter[str] = Counter()

    def hook(module: nn.Module, _: object, output: object) -> None:
        calls[labels[module]] += 1
        on_output((labels[module], calls[labels[module]]), output)

    # A compiled model must call the hook, not trace it. Asking for that loads the compiler.
    disable: Any = torch.compiler.disable
    untraced = disable(hook) if "torch._dynamo" in sys.modules else hook
    with torch.no_grad(), ExitStack() as undo:
        tensors = itertools.chain(model.parameters(), model.buffers(), everything_in(inputs))
        _keep_random_state(undo, {tensor.device for tensor in tensors if isinstance(tensor, torch.Tensor)})
        _keep_running_statistics(undo, model)
        for module in labels:
            undo.enter_context(module.register_forward_hook(untraced))
        # The output may be a buffer that is about to be put back.
        return snapshot(model(*inputs[0], **inputs[1]))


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
        for name, buffer in module.named_buffers(recurse=False) if module.training else ():
            if not nn.parameter.is_lazy(buffer):
                undo.callback(_put_back, module, name, buffer, buffer.clone())


def _put_back(module: nn.Module, name: str, buffer: torch.Tensor, values: torch.Tensor) -> None:
    setattr(module, name, buffer)
    # A buffer that cannot be written to, such as an expanded one, has not changed.
    with suppress(RuntimeError):
        buffer.data.copy_(values)
