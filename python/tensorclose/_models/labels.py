"""Which submodules of two models belong together."""

from __future__ import annotations

import torch
from torch import nn


def label_submodules(actual: nn.Module, expected: nn.Module) -> list[dict[nn.Module, str]]:
    """For each model, a label for each submodule that can be watched. Those that belong together share it.

    A module that one side uses under several names cannot tell under which it was called. So all of
    those names take the first as their label, on both sides, and the calls are matched in order.
    """
    sides = [_by_name(model) for model in (actual, expected)]
    parents = {name: name for side in reversed(sides) for name in side}
    order = {name: place for place, name in enumerate(parents)}

    def label(name: str) -> str:
        while parents[name] != name:
            name = parents[name]
        return name

    for side in sides:
        first_names: dict[nn.Module, str] = {}
        for name, module in side.items():
            if name in sides[0] and name in sides[1]:
                labels = label(name), label(first_names.setdefault(module, name))
                earlier, later = sorted(labels, key=order.__getitem__)
                parents[later] = earlier
    labelled = []
    for side, other in (sides, sides[::-1]):
        # A name that the other side has too overwrites one that it lacks.
        names = sorted(side, key=other.__contains__)
        labelled.append({side[name]: label(name) for name in names})
    return labelled


def _by_name(model: nn.Module) -> dict[str, nn.Module]:
    # A scripted module takes no hook.
    return {
        name: module
        for name, module in model.named_modules(remove_duplicate=False)
        if name and not isinstance(module, torch.jit.ScriptModule)
    }
