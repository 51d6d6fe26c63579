"""Judges the runs of a kernel against those of its reference, result by result."""

from __future__ import annotations

import cmath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from tensorclose._base.contents import item_at
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._base.vocabulary import Status
from tensorclose._engine.report import findings_of
from tensorclose._models.copies import have_the_same_bits
from tensorclose._models.function_criteria import ResultCriteria
from tensorclose._models.function_runs import Run, Runner, filling_empty_memory
from tensorclose._models.inputs import Inputs
from tensorclose._models.renamed_outputs import RenamedOutputs
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._models.upstream import is_float
from tensorclose._models.walk import ARGUMENT, OUTPUT, ResultOptions, check_values_compared
from tensorclose._options.options import Options
from tensorclose._reports.finding import GRADIENT, Finding
from tensorclose._reports.report import RemarkedReport
from tensorclose._reports.wording import brief, listed
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node

__tracebackhide__ = True

Function = Callable[..., Any]

# Two runs that are as far apart as this share of their error have not merely rounded differently.
# Independent errors of one size put them 1.4 times as far apart.
_UNSTABLE_SHARE = 0.5
_FILLED = "In this run torch.empty gave NaN, or the greatest integer, to show memory that is never written."


def compare_calls(
    actual: Function, expected: Function, inputs: Inputs, wants_gradients: bool, keywords: Mapping[str, Any]
) -> RemarkedReport:
    options = ResultOptions(**keywords)
    if not options.pairs_leaves:
        return RemarkedReport(
            *_findings_and_remarks(lambda _: actual, expected, inputs, wants_gradients, keywords)
        )
    outputs = RenamedOutputs(options)
    keywords = {**keywords, "rename": None, "match": "names"}
    if callable(baseline := keywords.get("baseline")):
        keywords = {**keywords, "baseline": outputs.of_reference(baseline)}
    findings, remarks = _findings_and_remarks(
        partial(outputs.of_kernel, actual), outputs.of_reference(expected), inputs, wants_gradients, keywords
    )
    return RemarkedReport(list(map(outputs.actual_paths.applied_to, findings)), [*remarks, *outputs.remarks])


def _findings_and_remarks(
    kernel_for: Callable[[object], Function],
    expected: Function,
    inputs: Inputs,
    wants_gradients: bool,
    keywords: Mapping[str, Any],
) -> tuple[list[Finding], list[str]]:
    """`kernel_for` takes the reference's output, and gives the function to check."""
    options = ResultOptions(**keywords)
    runner = Runner(inputs, wants_gradients, options)
    with ONE_AT_A_TIME:
        reference = runner.run(expected)
        criteria = ResultCriteria(keywords, runner, expected, reference)
        actual = kernel_for(reference.results[OUTPUT])
        runs = runner.run(actual), runner.run(actual)
        with filling_empty_memory():
            filled = runner.run(actual)

    compares_gradients = reference.is_differentiable or runs[0].is_differentiable
    if not compares_gradients:
        for run in (reference, runs[0]):
            run.results[GRADIENT] = {}

    comparison = _RunsComparison(criteria, *runs, filled)
    walk = ReportWalk(options)
    findings = [
        comparison.finding_of(end) if isinstance(end, Node) else findings_of([end])[0]
        for end in walk.ends([Node(runs[0].results, reference.results, ())])
    ]
    mutated = filled.mutated | runs[1].mutated | runs[0].mutated
    findings += [
        _mutation((ARGUMENT, *path), changed, runner.originals.get(path))
        for path, changed in mutated.items()
        if not options.ignores_within((ARGUMENT, *path))
    ]
    check_values_compared(findings, options)
    remarks = list(comparison.remarks())
    if wants_gradients and not compares_gradients:
        remarks.append(
            "No gradient was compared, since no compared output depends on an argument that requires one."
        )
    return findings, remarks


class _RunsComparison:
    """Makes one finding of what three runs of the kernel gave at a path."""

    def __init__(self, criteria: ResultCriteria, first: Run, second: Run, filled: Run) -> None:
        self._criteria, self._first, self._second, self._filled = criteria, first, second, filled
        self._close_by_defaults: dict[str, list[str]] = defaultdict(list)

    def finding_of(self, node: Node) -> Finding:
        expected, options, reason = self._criteria.standard_for(node)
        finding = self._of_all_runs(node._replace(expected=expected), options)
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

    def _of_all_runs(self, node: Node, options: Options) -> Finding:
        def judged(value: object) -> Finding | None:
            """The finding of a later run, unless that gave the very same."""
            is_the_same = have_the_same_bits(value, node.actual)
            return None if is_the_same else _finding(node._replace(actual=value), options)

        first, again = _finding(node, options), _result_at(self._second, node.path)
        second, filled = judged(again), judged(_result_at(self._filled, node.path))
        if filled and not filled.is_close and _shows_the_filling(filled, node.actual):
            return filled.with_remarks(_FILLED)
        if second and (unstable := _instability(Node(again, node.actual, node.path), options, first, second)):
            return unstable
        if first.is_close and second and not second.is_close:
            return second.with_remarks("This is the second run. The first was close.")
        return filled.with_remarks(_FILLED) if first.is_close and filled and not filled.is_close else first


def _finding(node: Node, options: Options) -> Finding:
    return findings_of([ReportWalk(options).pair(node)])[0]


def _result_at(run: Run, path: KeyPath) -> object:
    try:
        return item_at(run.results, path)
    except LookupError:
        return None


def _shows_the_filling(finding: Finding, result: object) -> bool:
    """Whether the worst mismatch of the filled run is the value that fills this result's dtype."""
    if not (finding.metrics and finding.metrics.mismatches and isinstance(result, torch.Tensor)):
        return False
    worst = finding.metrics.worst[0].actual
    if is_float(result):
        return cmath.isnan(worst)
    return result.dtype != torch.bool and worst == torch.iinfo(result.dtype).max


def _instability(runs: Node, options: Options, first: Finding, second: Finding) -> Finding | None:
    """The finding for two runs that differ from each other by more than the criteria allow."""
    # A NaN that both runs have may be wrong, but it is stable.
    changes: dict[str, Any] = {"equal_nan": True, "baseline": None}
    if options.baseline is not None and first.is_close and second.is_close:
        return None
    if options.baseline is not None and first.metrics and second.metrics:
        # A baseline says nothing about two runs, so their distance is held to their own errors.
        changes["max_rel_l2"] = _UNSTABLE_SHARE * max(first.metrics.rel_l2, second.metrics.rel_l2)
    between = _finding(runs, options.replaced(**changes))
    if between.is_close:
        return None
    distance = f", by a relative L2 error of {brief(between.metrics.rel_l2)}" if between.metrics else ""
    return between._replace(
        status=Status.UNSTABLE, detail=f"Two runs on the same arguments differ{distance}.", causes=()
    )


def _mutation(path: KeyPath, changed: object, original: object) -> Finding:
    finding = _finding(Node(changed, original, path), Options(bitwise=True, strict=False))
    return finding._replace(
        status=Status.MUTATED, detail="The function changes this argument, and the reference leaves it alone."
    )
