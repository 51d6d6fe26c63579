"""Colour and a progress bar on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tensorclose._base.lazy import LazyTensor
from tensorclose._command.streams import print_text, printing
from tensorclose._reports.report import Report
from tensorclose._reports.text import Line, Role, lines
from tensorclose._walk.walk import Node, Step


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
def with_progress(ends: Sequence[Step], wanted: bool) -> Iterator[Iterable[Step]]:
    """The same leaves, from an iterator that moves a progress bar whenever the next one is taken."""
    if not (wanted and _is_terminal(sys.stderr)):
        yield ends
        return
    from rich import progress
    from rich.console import Console

    sizes = [
        end.expected.nbytes if isinstance(end, Node) and isinstance(end.expected, LazyTensor) else 0
        for end in ends
    ]
    columns = progress.BarColumn(), progress.DownloadColumn(binary_units=True), progress.TimeRemainingColumn()
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=sum(sizes))

    def watched() -> Iterator[Step]:
        for end, size in zip(ends, sizes, strict=True):
            yield end
            bar.advance(task, size)

    with bar:
        yield watched()
