"""Checks the sides of `compare_modules`, and chooses how to compare them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorclose._base.libraries import loaded_types
from tensorclose._base.torch_release import require_supported_torch
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.recordings import MappedOutputs
from tensorclose._models.layers.replay import replayed
from tensorclose._models.layers.report import LayerReport
from tensorclose._options.names import Renaming

if TYPE_CHECKING:
    from torch import nn

    from tensorclose._models.inputs import Inputs

__tracebackhide__ = True

_DEFAULTS: dict[str, Any] = {"strict": False, "check_dtype": False, "check_device": False}


def compare_sides(
    actual: object, expected: object, inputs: Inputs, keywords: dict[str, Any], isolate: bool, gradients: bool
) -> LayerReport:
    baseline = keywords.pop("baseline", None)
    options = LayerOptions(**_DEFAULTS | keywords)
    # `rename` is for the names of submodules, and not for the keys in what they return.
    renaming = options.rename or Renaming()
    sides = {"actual": _as_side("actual", actual, renaming), "expected": _as_side("expected", expected)}
    if baseline is not None:
        sides["baseline"] = _as_side("baseline", baseline)
    options = options.replaced(rename=None, baseline=sides.get("baseline"))

    mappings = {side: each for side, each in sides.items() if isinstance(each, MappedOutputs)}
    if gradients and mappings:
        raise ValueError(f"gradients=True needs models to run, but {next(iter(mappings))} is a recording.")
    if "actual" in mappings and "expected" in mappings:
        if isolate:
            raise ValueError("isolate=True needs a model to run, but both sides are recordings.")
        if baseline is not None and "baseline" not in mappings:
            from tensorclose._models.layers.record import recorded

            options = options.replaced(
                baseline=_as_side("baseline", recorded(checked_model("baseline", baseline), inputs))
            )
        findings, remarks = replayed(mappings["actual"], mappings["expected"], options)
    else:
        from tensorclose._models.layers.passes import compare_runs

        findings, remarks = compare_runs(
            sides, inputs, options, renaming, isolate=isolate, gradients=gradients
        )
    return LayerReport(
        findings, [*(line for each in mappings.values() for line in each.remarks), *remarks], isolate
    )


def _as_side(side: str, value: Any, renaming: Renaming | None = None) -> nn.Module | MappedOutputs:
    if isinstance(value, loaded_types("torch.nn", "Module")):
        return checked_model(side, value)
    if not isinstance(value, Mapping):
        raise TypeError(f"{side} must be a torch.nn.Module or a mapping of outputs, but got {type(value)}.")
    return MappedOutputs(side, value, renaming or Renaming())


def checked_model(side: str, model: Any) -> nn.Module:
    if not isinstance(model, loaded_types("torch.nn", "Module")):
        raise TypeError(f"{side} must be a torch.nn.Module, but got {type(model)}.")
    require_supported_torch()
    module: nn.Module = model  # type: ignore[assignment]
    if any(weight.is_meta for weight in module.parameters()):
        raise ValueError(f"{side} has weights on the meta device, so its outputs have no values.")
    return module
