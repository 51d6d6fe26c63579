"""Which submodules of several models belong together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple, cast

import torch
from torch import nn

from tensorclose._base.named import Named, leaves_by_name
from tensorclose._models.layers.wrappers import Submodule, submodules_of
from tensorclose._options.names import Renaming


class Model(NamedTuple):
    """A model, with a label for each submodule that can be watched. Twins share their label."""

    module: nn.Module
    submodules: list[Submodule]
    labels: dict[nn.Module, str]
    renaming: Renaming

    @property
    def is_compiled(self) -> bool:
        return any(each.is_compiled for each in self.submodules)

    @property
    def own_names(self) -> dict[str, str]:
        """The names that `rename` has changed, by label."""
        return {
            self.labels[each.module]: each.name
            for each in reversed(self.submodules)
            if each.module in self.labels and self.renaming.applied_to(each.name) != each.name
        }


def labelled(modules: Mapping[str, nn.Module], renaming: Renaming) -> dict[str, Model]:
    """The models by side. `renaming` applies to the names in actual.

    A module that one side uses under several names cannot tell under which it was called. So all of
    those names take the first as their label, on all sides, and the calls are matched in order.
    """
    models = {
        side: Model(module, list(submodules_of(module)), {}, renaming if side == "actual" else Renaming())
        for side, module in modules.items()
    }
    # Expected comes first, so that its first name for a module is the label.
    sides = {side: _by_name(models[side]) for side in sorted(models, key=lambda side: side != "expected")}
    uses = Counter(name for side in sides.values() for name in side)
    labels = _labels_by_name(list(sides.values()), uses)
    for key, side in sides.items():
        # Of a module's names, the first that another side has too gives its label, or else the first of all.
        for name in sorted(side, key=lambda name: uses[name] == 1):
            models[key].labels.setdefault(side[name], labels[name])
    return models


def _labels_by_name(sides: list[dict[str, nn.Module]], uses: Counter[str]) -> dict[str, str]:
    """For each name, the first of all that are joined to it by a shared module. This is a union-find."""
    merged_into = {name: name for name in uses}
    order = {name: place for place, name in enumerate(uses)}

    def label(name: str) -> str:
        while merged_into[name] != name:
            name = merged_into[name]
        return name

    for side in sides:
        first_names: dict[nn.Module, str] = {}
        for name, module in side.items():
            if uses[name] > 1:
                joined = label(name), label(first_names.setdefault(module, name))
                earlier, later = sorted(joined, key=order.__getitem__)
                merged_into[later] = earlier
    return {name: label(name) for name in uses}


def _by_name(model: Model) -> dict[str, nn.Module]:
    # A scripted module takes no hook.
    watched = (
        Named((each.name,), each.module)
        for each in model.submodules
        if each.name and not isinstance(each.module, torch.jit.ScriptModule)
    )
    leaves = leaves_by_name("actual", watched, model.renaming.applied_to)
    return {name: cast(nn.Module, leaf.value) for name, leaf in leaves.items()}


def outside_compiled_code(models: Mapping[str, Model]) -> dict[str, Model]:
    """The models with only those labels whose hooks change no compiled code on any side."""
    hidden = {
        model.labels.get(each.module)
        for model in models.values()
        for each in model.submodules
        if each.outside is None
    }

    def labels_outside(model: Model) -> dict[nn.Module, str]:
        return {
            each.outside: model.labels[each.module]
            for each in model.submodules
            if each.outside is not None and each.module in model.labels
            if model.labels[each.module] not in hidden
        }

    return {side: model._replace(labels=labels_outside(model)) for side, model in models.items()}


def wrapped_names_of(models: Mapping[str, Model]) -> dict[str, list[str]]:
    """For each label, the names that wrappers have added to."""
    names = defaultdict(list)
    for model in models.values():
        for each in model.submodules:
            if each.wrapped_name != each.name and each.module in model.labels:
                names[model.labels[each.module]].append(each.wrapped_name)
    return dict(names)
