"""The options of `compare_modules`, whose paths start with the name of a call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, Self, cast

from tensorclose._base.paths import KeyPath
from tensorclose._models.layers.calls import Call
from tensorclose._models.walk import ResultOptions
from tensorclose._options.baselines import Leniency
from tensorclose._options.globs import Globs

# After many layers, a few large rounding errors make up most of a slice's error and of the bias, which so
# vary widely between two right runs. In a gradient the maximum does too. docs/modules.md has a trial.
ACCUMULATED_ROUNDING = Leniency(may_cancel=True, slices=2, bias=2)
ACCUMULATED_ROUNDING_IN_GRADIENTS = Leniency(may_cancel=True, slices=3, maximum=3, bias=3)


class Baseline(Protocol):
    def at(self, path: KeyPath) -> object:
        """The baseline's value for a leaf, or a `LookupError`."""


class LayerOptions(ResultOptions):
    leniency = ACCUMULATED_ROUNDING
    # For each label, the submodule's names as `named_modules` gives them, if a wrapper adds to those.
    wrapped_names: Mapping[str, list[str]] = {}

    def replaced(self, **changes: Any) -> Self:
        options = super().replaced(**changes)
        options.wrapped_names, options.leniency = self.wrapped_names, self.leniency
        return options

    def for_isolated_errors(self) -> Self:
        options = self.replaced()
        options.leniency = Leniency()
        return options

    def baseline_at(self, path: KeyPath) -> object:
        return cast(Baseline, self.baseline).at(path)

    def matching(self, globs: Globs, path: KeyPath) -> list[str]:
        found = super().matching(globs, path)
        if not (path and self.wrapped_names):
            return found
        call = Call.named(path[0])
        for name in self.wrapped_names.get(call.label, ()):
            found += super().matching(globs, (call._replace(label=name).name, *path[1:]))
        return sorted(found, key=globs.patterns.index)

    def ignores_call(self, call: Call) -> bool:
        return self.ignores((call.label,)) or self.ignores((call.name,))
