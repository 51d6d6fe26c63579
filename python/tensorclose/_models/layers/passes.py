"""The order of work, where at least one side is a model.

Hooks cannot see into compiled code. So the first pass turns the compiler off, and if that finds nothing,
a second pass compares what can be seen from outside the compiled code.
"""

from __future__ import annotations

from collections.abc import Mapping

from torch import nn

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import dotted
from tensorclose._base.vocabulary import SIDES
from tensorclose._models.inputs import Inputs
from tensorclose._models.layers.calls import Call
from tensorclose._models.layers.labels import Model, labelled, outside_compiled_code, wrapped_names_of
from tensorclose._models.layers.one_pass import Pass, Request, updated
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.patches import uncompiled
from tensorclose._models.layers.placement import PlacedInputs
from tensorclose._models.layers.recordings import MappedOutputs
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._options.names import Renaming, rule_of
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
    if options.match == "values" and (isolate or gradients):
        renaming = _with_pairs_by_value(sides, inputs, options, renaming)
        if isinstance(actual := sides["actual"], MappedOutputs):
            sides = {**sides, "actual": actual.renamed(renaming)}
    models, mappings = _models_and_mappings(sides, renaming)
    options.wrapped_names = wrapped_names_of(models)
    request = Request(mappings, PlacedInputs(inputs, sides), options, isolate, gradients)
    is_compiled = any(model.is_compiled for model in models.values())

    with ONE_AT_A_TIME:
        first = Pass(models, request, rewinds=is_compiled)
        with uncompiled(models):
            findings, remarks = first.findings_and_remarks()
        remarks = [*request.inputs.remarks(), *remarks]
        if isolate and "baseline" in mappings:
            remarks.append(
                "A recorded baseline is not isolated, so its errors and the limits grow with depth."
            )
        if gradients and all(each.is_close and not each.is_gradient for each in findings):
            problem = "No gradient could be compared: no tensor requires one on both sides."
            raise ErrorMeta(ValueError, " ".join([problem, *remarks]))
        if not is_compiled:
            return findings, remarks
        if not all(finding.is_close for finding in findings):
            return findings, [*remarks, _UNCOMPILED]
        compiled, _ = Pass(outside_compiled_code(models), request, follows=first).findings_and_remarks()

    names = listed([dotted(finding.path) for finding in compiled])
    again = f"Compared again as compiled: {names}" if compiled else "Nothing was compared as compiled."
    causes = ["With torch.compile turned off, all is close."]
    if any(model.is_compiled and model.module.training for model in models.values()):
        causes.append("In training mode, compiled code may also draw other random numbers for dropout.")
    compiled = [each if each.is_close else each.with_remarks(*causes) for each in compiled]
    return updated(findings, compiled), [*remarks, _UNCOMPILED, again]


def _models_and_mappings(
    sides: Mapping[str, nn.Module | MappedOutputs], renaming: Renaming
) -> tuple[dict[str, Model], dict[str, MappedOutputs]]:
    modules = {side: each for side, each in sides.items() if isinstance(each, nn.Module)}
    mappings = {side: each for side, each in sides.items() if isinstance(each, MappedOutputs)}
    return labelled(modules, renaming), mappings


def _with_pairs_by_value(
    sides: Mapping[str, nn.Module | MappedOutputs], inputs: Inputs, options: LayerOptions, renaming: Renaming
) -> Renaming:
    """The renaming, with a rule for the pairs that a trial pass finds by value.

    Values can be paired only after a run, and isolation and gradients need each twin during it.
    """
    models, mappings = _models_and_mappings({side: sides[side] for side in SIDES}, renaming)
    request = Request(mappings, PlacedInputs(inputs, sides), options.replaced(baseline=None), False, False)
    with ONE_AT_A_TIME, uncompiled(models):
        findings, _ = Pass(models, request, rewinds=True).findings_and_remarks()
    labels: dict[str, str] = {}
    for finding in findings:
        own, twin = (
            Call.named(dotted(path[:1])) for path in (finding.actual_path or finding.path, finding.path)
        )
        if finding.actual_path and own.number == twin.number == 1:
            labels[renaming.applied_to(own.label)] = twin.label
    return Renaming((*renaming.rules, rule_of(r"(?s).+", lambda name: labels.get(name[0], name[0]))))
