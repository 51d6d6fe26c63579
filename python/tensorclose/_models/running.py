"""Runs a model, and shows the output of each submodule to whoever records or compares it."""

from __future__ import annotations

import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from tensorclose._models.copies import snapshot
from tensorclose._models.inputs import Inputs
from tensorclose._models.state import state_kept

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
    with torch.no_grad(), state_kept(model, inputs), ExitStack() as undo:
        for module in labels:
            undo.enter_context(module.register_forward_hook(untraced))
        # The output may be a buffer that is about to be put back.
        return snapshot(model(*inputs[0], **inputs[1]))


def _is_in_another_call(submodules: Collection[nn.Module]) -> bool:
    """Whether this thread runs a model for itself. One that helps our call starts at a submodule."""
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    *_, outermost = (each for each in selves if isinstance(each, nn.Module))
    return outermost not in submodules
