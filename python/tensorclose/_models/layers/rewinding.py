"""Takes back what a run has done to a model, so that one that keeps a cache can run twice."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin

from tensorclose._base.containers import OBJECT
from tensorclose._base.contents import everything_in
from tensorclose._models.state import keep_buffers, keep_values

# What every module has: its parameters, buffers, children and hooks.
_BOOKKEEPING = frozenset(vars(nn.Module()))


@contextmanager
def rewound(model: nn.Module) -> Iterator[None]:
    """A context after which each submodule has the buffers and the attributes that it had before."""
    # A lazy module is meant to change in its first run.
    modules = [each for each in model.modules() if not isinstance(each, LazyModuleMixin)]
    with ExitStack() as undo:
        keep_buffers(undo, modules)
        attributes = [
            value for each in modules for name, value in vars(each).items() if name not in _BOOKKEEPING
        ]
        # Objects are opened one level deep, since beyond that may lie the whole program.
        objects = [each for each in everything_in(attributes) if OBJECT.recognises(each)]
        namespaces = [getattr(each, "__dict__", None) for each in objects if not isinstance(each, nn.Module)]
        for held in everything_in([attributes, namespaces]):
            if isinstance(held, torch.Tensor) and not isinstance(held, nn.Parameter):
                keep_values(undo, held)
            elif type(held) in (list, deque, dict):
                _keep_items(undo, held)
        for module in modules:
            _keep_items(undo, vars(module))
        yield


def _keep_items(undo: ExitStack, container: Any) -> None:
    undo.callback(_refill, container, container.copy())


def _refill(container: Any, items: Any) -> None:
    if isinstance(container, dict):
        for key in container.keys() - items.keys():
            del container[key]
        container.update(items)
    else:
        container.clear()
        container.extend(items)
