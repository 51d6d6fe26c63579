"""Runs a model, and shows each call of a submodule to those who watch."""

from __future__ import annotations

import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from tensorclose._models.inputs import Inputs
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.patches import without_replicas
from tensorclose._models.state import state_kept

__tracebackhide__ = True


@dataclass
class Visit:
    """One call of a submodule, or of the model itself. A watcher may replace its inputs and its output."""

    call: Call
    inputs: Inputs
    # For what must be put back after the run.
    undo: ExitStack
    output: Any = None


# A generator that yields once. What comes before that runs before the call, and the rest after it.
Watcher = Callable[[Visit], Iterator[None]]


def run(model: Model, inputs: Inputs, watchers: Sequence[Watcher], with_graph: bool = False) -> None:
    """Call the model. The first of the watchers sees each call's inputs first, and its output last."""
    with (
        torch.set_grad_enabled(with_graph),
        state_kept(model.module, inputs),
        without_replicas(model.module),
        ExitStack() as undo,
    ):
        hooks = _Hooks(model.labels, watchers, undo)
        root = _Watch(Visit(ROOT, inputs, undo), watchers)
        # The hooks are gone before any backward pass, in which a checkpoint would call the submodules again.
        with hooks.registered():
            output = model.module(*root.visit.inputs[0], **root.visit.inputs[1])
        root.finish(output)


class _Watch:
    """The watchers of one call that has begun."""

    def __init__(self, visit: Visit, watchers: Sequence[Watcher]) -> None:
        self.visit, self._steps = visit, [watcher(visit) for watcher in watchers]
        for step in self._steps:
            next(step)

    def finish(self, output: object) -> object:
        self.visit.output = output
        for step in reversed(self._steps):
            next(step, None)
        return self.visit.output


class _Hooks:
    def __init__(self, labels: dict[nn.Module, str], watchers: Sequence[Watcher], undo: ExitStack) -> None:
        self._labels, self._watchers, self._undo = labels, watchers, undo
        self._finished: Counter[str] = Counter()
        self._own_thread = threading.get_ident()
        # The calls that have begun, by thread and module.
        self._open: dict[tuple[int, nn.Module], list[_Watch]] = defaultdict(list)

    def registered(self) -> ExitStack:
        # A compiled function must call the hooks, not trace them. Asking for that loads the compiler.
        disable: Any = torch.compiler.disable if "torch._dynamo" in sys.modules else lambda hook: hook
        before, after = disable(self._before), disable(self._after)
        with ExitStack() as handles:
            handles.callback(self._open.clear)
            for module in self._labels:
                handles.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                handles.enter_context(module.register_forward_hook(after))
            return handles.pop_all()

    def _before(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs | None:
        thread = threading.get_ident()
        # A copy of a submodule that is made during the run has its hooks too.
        if module not in self._labels or (thread != self._own_thread and _is_in_another_call(self._labels)):
            return None
        watch = _Watch(Visit(self._next_call(module), (args, kwargs), self._undo), self._watchers)
        self._open[thread, module].append(watch)
        return watch.visit.inputs

    def _after(self, module: nn.Module, _: object, output: object) -> object:
        if not (watches := self._open.get((threading.get_ident(), module))):
            return None
        # Calls are numbered as they finish, so that one that raises does not count.
        watch = watches.pop()
        watch.visit.call = self._next_call(module)
        self._finished[watch.visit.call.label] += 1
        return watch.finish(output)

    def _next_call(self, module: nn.Module) -> Call:
        label = self._labels[module]
        return Call(label, self._finished[label] + 1)


def _is_in_another_call(submodules: Collection[nn.Module]) -> bool:
    """Whether this thread runs a model for itself. One that helps our call starts at a submodule."""
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    *_, outermost = (each for each in selves if isinstance(each, nn.Module))
    return outermost not in submodules
