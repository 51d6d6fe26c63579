"""Opens two checkpoints, compares them, and reports."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import NoReturn

from tensorclose._base.lazy import LazyTensor
from tensorclose._base.named import Named, NamedValues
from tensorclose._base.paths import dotted
from tensorclose._checkpoints.components import components_of_both
from tensorclose._checkpoints.naming import leaves_of
from tensorclose._checkpoints.trouble import Trouble
from tensorclose._command.arguments import options_of
from tensorclose._command.page import check_destination, page_of, write_page
from tensorclose._command.streams import print_text
from tensorclose._command.terminal import print_report, with_progress
from tensorclose._engine.judge import Wanted
from tensorclose._engine.plans import plan_for
from tensorclose._engine.report import findings_of
from tensorclose._options.options import Options
from tensorclose._pairing.partners import Pairing
from tensorclose._reports.hints import with_hint_as_flag
from tensorclose._reports.report import Report
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node, Step


def compare_and_report(arguments: Namespace) -> bool:
    """Do all that the arguments ask for, and return whether the checkpoints are close."""
    keywords = options_of(arguments)
    # Invalid flags are refused before any file is opened.
    plan_for((), keywords | {"baseline": arguments.baseline and {}})
    sides = [*components_of_both(arguments.actual, arguments.expected)]
    if arguments.baseline:
        sides.append(components_of_both(arguments.baseline, arguments.expected)[0])
    inputs = [file for side in sides for component in side.components for file in component.checkpoint.files]
    if arguments.html:
        check_destination(arguments.html, inputs)
    remarks = list(dict.fromkeys(remark for side in sides for remark in side.remarks))
    actual, expected, *baselines = (leaves_of(side.components, arguments.strip_prefix) for side in sides)
    for baseline in baselines:
        keywords["baseline"] = _under_the_names_of(expected, baseline)
    walk = ReportWalk(plan_for((), keywords).options)

    report = _report(actual, expected, walk, arguments)
    remarks += walk.remarks

    if arguments.html:
        write_page(
            arguments.html,
            page_of(f"{arguments.actual} against {arguments.expected}", report, remarks),
            inputs,
        )
    if arguments.json:
        print_text("the report", json.dumps(report.to_dict() | {"remarks": remarks}, allow_nan=False))
    elif not arguments.quiet:
        print_report(report, remarks)
    return report.ok


def _under_the_names_of(expected: dict[str, Named], baseline: dict[str, Named]) -> dict[str, object]:
    """The values of a baseline, with the tied weights that its format stores only once."""
    pairing = Pairing(NamedValues(baseline), NamedValues(expected), Options())
    return {dotted(path): leaf.value for path, leaf, _ in pairing.partners if leaf}


def _report(
    actual: dict[str, Named], expected: dict[str, Named], walk: ReportWalk, arguments: Namespace
) -> Report:
    def refuse(cause: str) -> NoReturn:
        raise Trouble(f"{arguments.actual} and {arguments.expected}", cause)

    if not any(isinstance(leaf.value, LazyTensor) for side in (actual, expected) for leaf in side.values()):
        refuse("there is no tensor in either")
    ends = list(walk.ends([Node(NamedValues(actual), NamedValues(expected), ())]))
    if not any(map(_has_a_tensor, ends)):
        refuse("--ignore leaves no tensor to compare" if arguments.ignore else "no tensor is left to compare")
    # Only the JSON shows the metrics of what is close.
    wanted = Wanted.ALL_METRICS if arguments.json else Wanted.METRICS_OF_FAILURES
    with with_progress(ends, wanted=not arguments.quiet) as watched:
        findings = findings_of(walk.paired(watched), wanted)
    return Report([walk.actual_paths.applied_to(finding) for finding in with_hint_as_flag(findings)])


def _has_a_tensor(end: Step) -> bool:
    values = (end.actual, end.expected) if isinstance(end, Node) else (getattr(end, "value", None),)
    return any(isinstance(value, LazyTensor) for value in values)
