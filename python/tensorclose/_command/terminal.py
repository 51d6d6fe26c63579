"""Colour and a progress bar on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TextIO

from tensorclose._base.lazy import LazyTensor
from tensorclose._command.streams import print_text, printing
from tensorclose._reports.report import Report
from tensorclose._reports.text import Line, Role, lines


def _is_terminal(stream: TextIO | None) -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream is not None and stream.isatty() and not plain


def print_report(report: Report, remarks: Sequence[str]) -> None:
    report_lines = [*lines(report._table()), *(Line(Role.FOOTER, remark) for remark in remarks)]
    if not _is_terminal(sys.stdout):
        print_text("the report", "\n".join(line.text for line in report_lines))
        return
    from rich.console import Console
    from rich.text import Text

    styles = {
        Role.TITLE: "bold green" if report.ok else "bold red",
        Role.HEADER: "bold",
        Role.SENTENCE: "cyan",
    }
    # A `Text`, unlike a string, is never read as markup.
    text = Text("\n").join(Text(line.text, styles.get(line.role, "")) for line in report_lines)
    with printing("the report", sys.stdout) as stdout:
        Console(file=stdout, soft_wrap=True).print(text)


@contextmanager
def with_progress(values: Mapping[str, object], wanted: bool) -> Iterator[Mapping[str, object]]:
    """The same values, in a mapping that moves a progress bar whenever the walk takes the next one."""
    if not (wanted and _is_terminal(sys.stderr)):
        yield values
        return
    from rich import progress
    from rich.console import Console

    done_before, total = {}, 0
    for name, value in values.items():
        done_before[name] = total
        total += value.nbytes if isinstance(value, LazyTensor) else 0
    columns = progress.BarColumn(), progress.DownloadColumn(binary_units=True), progress.TimeRemainingColumn()
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=total)

    class Watched(dict[str, object]):
        def __getitem__(self, name: str) -> object:
            bar.update(task, completed=done_before[name])
            return values[name]

    with bar:
        yield Watched(values)
        bar.update(task, completed=total)
