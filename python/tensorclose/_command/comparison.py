"""Opens two checkpoints, compares them, and reports."""

from __future__ import annotations

import json
from argparse import Namespace
from pathlib import Path

from tensorclose._base.text import printable
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.folders import passed_over
from tensorclose._checkpoints.matching import line_up, line_up_baseline
from tensorclose._checkpoints.opening import open_checkpoint
from tensorclose._checkpoints.trouble import LONGEST_PATH, Trouble
from tensorclose._command.arguments import options_of
from tensorclose._command.page import check_destination, page_of, write_page
from tensorclose._command.streams import print_text
from tensorclose._command.terminal import print_report, with_progress
from tensorclose._engine.judge import Wanted
from tensorclose._engine.plans import plan_for
from tensorclose._engine.report import findings_of
from tensorclose._options.options import Options
from tensorclose._reports.report import Report
from tensorclose._reports.wording import listed
from tensorclose._walk.option_walk import ReportWalk


def compare_and_report(arguments: Namespace) -> bool:
    """Do all that the arguments ask for, and return whether the checkpoints are close."""
    keywords = options_of(arguments)
    # Invalid flags are refused before any file is opened.
    plan_for((), keywords | {"baseline": arguments.baseline and {}})
    paths = [arguments.actual, arguments.expected, *filter(None, [arguments.baseline])]
    actual, expected, *baselines = sides = [open_checkpoint(path) for path in paths]
    inputs = [file for side in sides for file in side.files]
    if arguments.html:
        check_destination(arguments.html, inputs)
    remarks = [_what_was_read(path, side) for path, side in zip(paths, sides, strict=True) if path.is_dir()]
    remarks += line_up(actual, expected, arguments.strip_prefix)
    for baseline in baselines:
        remarks += line_up_baseline(baseline, expected, arguments.strip_prefix)
        keywords["baseline"] = baseline.values
    options = plan_for((), keywords).options

    report = _report(actual, expected, options, arguments)

    if arguments.html:
        write_page(arguments.html, page_of(f"{paths[0]} against {paths[1]}", report, remarks), inputs)
    if arguments.json:
        print_text("the report", json.dumps(report.to_dict() | {"remarks": remarks}, allow_nan=False))
    elif not arguments.quiet:
        print_report(report, remarks)
    return report.ok


def _what_was_read(folder: Path, checkpoint: Checkpoint) -> str:
    remark = f"Read {printable(str(checkpoint.files[0]), LONGEST_PATH)}"
    others = passed_over(folder, checkpoint.files)
    return f"{remark}, and not {listed(others)}" if others else remark


def _report(actual: Checkpoint, expected: Checkpoint, options: Options, arguments: Namespace) -> Report:
    names = actual.tensor_names() + expected.tensor_names()
    if all(options.ignores((name,)) for name in names):
        cause = "--ignore leaves no tensor to compare" if names else "there is no tensor in either"
        raise Trouble(f"{arguments.actual} and {arguments.expected}", cause)
    # Only the JSON shows the metrics of what is close.
    wanted = Wanted.ALL_METRICS if arguments.json else Wanted.METRICS_OF_FAILURES
    walk = ReportWalk(options)
    with with_progress(expected.values, wanted=not arguments.quiet) as expected_values:
        findings = findings_of(walk.leaves(actual.values, expected_values), wanted)
    walk.check_compared(len(findings))
    return Report(findings)
