"""One pass over the models, in up to four steps.

1. One side is recorded: expected, or whichever is a mapping.
2. The other side runs, and each output is compared as soon as it exists.
3. A baseline that is a model runs. The verdicts of step 2 wait for its outputs.
4. For gradients, all models run again, forward and backward. `interference.py` then checks a pass.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch

from tensorclose._base.paths import name_of
from tensorclose._models.copies import SharingCopier, snapshot
from tensorclose._models.layers.calls import ROOT
from tensorclose._models.layers.draws import Draws
from tensorclose._models.layers.gradients import GradientComparison
from tensorclose._models.layers.interference import Outcome, changed_gradients
from tensorclose._models.layers.isolation import Handover, Isolation, is_close_beyond_rounding
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.outputs import OutputComparison
from tensorclose._models.layers.placement import PlacedInputs
from tensorclose._models.layers.recordings import HeldOutputs, MappedOutputs
from tensorclose._models.layers.rewinding import rewound
from tensorclose._models.layers.running import Visit, Watcher, run
from tensorclose._reports.finding import Finding

__tracebackhide__ = True


class Request(NamedTuple):
    """What the caller has asked for, apart from the models."""

    mappings: Mapping[str, MappedOutputs]
    inputs: PlacedInputs
    options: LayerOptions
    isolate: bool
    gradients: bool


class Pass:
    """One comparison of the models, at the submodules that have labels."""

    def __init__(
        self,
        models: Mapping[str, Model],
        request: Request,
        rewinds: bool = False,
        follows: Pass | None = None,
    ) -> None:
        """With `rewinds`, the models are left as they were. `follows` is a pass that saw more outputs."""
        self._models, self._request = models, request
        self._rewinds, self._is_first = rewinds or request.gradients, follows is None
        self._live_side = "actual" if "actual" in models else "expected"
        self._pairs_by_value = request.options.match == "values" and self._is_first
        self._waits_for_baseline = "baseline" in models
        self._copier = SharingCopier()
        self._draws = Draws(request.inputs.devices)
        self._isolation = Isolation(remembers=self._waits_for_baseline or request.gradients)

        self._expected_outputs, self._baseline_outputs = HeldOutputs(), HeldOutputs()
        mapping = request.mappings.get("expected") or request.mappings.get("actual")
        # Inside compiled code, errors travel in any case.
        self._has_limits_of_one_layer = request.isolate and self._is_first
        options = request.options.for_isolated_errors() if self._has_limits_of_one_layer else request.options
        if self._waits_for_baseline:
            options = options.replaced(baseline=self._baseline_outputs)
        self._comparison = OutputComparison(
            mapping.untaken_copy() if mapping else self._expected_outputs,
            options,
            self._live_side,
            models[self._live_side].own_names,
        )
        if follows:
            self._comparison.masking.assume_fits_of(follows._comparison.masking)

    def findings_and_remarks(self) -> tuple[list[Finding], list[str]]:
        comparison = self._comparison
        try:
            self._run_forward()
            findings, remarks = comparison.findings(), list(comparison.remarks())
            if self._is_first:
                comparison.check_compared(findings)
            if self._request.gradients:
                gradients = self._run_backward()
                findings += gradients.findings()
                remarks += gradients.remarks()
                if self._is_first and all(finding.is_close for finding in findings):
                    findings = updated(findings, self._changed_by_taps(gradients))
            return findings, remarks
        except Exception as error:
            if first := comparison.first_failure():
                error.add_note(f"Before this error, the models parted at {name_of(first.path)}.")
            raise
        finally:
            # A traceback would keep the outputs.
            comparison.clear()
            self._baseline_outputs.untaken.clear()
            self._isolation.handovers.clear()

    def _run_forward(self) -> None:
        isolates = self._request.isolate
        if {"actual", "expected"} <= self._models.keys():
            recording = self._recording()
            self._run("expected", [self._draws.noting, recording] if isolates else [recording])
        if isolates:
            leading = self._isolation.leading(self._models[self._live_side], self._compare)
            self._run(self._live_side, [self._draws.repeating, leading])
        else:
            self._run(self._live_side, [self._comparing])
        if self._pairs_by_value:
            self._comparison.pair_by_value()
        if self._waits_for_baseline:
            self._run("baseline", [*self._following(), self._settling()])

    @torch.inference_mode(False)
    def _run_backward(self) -> GradientComparison:
        request = self._request
        gradients = GradientComparison(
            request.options, request.isolate, self._has_limits_of_one_layer, self._comparison.masking.mask_for
        )
        for side in filter(self._models.__contains__, ("expected", "actual", "baseline")):
            with self._rewinding(side):
                watchers = [] if side == "expected" else self._following()
                gradients.run(side, self._models[side], request.inputs.copy_for(side), watchers)
        self._isolation.handovers.clear()
        return gradients

    @torch.inference_mode(False)
    def _changed_by_taps(self, gradients: GradientComparison) -> list[Finding]:
        def outcome(is_tapped: bool) -> Outcome:
            with self._rewinding("actual"):
                inputs = self._request.inputs.copy_for("actual")
                return gradients.run_again(self._models["actual"], inputs, is_tapped)

        return list(changed_gradients(outcome(is_tapped=False), outcome(is_tapped=True)))

    def _run(self, side: str, watchers: Sequence[Watcher]) -> None:
        with self._rewinding(side):
            run(self._models[side], self._request.inputs.copy_for(side), watchers)

    def _rewinding(self, side: str) -> AbstractContextManager[None]:
        return rewound(self._models[side].module) if self._rewinds else nullcontext()

    def _following(self) -> list[Watcher]:
        return [self._draws.repeating, self._isolation.following] if self._request.isolate else []

    def _recording(self) -> Watcher:
        """The watcher that keeps those outputs of expected that can get a partner."""
        wanted = {ROOT.label, *self._models["actual"].labels.values()}

        def record(visit: Visit) -> Iterator[None]:
            yield
            if not self._request.options.ignores_call(visit.call):
                is_kept = self._pairs_by_value or visit.call.label in wanted
                self._expected_outputs.add(
                    visit.call, snapshot(visit.output, self._copier) if is_kept else None
                )

        return record

    def _comparing(self, visit: Visit) -> Iterator[None]:
        yield
        self._compare(visit)

    def _compare(self, visit: Visit) -> list[Handover]:
        """Compare an output, or keep it for the baseline. The result is what may be handed on."""
        comparison, options = self._comparison, self._request.options
        is_kept = (self._waits_for_baseline or self._pairs_by_value) and not options.ignores_call(visit.call)
        value = snapshot(visit.output, self._copier) if is_kept else visit.output
        if not (output := comparison.add(visit.call, value, keeps_unpaired=self._pairs_by_value)):
            return []
        arrays = comparison.arrays_in(output) if self._request.isolate else []
        findings = {} if self._waits_for_baseline else {each.path: each for each in comparison.settle(output)}
        return [
            Handover(each.path[1:], each.recorded, comparison.masking.mask_for(each.live))
            for each in arrays
            if not is_close_beyond_rounding(each.live, findings.get(each.path), options)
        ]

    def _settling(self) -> Watcher:
        """The watcher that judges the waiting outputs, each as soon as the baseline has its own."""
        waiting = defaultdict(list)
        for output in self._comparison.outputs:
            waiting[output.name].append(output)

        def settle(visit: Visit) -> Iterator[None]:
            yield
            self._baseline_outputs.add(visit.call, visit.output)
            for output in waiting.pop(visit.call.name, ()):
                self._comparison.settle(output)
            self._baseline_outputs.untaken.clear()

        return settle


def updated(earlier: list[Finding], later: list[Finding]) -> list[Finding]:
    """The earlier findings, with the later ones of the same paths in their places."""
    by_path = {each.path: each for each in later}
    findings = [by_path.pop(each.path, each) for each in earlier]
    return sorted([*findings, *by_path.values()], key=lambda finding: finding.is_gradient)
