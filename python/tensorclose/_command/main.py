"""Opens two checkpoints, compares them, and reports."""

from __future__ import annotations

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from fnmatch import fnmatchcase
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from tensorclose._base.text import printable
from tensorclose._command.arguments import options_of, parse
from tensorclose._command.terminal import show, with_progress

if TYPE_CHECKING:
    from tensorclose._reports.report import Report

CLOSE, DIFFERENT, TROUBLE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(argv)
    try:
        report, remarks = _compare(arguments)
        if arguments.html:
            _write_page(arguments, report, remarks)
        if not arguments.quiet:
            _print(arguments, report, remarks)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        # Python's own status for an exception would say "different".
        cause = " ".join(filter(None, str(error).splitlines())) or type(error).__name__
        print(f"tensorclose: {printable(cause, longest=2000)}", file=sys.stderr)
        return TROUBLE
    return CLOSE if report.ok else DIFFERENT


def _compare(arguments: Namespace) -> tuple[Report, list[str]]:
    # NumPy's BLAS is not used, and its threads would spin on the cores that the comparison needs.
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imported late, which keeps `--help` quick.
    from tensorclose._checkpoints.checkpoint import Trouble
    from tensorclose._checkpoints.folders import passed_over
    from tensorclose._checkpoints.matching import line_up
    from tensorclose._checkpoints.opening import open_checkpoint
    from tensorclose._engine.judge import Wanted
    from tensorclose._engine.plans import plan_for
    from tensorclose._engine.report import findings_of
    from tensorclose._reports.report import Report
    from tensorclose._reports.wording import listed
    from tensorclose._walk.option_walk import ReportWalk

    paths = arguments.actual, arguments.expected
    actual, expected = sides = [open_checkpoint(path) for path in paths]
    if (page := arguments.html) and page.exists() and any(map(page.samefile, actual.files + expected.files)):
        raise Trouble(page, "--html would overwrite this input")
    remarks = []
    for side, path in zip(sides, paths, strict=True):
        if path.is_dir():
            others = listed(passed_over(path, side.files))
            remarks.append(
                f"Read {printable(str(side.files[0]), longest=1000)}{others and ', and not '}{others}"
            )
    remarks += line_up(actual, expected, arguments.strip_prefix)

    names = actual.tensor_names() + expected.tensor_names()
    if all(any(fnmatchcase(name, glob) for glob in arguments.ignore) for name in names):
        cause = "--ignore leaves no tensor to compare" if names else "there is no tensor in either"
        raise Trouble(f"{paths[0]} and {paths[1]}", cause)
    with with_progress(expected.values, wanted=not arguments.quiet) as reference:
        # Only the JSON shows the metrics of what is close.
        wanted = Wanted.ALL_METRICS if arguments.json else Wanted.METRICS_OF_FAILURES
        walk = ReportWalk(plan_for((), options_of(arguments)).options)
        findings = findings_of(walk.leaves(actual.values, reference), wanted)
    walk.check_compared(len(findings))
    return Report(findings), remarks


def _print(arguments: Namespace, report: Report, remarks: list[str]) -> None:
    try:
        if arguments.json:
            print(json.dumps(report.to_dict() | {"remarks": remarks}, allow_nan=False))
        else:
            show("\n".join([str(report), *remarks]), report.ok)
        sys.stdout.flush()
    except OSError as error:
        # Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A reader that has seen enough, as `head` does, changes no verdict.
        if not isinstance(error, BrokenPipeError):
            raise OSError(f"cannot print the report: {error.strerror}") from None


def _write_page(arguments: Namespace, report: Report, remarks: list[str]) -> None:
    path: Path = arguments.html
    title = escape(printable(f"{arguments.actual} against {arguments.expected}", longest=1000))
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        f'<title>{title}</title><body style="font-family:system-ui,sans-serif;margin:2em"><p>{title}</p>'
        f"{report._repr_html_()}{''.join(f'<p>{escape(remark)}</p>' for remark in remarks)}</body></html>\n"
    )
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise OSError(f"{path}: cannot write the page: {error.strerror}") from None
