"""Records the reference's outputs, and compares each as soon as the other model has its own."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Iterator

from torch import nn

from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._base.paths import name_of
from tensorclose._engine.report import findings_of
from tensorclose._models.copies import SharingCopier, snapshot
from tensorclose._models.inputs import Inputs, cast_for, inputs_for
from tensorclose._models.labels import label_submodules
from tensorclose._models.report import LayerReport
from tensorclose._models.running import Call, run
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._models.walk import OUTPUT, LayerWalk, check_values_compared
from tensorclose._options.names import Renaming
from tensorclose._options.options import Options
from tensorclose._pairing.by_value import paired_by_value
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import listed

__tracebackhide__ = True


def compare_runs(actual: nn.Module, expected: nn.Module, inputs: Inputs, options: Options) -> LayerReport:
    # `rename` is for the names of submodules, and not for the keys in what they return.
    renamed, options = (options.rename or Renaming()).applied_to, options.replaced(rename=None)
    actual_labels, expected_labels = label_submodules(actual, expected, renamed)
    own_names = {
        actual_labels[module]: name
        for name, module in actual.named_modules()
        if module in actual_labels and renamed(name) != name
    }
    third_model = options.baseline if isinstance(options.baseline, nn.Module) else None
    # The outputs of a third model, once it has run. Its type keeps it from being copied as a constant.
    trusted: UserDict[str, object] = UserDict()
    options = options if third_model is None else options.replaced(baseline=trusted)
    recording = _Recording(options, set(actual_labels.values()), own_names)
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
        recording.pair_by_value()
        recording.findings += recording.findings_at(OUTPUT, OUTPUT, outputs[1], outputs[0])
        remarks = [*_casts(actual, expected, inputs), *recording.walk.remarks, *recording.left_out()]
    except Exception as error:
        if first := next((finding for finding in recording.findings if not finding.is_close), None):
            error.add_note(f"Before this error, the models parted at {name_of(first.path)}.")
        raise
    finally:
        # A traceback would keep them.
        recording.outputs.clear()
        recording.unpaired.clear()
        outputs.clear()
        trusted.clear()
    check_values_compared(recording.findings, options)
    return LayerReport(recording.findings, remarks)


def _outputs_by_name(
    baseline: nn.Module, expected: nn.Module, inputs: Inputs, options: Options
) -> dict[str, object]:
    """All outputs of a third model, in the structure of the report's paths."""
    labels, wanted = label_submodules(baseline, expected)
    recording = _Recording(options, set(wanted.values()), {})
    output = run(baseline, inputs_for(baseline, expected, inputs), labels, recording.record)
    return {_name(call): each for call, each in recording.outputs.items()} | {OUTPUT: output}


def _casts(actual: nn.Module, expected: nn.Module, inputs: Inputs) -> Iterator[str]:
    for side, models in (("actual", (actual, expected)), ("expected", (expected, actual))):
        if cast := cast_for(*models, inputs):
            yield f"For {side}, the inputs of {cast[0]} were cast to {cast[1]}."


class _Recording:
    def __init__(self, options: Options, wanted: set[str], own_names: dict[str, str]) -> None:
        """`wanted` has the labels of the other model, and `own_names` its names where those differ."""
        self._options, self._wanted, self._own_names = options, wanted, own_names
        self._pairs_by_value = options.match == "values"
        self._copier = SharingCopier()
        self.walk = LayerWalk(options)
        self.outputs: dict[Call, object] = {}
        # The outputs that wait to be paired by value, each with the place that its findings will take.
        self.unpaired: dict[Call, tuple[int, object]] = {}
        self.findings: list[Finding] = []

    def record(self, call: Call, output: object) -> None:
        if not self._ignores(call):
            is_kept = self._pairs_by_value or call[0] in self._wanted
            self.outputs[call] = snapshot(output, self._copier) if is_kept else None

    def compare(self, call: Call, output: object) -> None:
        if call in self.outputs:
            self.findings += self.findings_at(
                _name(call), self._own_name(call), output, self.outputs.pop(call)
            )
        elif self._pairs_by_value and not self._ignores(call):
            self.unpaired[call] = len(self.findings), snapshot(output, self._copier)
        elif not self._ignores(call):
            self.walk.one_sided["actual"].append(_name(call))

    def pair_by_value(self) -> None:
        """Compare the outputs that have no namesake with those that hold about the same."""
        if not self.unpaired:
            return
        ours, theirs = list(self.unpaired), list(self.outputs)
        matches = paired_by_value(
            [_first_array_in(output) for _, output in self.unpaired.values()],
            list(map(_first_array_in, self.outputs.values())),
        )
        # From the end, so that the places before it stay as they are.
        for one, other, _ in sorted(matches, reverse=True):
            place, output = self.unpaired.pop(ours[one])
            expected = self.outputs.pop(theirs[other])
            self.findings[place:place] = self.findings_at(
                _name(theirs[other]), self._own_name(ours[one]), output, expected
            )
        self.walk.one_sided["actual"] += map(_name, self.unpaired)

    def findings_at(self, name: str, own_name: str, actual: object, expected: object) -> list[Finding]:
        findings = map(self.walk.with_actual_path, findings_of(self.walk.leaves(actual, expected, (name,))))
        if own_name == name:
            return list(findings)
        return [
            each._replace(actual_path=(own_name, *(each.actual_path or each.path)[1:])) for each in findings
        ]

    def _own_name(self, call: Call) -> str:
        return _name((self._own_names.get(call[0], call[0]), call[1]))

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


def _first_array_in(output: object) -> object:
    return next(filter(is_array, (leaf.value for leaf in Flattener(opens_objects=True).leaves(output))), None)
