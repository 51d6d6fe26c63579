"""Compares the backward passes of two models, last layer first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import torch

from tensorclose._arrays.kinds import Array
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._models.copies import snapshot
from tensorclose._models.inputs import Inputs, tensors_in_order
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.gradient_criteria import Gradients, finding_of_gradients, greatest_by_call
from tensorclose._models.layers.interference import Outcome
from tensorclose._models.layers.labels import Model
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.patches import without_checkpoints, without_reentrant_checkpoints
from tensorclose._models.layers.running import Visit, Watcher, run
from tensorclose._models.layers.taps import Place, Tap, TappedRun
from tensorclose._models.upstream import Tensors, arrays_by_path, differentiable_among, drawn_for, is_float
from tensorclose._models.walk import INPUT, OUTPUT
from tensorclose._reports.finding import GRADIENT, Finding
from tensorclose._reports.wording import listed

__tracebackhide__ = True

# Two samples are of the same tensor if half of their values agree within this share. Unrelated ones do in 4%.
_AGREEMENT = 1 / 8


class GradientComparison:
    """Runs each side forward and backward, expected first and the baseline last."""

    def __init__(
        self,
        options: LayerOptions,
        isolates: bool,
        has_limits_of_one_layer: bool,
        mask_for: Callable[[object], Array | None],
    ) -> None:
        self._options, self._isolates, self._mask_for = options, isolates, mask_for
        self._has_limits_of_one_layer = has_limits_of_one_layer
        self._last_side = "actual" if options.baseline is None else "baseline"
        self._findings: dict[Tap, Finding] = {}
        self._upstream: Tensors = {}
        self._expected: list[Tap] = []
        self._actual_parameters: list[Tap] = []
        # For each other side, its partner for each of expected's taps, in its own running order.
        self._partners: dict[str, dict[Tap, Tap]] = {}

    def run(self, side: str, model: Model, inputs: Inputs, watchers: Sequence[Watcher]) -> None:
        with without_checkpoints():
            self._run(model, inputs, watchers, partial(self._prepare, side))

    def run_again(self, model: Model, inputs: Inputs, is_tapped: bool) -> Outcome:
        """A run that is not isolated. Unless `is_tapped`, no tensor between submodules is copied."""
        outcome = Outcome({}, {})

        def keep(taps: list[Tap], outputs: Tensors) -> None:
            outcome.outputs.update(snapshot(outputs))
            for tap in taps:
                tap.when_caught = partial(setattr, tap, "gradient", None)
            parameters = (tap for tap in taps if tap.place is Place.PARAMETER and self._is_wanted(tap))
            outcome.parameters.update({self._path_of(tap): tap for tap in parameters})

        with without_checkpoints() if is_tapped else without_reentrant_checkpoints():
            self._run(model, inputs, [], keep, is_tapped)
        return outcome

    def _run(
        self,
        model: Model,
        inputs: Inputs,
        watchers: Sequence[Watcher],
        before_backward: Callable[[list[Tap], Tensors], None],
        taps_calls: bool = True,
    ) -> None:
        tapped = TappedRun(model, self._options, self._mask_for, taps_calls)

        def send_back(visit: Visit) -> Iterator[None]:
            yield
            if visit.call == ROOT:
                outputs = {path: each for path, each in arrays_by_path(visit.output) if is_float(each)}
                before_backward(tapped.taps, outputs)
                tapped.backward(self._upstream, differentiable_among(outputs))

        _give_a_gradient_to_the_first(inputs)
        run(model, inputs, [send_back, tapped.watch, *watchers], with_graph=True)

    def _prepare(self, side: str, taps: list[Tap], outputs: Tensors) -> None:
        if side == "expected":
            self._expected = taps
            drawn = drawn_for(outputs, self._options, lambda _, output: self._mask_for(output))
            # Values that every dtype holds are the same on all sides.
            self._upstream = {
                path: each if each.is_complex() else each.bfloat16() for path, each in drawn.items()
            }
            return
        if side == "actual":
            self._actual_parameters = [tap for tap in taps if tap.place is Place.PARAMETER]
        self._partners[side] = partners = _partners_of(taps, self._expected)
        for theirs, tap in partners.items():
            if self._isolates and theirs in self._partners["actual"] and self._is_wanted(theirs):
                tap.handed_on = theirs.gradient
            if side == self._last_side:
                tap.when_caught = partial(self._settle, theirs)

    def _is_wanted(self, tap: Tap) -> bool:
        is_ignored_call = tap.call != ROOT and self._options.ignores_call(tap.call)
        is_ignored_part = tap.place is not Place.INPUT and self._options.ignores_within(
            tap.key if tap.call == ROOT else (tap.call.name, *tap.key)
        )
        return not (is_ignored_call or is_ignored_part or self._options.ignores_within(self._path_of(tap)))

    def _path_of(self, tap: Tap) -> KeyPath:
        """The path of a tap's item. What a module sends back goes by the module's name."""
        if tap.place is Place.OUTPUT:
            return GRADIENT, tap.call.name, OUTPUT, *tap.key
        if tap.place is Place.PARAMETER:
            return (GRADIENT, *tap.key) if tap.call == ROOT else (GRADIENT, tap.call.name, *tap.key)
        name = INPUT if tap.call == ROOT else tap.call.name
        return (GRADIENT, name) if self._input_counts[tap.call] == 1 else (GRADIENT, name, INPUT, *tap.key)

    @cached_property
    def _input_counts(self) -> Counter[Call]:
        return Counter(tap.call for tap in self._expected if tap.place is Place.INPUT)

    @cached_property
    def _greatest_of_parameters(self) -> dict[Call, float]:
        return greatest_by_call(tap for tap in self._expected if tap.place is Place.PARAMETER)

    def _settle(self, theirs: Tap) -> None:
        """Judge the gradients at one of expected's taps, and let go of them."""
        tap, trusted = (self._partners.get(side, {}).get(theirs) for side in ("actual", "baseline"))
        if tap is None or theirs in self._findings or not self._is_wanted(theirs):
            return
        if not (tap.gradient is None and theirs.gradient is None):
            nearby = self._greatest_of_parameters[theirs.call]
            gradients = Gradients(self._path_of(theirs), tap, theirs, trusted, nearby)
            self._findings[theirs] = finding_of_gradients(
                gradients, self._options, self._has_limits_of_one_layer
            )
        for each in filter(None, (tap, theirs, trusted)):
            each.gradient = each.handed_on = each.when_caught = None

    def findings(self) -> list[Finding]:
        """The findings, last layer first."""
        taps = list(reversed(self._partners["actual"]))
        for theirs in taps:
            self._settle(theirs)
        return [self._findings[theirs] for theirs in taps if theirs in self._findings]

    def remarks(self) -> Iterator[str]:
        paired = {*self._partners["actual"], *self._partners["actual"].values()}
        for side, taps in (("expected", self._expected), ("actual", self._actual_parameters)):
            unpaired = [
                dotted(self._path_of(tap)[1:])
                for tap in reversed(taps)
                if tap.gradient is not None and tap not in paired and self._is_wanted(tap)
            ]
            if unpaired:
                yield f"Not compared, since only {side} has a gradient for such a tensor: {listed(unpaired)}"


def _give_a_gradient_to_the_first(inputs: Inputs) -> None:
    """Let the first layer's backward pass run. A later float may be a mask, which takes no gradient."""
    tensors = tensors_in_order(inputs)
    if tensors and is_float(tensors[0]) and not any(tensor.requires_grad for tensor in tensors):
        tensors[0].requires_grad_()


def _partners_of(taps: list[Tap], expected: list[Tap]) -> dict[Tap, Tap]:
    """Each of expected's taps with its partner among another side's `taps`, in that side's running order.

    Outputs go by their path. Twins may take their arguments in another order and keep their weights in
    another layout, so those must hold about the same values. Where several arguments do, the nth pairs with
    the nth, and none does if the two sides have not as many.
    """

    def groups(side: list[Tap]) -> dict[object, list[Tap]]:
        grouped: dict[object, list[Tap]] = defaultdict(list)
        for tap in side:
            grouped[tap.call, tap.place, tap.shape, () if tap.place is Place.INPUT else tap.key].append(tap)
        return grouped

    ours, theirs_for = groups(taps), {}
    for key, group in groups(expected).items():
        for theirs in group:
            alike = [tap for tap in group if tap is theirs or _have_similar_samples(tap, theirs)]
            candidates = [
                tap for tap in ours[key] if tap.place is Place.OUTPUT or _have_similar_samples(tap, theirs)
            ]
            if len(candidates) == len(alike):
                theirs_for[candidates[alike.index(theirs)]] = theirs
    return {theirs_for[tap]: tap for tap in taps if tap in theirs_for}


def _have_similar_samples(one: Tap, other: Tap) -> bool:
    ours, theirs = one.sample.to(torch.complex128), other.sample.to(torch.complex128)
    # Zeros agree by chance.
    agree = torch.isclose(ours, theirs, _AGREEMENT, 0, equal_nan=True)[(ours != 0) | (theirs != 0)]
    return 2 * int(agree.sum()) >= len(agree)
