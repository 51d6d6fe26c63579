"""The order of work, where at least one side is a model.

Hooks cannot see into compiled code. So the first pass turns the compiler off, and if that finds nothing,
a second pass compares what can be seen from outside the compiled code.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext

import torch
from torch import nn

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import dotted
from tensorclose._models.inputs import Inputs
from tensorclose._models.layers.labels import labelled, outside_compiled_code, wrapped_names_of
from tensorclose._models.layers.one_pass import Pass, Request
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.placement import PlacedInputs
from tensorclose._models.layers.recordings import MappedOutputs
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._options.names import Renaming
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed

__tracebackhide__ = True

_UNCOMPILED = (
    "Hooks cannot see into compiled code, so the models were compared with torch.compile turned off."
)


def compare_runs(
    sides: Mapping[str, nn.Module | MappedOutputs],
    inputs: Inputs,
    options: LayerOptions,
    renaming: Renaming,
    *,
    isolate: bool,
    gradients: bool,
) -> tuple[list[Finding], list[str]]:
    """The findings in running order, and the remarks. `sides` has actual, expected and any baseline."""
    models = labelled({side: each for side, each in sides.items() if isinstance(each, nn.Module)}, renaming)
    mappings = {side: each for side, each in sides.items() if isinstance(each, MappedOutputs)}
    options.wrapped_names = wrapped_names_of(models)
    request = Request(mappings, PlacedInputs(inputs, sides), options, isolate, gradients)
    is_compiled = any(model.is_compiled for model in models.values())

    with ONE_AT_A_TIME:
        first = Pass(models, request, rewinds=is_compiled)
        with torch.compiler.set_stance("force_eager") if is_compiled else nullcontext():
            findings, remarks = first.findings_and_remarks()
        remarks = [*request.inputs.remarks(), *remarks]
        if isolate and "baseline" in mappings:
            remarks.append(
                "A recorded baseline is not isolated, so its errors and the limits grow with depth."
            )
        if gradients and all(each.is_close and not each.is_gradient for each in findings):
            raise ErrorMeta(ValueError, "No compared output depends on a tensor that requires a gradient.")
        if not is_compiled:
            return findings, remarks
        if not all(finding.is_close for finding in findings):
            return findings, [*remarks, _UNCOMPILED]
        compiled, _ = Pass(outside_compiled_code(models), request, follows=first).findings_and_remarks()

    names = listed([dotted(finding.path) for finding in compiled])
    again = f"Compared again as compiled: {names}" if compiled else "Nothing was compared as compiled."
    return _updated(findings, compiled), [*remarks, _UNCOMPILED, again]


def _updated(uncompiled: list[Finding], compiled: list[Finding]) -> list[Finding]:
    """The findings of the first pass, with those of the second in their places."""
    by_path = {
        each.path: each
        if each.is_close
        else each.with_remarks("With torch.compile turned off, all is close.")
        for each in compiled
    }
    findings = [by_path.pop(each.path, each) for each in uncompiled]
    return sorted([*findings, *by_path.values()], key=lambda finding: finding.is_gradient)
