"""Which submodules of two models belong together."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import torch
from torch import nn

from tensorclose._base.named import Named, leaves_by_name


def label_submodules(
    actual: nn.Module, expected: nn.Module, renamed: Callable[[str], str] = str
) -> list[dict[nn.Module, str]]:
    """For each model, a label for each submodule that can be watched. Those that belong together share it.

    A module that one side uses under several names cannot tell under which it was called. So all of
    those names take the first as their label, on both sides, and the calls are matched in order.
    `renamed` applies to the names in actual.
    """
    sides = [_by_name(actual, renamed), _by_name(expected, str)]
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


def _by_name(model: nn.Module, renamed: Callable[[str], str]) -> dict[str, nn.Module]:
    # A scripted module takes no hook.
    watched = (
        Named((name,), module)
        for name, module in model.named_modules(remove_duplicate=False)
        if name and not isinstance(module, torch.jit.ScriptModule)
    )
    return {
        name: cast(nn.Module, leaf.value) for name, leaf in leaves_by_name("actual", watched, renamed).items()
    }
