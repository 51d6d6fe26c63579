"""Sees through the modules that only wrap another: those of `torch.compile`, DDP and checkpointing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from tensorclose._base.containers import MAX_DEPTH
from tensorclose._base.libraries import loaded_types

__tracebackhide__ = True


class _Wrapper(NamedTuple):
    home: str
    class_name: str
    # The name of the module inside.
    attribute: str

    def recognises(self, module: nn.Module) -> bool:
        return isinstance(module, loaded_types(self.home, self.class_name))


_COMPILED = _Wrapper("torch._dynamo.eval_frame", "OptimizedModule", "_orig_mod")
PARALLEL = (
    _Wrapper("torch.nn", "DataParallel", "module"),
    _Wrapper("torch.nn.parallel", "DistributedDataParallel", "module"),
)
_CHECKPOINTED = _Wrapper(
    "torch.distributed.algorithms._checkpoint.checkpoint_wrapper",
    "ActivationWrapper",
    "_checkpoint_wrapped_module",
)
_WRAPPERS = (_COMPILED, *PARALLEL, _CHECKPOINTED)


class Submodule(NamedTuple):
    """A module under one of its names. The model itself has the empty name."""

    # As if there were no wrappers, and as `named_modules` gives it.
    name: str
    wrapped_name: str
    module: nn.Module
    # The module or its wrapper, if a hook there stays outside all compiled code.
    outside: nn.Module | None
    is_compiled: bool


def submodules_of(model: nn.Module) -> Iterator[Submodule]:
    """The model and all that it holds, in the order of `named_modules`."""
    pending: list[tuple[tuple[str, ...], tuple[str, ...], nn.Module, bool]] = [((), (), model, False)]
    while pending:
        path, wrapped_path, module, is_compiled = pending.pop()
        outside = None if is_compiled or _is_compiled_in_place(module) else module
        while wrapper := next((each for each in _WRAPPERS if each.recognises(module)), None):
            is_compiled |= wrapper is _COMPILED or _is_compiled_in_place(module)
            wrapped_path, module = (*wrapped_path, wrapper.attribute), getattr(module, wrapper.attribute)
        is_compiled |= _is_compiled_in_place(module) or _has_compiled_forward(module)
        yield Submodule(".".join(path), ".".join(wrapped_path), module, outside, is_compiled)
        # `named_children` would leave out the second name of a module.
        pending += [
            ((*path, name), (*wrapped_path, name), child, is_compiled)
            for name, child in reversed(module._modules.items())
            if child is not None
        ]
        if len(path) > MAX_DEPTH:
            raise ValueError(f"A module holds itself, or they are nested deeper than {MAX_DEPTH}.")


def _is_compiled_in_place(module: nn.Module) -> bool:
    """Whether `module.compile()` was called, which compiles the module's hooks as well."""
    return vars(module).get("_compiled_call_impl") is not None


def _has_compiled_forward(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return False
    marks = getattr(module.forward, "__dict__", {})
    return "_torchdynamo_orig_callable" in marks and not marks.get("_torchdynamo_disable")
