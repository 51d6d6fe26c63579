"""Judges the runs of a kernel against those of its reference, result by result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from tensorclose._base.contents import item_at
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._base.vocabulary import Status
from tensorclose._engine.report import findings_of
from tensorclose._models.copies import have_the_same_bits
from tensorclose._models.function_runs import GRADIENT, INPUT, Run, Runner, filling_empty_memory
from tensorclose._models.inputs import Inputs
from tensorclose._models.precise import NoMorePrecise, PreciseRun, is_float
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._models.walk import OUTPUT
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding
from tensorclose._reports.report import RemarkedReport
from tensorclose._reports.wording import brief, listed
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node

__tracebackhide__ = True

Function = Callable[..., Any]

# These describe the outputs, and mean nothing for a gradient or an input.
_FOR_OUTPUTS_ONLY = ("mask", "max_kl", "min_top1")
# Two runs that are as far apart as this share of their error have not merely rounded differently.
_UNSTABLE_SHARE = 0.5
_FILLED = "In this run torch.empty gave NaN, or the greatest integer, to show memory that is never written."


def compare_calls(
    actual: Function, expected: Function, inputs: Inputs, wants_gradients: bool, keywords: Mapping[str, Any]
) -> RemarkedReport:
    options = Options(**keywords)
    runner = Runner(inputs, wants_gradients, options)
    with ONE_AT_A_TIME:
        reference = runner.run(expected)
        rules = _Rules(keywords, runner, expected, reference)
        runs = runner.run(actual), runner.run(actual)
        with filling_empty_memory():
            filled = runner.run(actual)

    judge = _Judge(rules, *runs, filled)
    walk = ReportWalk(options)
    findings = [
        judge.finding_of(end) if isinstance(end, Node) else findings_of([end])[0]
        for end in walk.ends([Node(runs[0].results, reference.results, ())])
    ]
    mutated = filled.mutated | runs[1].mutated | runs[0].mutated
    findings += [
        _mutation((INPUT, *path), changed, runner.originals[path])
        for path, changed in mutated.items()
        if not any(options.ignores((INPUT, *path[:length])) for length in range(len(path) + 1))
    ]
    if all(finding.is_close and not finding.metrics for finding in findings):
        cause = f"ignore={options.ignore.patterns} leaves" if options.ignore else "The functions give"
        raise ErrorMeta(ValueError, f"{cause} no values to compare.")
    remarks = list(judge.remarks())
    if wants_gradients and not runner.compares_gradients:
        remarks.append("No gradient was compared, since no output depends on an argument that requires one.")
    return RemarkedReport(findings, remarks)


class _Rules:
    """Says for each result what it is held to, and under which options."""

    def __init__(
        self, keywords: Mapping[str, Any], runner: Runner, function: Function, reference: Run
    ) -> None:
        of_outputs = dict(keywords)
        of_others = {name: value for name, value in keywords.items() if name not in _FOR_OUTPUTS_ONLY}
        if callable(baseline := keywords.get("baseline")):
            of_outputs["baseline"] = of_others["baseline"] = runner.run(baseline).results
        elif baseline is not None:
            of_outputs["baseline"], of_others["baseline"] = {OUTPUT: baseline}, None
        self._given: dict[str, ReportWalk] = {}
        self._with_baseline: dict[str, ReportWalk] = {}
        for group, given in {OUTPUT: of_outputs, GRADIENT: of_others, INPUT: of_others}.items():
            self._given[group] = ReportWalk(Options(**given))
            has_results = group == OUTPUT or reference.results[group]
            if has_results and not self._given[group].options.names_a_criterion:
                self._with_baseline[group] = ReportWalk(Options(**given | {"baseline": reference.results}))
        for walks in (self._given, self._with_baseline):
            if GRADIENT in walks:
                walks[GRADIENT].options.are_for_gradients = True
        self._precise = PreciseRun(runner, function) if self._with_baseline else None

    def for_result(self, node: Node) -> tuple[Node, ReportWalk, str]:
        """The node with what is expected, the walk that pairs it, and why defaults decide, if they do."""
        group = node.path[0]
        if not (self._precise and group in self._with_baseline and is_float(node.expected)):
            return node, self._given[group], ""
        try:
            precise = self._precise.twin_of(node.expected, node.path)
        except NoMorePrecise as reason:
            return node, self._given[group], str(reason)
        return node._replace(expected=precise), self._with_baseline[group], ""


class _Judge:
    """Makes one finding of what three runs of the kernel gave at a path."""

    def __init__(self, rules: _Rules, first: Run, second: Run, filled: Run) -> None:
        self._rules, self._first, self._second, self._filled = rules, first, second, filled
        self._close_by_defaults: dict[str, list[str]] = defaultdict(list)

    def finding_of(self, node: Node) -> Finding:
        node, walk, reason = self._rules.for_result(node)
        finding = self._of_all_runs(node, walk)
        if (
            not finding.is_close
            and node.path[0] == GRADIENT
            and node.path[1:] in self._first.without_gradient
        ):
            finding = finding.with_remarks("The backward pass gives this argument no gradient.")
        if reason and finding.is_close:
            self._close_by_defaults[reason].append(name_of(node.path))
        return finding.with_remarks(f"The default tolerances decide, since {reason}.") if reason else finding

    def remarks(self) -> Iterator[str]:
        for reason, names in self._close_by_defaults.items():
            yield f"Close by the default tolerances, since {reason}: {listed(names)}"

    def _of_all_runs(self, node: Node, walk: ReportWalk) -> Finding:
        def judged(value: object) -> Finding | None:
            """The finding of a later run, unless that gave the very same."""
            is_the_same = have_the_same_bits(value, node.actual)
            return None if is_the_same else _finding(node._replace(actual=value), walk)

        first, again = _finding(node, walk), _result_at(self._second, node.path)
        second, filled = judged(again), judged(_result_at(self._filled, node.path))
        if filled and not filled.is_close and _shows_the_filling(filled):
            return filled.with_remarks(_FILLED)
        if second and (unstable := _instability(Node(again, node.actual, node.path), walk, first, second)):
            return unstable
        if first.is_close and second and not second.is_close:
            return second.with_remarks("This is the second run. The first was close.")
        return filled.with_remarks(_FILLED) if first.is_close and filled and not filled.is_close else first


def _finding(node: Node, walk: ReportWalk) -> Finding:
    return findings_of([walk.pair(node)])[0]


def _result_at(run: Run, path: KeyPath) -> object:
    try:
        return item_at(run.results, path)
    except LookupError:
        return None


def _shows_the_filling(finding: Finding) -> bool:
    if not (metrics := finding.metrics) or not metrics.mismatches:
        return False
    greatest_integers: list[complex] = [
        torch.iinfo(dtype).max for dtype in (torch.int16, torch.int32, torch.int64)
    ]
    return bool(metrics.nonfinite.actual) or metrics.worst[0].actual in greatest_integers


def _instability(runs: Node, walk: ReportWalk, first: Finding, second: Finding) -> Finding | None:
    """The finding for two runs that differ from each other by more than the criteria allow."""
    options = walk.options
    # A NaN that both runs have may be wrong, but it is stable.
    changes: dict[str, Any] = {"equal_nan": True, "baseline": None}
    if options.baseline is not None and first.is_close and second.is_close:
        return None
    if options.baseline is not None and first.metrics and second.metrics:
        # A baseline says nothing about two runs, so their distance is held to their own errors.
        changes["max_rel_l2"] = _UNSTABLE_SHARE * max(first.metrics.rel_l2, second.metrics.rel_l2)
    between = _finding(runs, ReportWalk(Options(**options.keywords | changes)))
    if between.is_close:
        return None
    distance = f", by a relative L2 error of {brief(between.metrics.rel_l2)}" if between.metrics else ""
    return between._replace(
        status=Status.UNSTABLE, detail=f"Two runs on the same arguments differ{distance}.", causes=()
    )


def _mutation(path: KeyPath, changed: torch.Tensor, original: torch.Tensor) -> Finding:
    finding = _finding(Node(changed, original.detach(), path), ReportWalk(Options(bitwise=True)))
    return finding._replace(
        status=Status.MUTATED, detail="The function changes this input, and the reference leaves it alone."
    )
