"""Records the reference's outputs, and compares each as soon as the other model has its own."""

from __future__ import annotations

from torch import nn

from tensorclose._errors import ErrorMeta
from tensorclose._layers.labels import label_submodules
from tensorclose._layers.report import LayerReport
from tensorclose._layers.running import Call, Inputs, inputs_for, run, snapshot
from tensorclose._option_walk import ReportWalk
from tensorclose._options import Options
from tensorclose._paths import name_of
from tensorclose._reports.assembly import findings_of
from tensorclose._reports.findings import Finding

__tracebackhide__ = True

# In brackets, since a submodule may well be called "output".
_OUTPUT = "(output)", 1


def compare_runs(actual: nn.Module, expected: nn.Module, inputs: Inputs, options: Options) -> LayerReport:
    actual_labels, expected_labels = label_submodules(actual, expected)
    recording = _Recording(options, wanted={*actual_labels.values(), _OUTPUT[0]})
    try:
        reference = run(expected, inputs_for(expected, actual, inputs), expected_labels, recording.record)
        recording.record(_OUTPUT, reference)
        del reference
        output = run(actual, inputs_for(actual, expected, inputs), actual_labels, recording.compare)
        recording.compare(_OUTPUT, output)
    except Exception as error:
        if first := next((finding for finding in recording.findings if finding.status != "close"), None):
            error.add_note(f"Before this error, the models parted at {name_of(first.path)}.")
        raise
    finally:
        only_expected = list(map(_name, recording.outputs))
        # A traceback would keep them.
        recording.outputs.clear()
    if not recording.findings:
        cause = f"ignore={options.ignore} leaves" if options.ignore else "The outputs hold"
        raise ErrorMeta(ValueError, f"{cause} nothing to compare.")
    return LayerReport(recording.findings, {"actual": recording.only_actual, "expected": only_expected})


class _Recording:
    def __init__(self, options: Options, wanted: set[str]) -> None:
        self._options, self._wanted = options, wanted
        self.outputs: dict[Call, object] = {}
        self.findings: list[Finding] = []
        self.only_actual: list[str] = []

    def record(self, call: Call, output: object) -> None:
        if not self._ignores(call):
            # A copy, since an in-place operator may come next.
            self.outputs[call] = snapshot(output) if call[0] in self._wanted else None

    def compare(self, call: Call, output: object) -> None:
        if call in self.outputs:
            leaves = _LayerWalk(self._options).leaves(output, self.outputs.pop(call), (_name(call),))
            self.findings += findings_of(leaves)
        elif not self._ignores(call):
            self.only_actual.append(_name(call))

    def _ignores(self, call: Call) -> bool:
        return self._options.ignores(call[:1]) or self._options.ignores((_name(call),))


class _LayerWalk(ReportWalk):
    may_ignore_all = True


def _name(call: Call) -> str:
    label, number = call
    return label if number == 1 else f"{label}#{number}"
