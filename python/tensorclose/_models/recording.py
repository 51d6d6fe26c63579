"""Records the reference's outputs, and compares each as soon as the other model has its own."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Iterator

from torch import nn

from tensorclose._base.paths import name_of
from tensorclose._engine.report import findings_of
from tensorclose._models.copies import SharingCopier, snapshot
from tensorclose._models.inputs import Inputs, cast_for, inputs_for
from tensorclose._models.labels import label_submodules
from tensorclose._models.report import LayerReport
from tensorclose._models.running import Call, run
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._models.walk import OUTPUT, LayerWalk, check_values_compared
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed

__tracebackhide__ = True


def compare_runs(actual: nn.Module, expected: nn.Module, inputs: Inputs, options: Options) -> LayerReport:
    actual_labels, expected_labels = label_submodules(actual, expected)
    third_model = options.baseline if isinstance(options.baseline, nn.Module) else None
    # The outputs of a third model, once it has run. Its type keeps it from being copied as a constant.
    trusted: UserDict[str, object] = UserDict()
    options = options if third_model is None else options.replaced(baseline=trusted)
    recording = _Recording(options, wanted=set(actual_labels.values()))
    outputs = []
    try:
        with ONE_AT_A_TIME:
            if third_model is not None:
                trusted |= _outputs_by_name(third_model, expected, inputs, options)
            outputs.append(
                run(expected, inputs_for(expected, actual, inputs), expected_labels, recording.record)
            )
            outputs.append(
                run(actual, inputs_for(actual, expected, inputs), actual_labels, recording.compare)
            )
        recording.findings += findings_of(recording.walk.leaves(outputs[1], outputs[0], (OUTPUT,)))
        remarks = [*_casts(actual, expected, inputs), *recording.left_out()]
    except Exception as error:
        if first := next((finding for finding in recording.findings if not finding.is_close), None):
            error.add_note(f"Before this error, the models parted at {name_of(first.path)}.")
        raise
    finally:
        # A traceback would keep them.
        recording.outputs.clear()
        outputs.clear()
        trusted.clear()
    check_values_compared(recording.findings, options)
    return LayerReport(recording.findings, remarks)


def _outputs_by_name(
    baseline: nn.Module, expected: nn.Module, inputs: Inputs, options: Options
) -> dict[str, object]:
    """All outputs of a third model, in the structure of the report's paths."""
    labels, wanted = label_submodules(baseline, expected)
    recording = _Recording(options, wanted=set(wanted.values()))
    output = run(baseline, inputs_for(baseline, expected, inputs), labels, recording.record)
    return {_name(call): each for call, each in recording.outputs.items()} | {OUTPUT: output}


def _casts(actual: nn.Module, expected: nn.Module, inputs: Inputs) -> Iterator[str]:
    for side, models in (("actual", (actual, expected)), ("expected", (expected, actual))):
        if cast := cast_for(*models, inputs):
            yield f"For {side}, the inputs of {cast[0]} were cast to {cast[1]}."


class _Recording:
    def __init__(self, options: Options, wanted: set[str]) -> None:
        self._options, self._wanted = options, wanted
        self._copier = SharingCopier()
        self.walk = LayerWalk(options)
        self.outputs: dict[Call, object] = {}
        self.findings: list[Finding] = []

    def record(self, call: Call, output: object) -> None:
        if not self._ignores(call):
            self.outputs[call] = snapshot(output, self._copier) if call[0] in self._wanted else None

    def compare(self, call: Call, output: object) -> None:
        if call in self.outputs:
            self.findings += findings_of(self.walk.leaves(output, self.outputs.pop(call), (_name(call),)))
        elif not self._ignores(call):
            self.walk.one_sided["actual"].append(_name(call))

    def left_out(self) -> Iterator[str]:
        self.walk.one_sided["expected"] += map(_name, self.outputs)
        for side, names in self.walk.one_sided.items():
            if names:
                yield f"Not compared, since only {side} gave it: {listed(names)}"

    def _ignores(self, call: Call) -> bool:
        return self._options.ignores(call[:1]) or self._options.ignores((_name(call),))


def _name(call: Call) -> str:
    label, number = call
    return label if number == 1 else f"{label}#{number}"
