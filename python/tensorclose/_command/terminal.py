"""Colour and a progress bar on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from tensorclose._base.lazy import LazyTensor


def _is_terminal(stream: TextIO | None) -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream is not None and stream.isatty() and not plain


def show(report: str, close: bool) -> None:
    if not _is_terminal(sys.stdout):
        print(report)
        return
    from rich.console import Console
    from rich.text import Text

    # A `Text`, unlike a string, is never read as markup.
    text = Text(report)
    text.highlight_regex(r"\A.*", "bold green" if close else "bold red")
    text.highlight_regex(r"(?<=\n\n).*", "bold")
    text.highlight_regex(r"(?m)^    .*", "cyan")
    Console(soft_wrap=True).print(text)


@contextmanager
def with_progress(values: Mapping[str, object], wanted: bool) -> Iterator[Mapping[str, object]]:
    """The same mapping, which moves a bar as its tensors are taken in order."""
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
