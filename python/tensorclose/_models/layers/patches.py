"""What is switched off in torch during a run: the compiler, replicas, and activation checkpoints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.utils.checkpoint import CheckpointFunction, checkpoint

from tensorclose._base.libraries import loaded_types
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.replacing import with_tensors_replaced
from tensorclose._models.layers.wrappers import PARALLEL

__tracebackhide__ = True

_CHECKPOINT_GENERATOR = "_checkpoint_without_reentrant_generator"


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
def without_checkpoints() -> Iterator[None]:
    """A context in which an activation checkpoint is a plain call.

    Its second run, in the backward pass, would be neither watched nor isolated.
    """

    def keeping_activations(*_: Any, **__: Any) -> Iterator[None]:
        yield

    # torch has no switch for this. The name of its private generator has an ending in some versions.
    names = [name for name in vars(torch.utils.checkpoint) if name.startswith(_CHECKPOINT_GENERATOR)]
    with ExitStack() as undo, without_reentrant_checkpoints():
        for name in names:
            undo.enter_context(patch.object(torch.utils.checkpoint, name, keeping_activations))
        yield


def without_reentrant_checkpoints() -> AbstractContextManager[Any]:
    """A context in which checkpoints are never reentrant, since `torch.autograd.grad` refuses those."""

    def other_kind(function: Any, preserve_rng_state: bool, *args: Any) -> object:
        # As in a reentrant one, nothing inside gets a gradient unless an argument requires one.
        has_gradient = any(isinstance(each, torch.Tensor) and each.requires_grad for each in args)
        with torch.set_grad_enabled(torch.is_grad_enabled() and has_gradient):
            return checkpoint(function, *args, use_reentrant=False, preserve_rng_state=preserve_rng_state)

    return patch.object(CheckpointFunction, "apply", other_kind)
