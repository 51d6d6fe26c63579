"""What is switched off in torch during a run: the compiler, replicas, and reentrant checkpoints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import CheckpointFunction

from tensorclose._base.libraries import loaded_types
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.replacing import with_tensors_replaced
from tensorclose._models.layers.wrappers import PARALLEL

__tracebackhide__ = True


def uncompiled(models: Mapping[str, Model]) -> AbstractContextManager[Any]:
    """A context in which compiled models run as written. Other models need not load the compiler."""
    is_compiled = any(model.is_compiled for model in models.values())
    return torch.compiler.set_stance("force_eager") if is_compiled else nullcontext()


@contextmanager
def without_replicas(model: nn.Module) -> Iterator[None]:
    """A context in which DDP and DataParallel call their module directly.

    DDP would wait for the other ranks, and then expect a backward pass of its own. DataParallel would run
    copies of the submodules, each on a part of the batch.
    """
    classes = [cls for wrapper in PARALLEL for cls in loaded_types(wrapper.home, wrapper.class_name)]
    with ExitStack() as undo:
        for module in model.modules():
            # A subclass with its own `forward` may compute more.
            if any(getattr(module.forward, "__func__", None) is vars(cls)["forward"] for cls in classes):
                vars(module)["forward"] = partial(_call_on_own_device, module.get_submodule("module"))
                undo.callback(vars(module).pop, "forward")
        yield


def _call_on_own_device(module: nn.Module, /, *args: Any, **kwargs: Any) -> object:
    devices = {weight.device for weight in module.parameters()}
    if len(devices) == 1 and (device := devices.pop()).type != "cpu":
        args, kwargs = with_tensors_replaced((args, kwargs), lambda _, tensor: tensor.to(device))
    return module(*args, **kwargs)


@contextmanager
def without_reentrant_checkpoints() -> Iterator[None]:
    """A context in which a reentrant checkpoint is a plain call. `torch.autograd.grad` refuses those."""

    def plain_call(function: Any, _preserves_random_state: bool, *args: Any) -> object:
        # As in the checkpoint, nothing inside gets a gradient unless an argument requires one.
        has_gradient = any(isinstance(each, torch.Tensor) and each.requires_grad for each in args)
        with torch.set_grad_enabled(torch.is_grad_enabled() and has_gradient):
            return function(*args)

    checkpoint: Any = CheckpointFunction
    checkpoint.apply = plain_call
    try:
        yield
    finally:
        del checkpoint.apply
