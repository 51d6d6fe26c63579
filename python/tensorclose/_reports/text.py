"""A report as plain text: a table, worst first, that folds what is alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorclose._paths import name_of
from tensorclose._reports.findings import Finding
from tensorclose._reports.wording import brief, explanation, folded, headline, names

COLUMNS = ("item", "differs in", "mismatches", "max abs", "rel L2")
# Of those, and of one more.
ALIGNMENTS = "<<>>><"
_ROWS = 20


class Row(NamedTuple):
    cells: tuple[str, ...]
    sentences: list[str]
    # The worst, where the row stands for several.
    finding: Finding


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[Row]
    footer: list[str]


def tabulate(findings: Sequence[Finding]) -> Table:
    failures = [finding for finding in findings if finding.status != "close"]
    if not failures:
        measured = [
            finding.figures.rel_l2 for finding in findings if finding.figures and finding.figures.max_abs
        ]
        worst = f" The greatest relative L2 error is {brief(max(measured))}." if measured else ""
        count = "The item is" if len(findings) == 1 else f"All {len(findings):,} items are"
        return Table(f"{count} close.{worst}" if findings else "There is nothing to compare.", (), [], [])
    groups = folded(failures)
    # A folded group says more than any single row that it would displace.
    shown = sorted(
        sorted(range(len(groups)), key=lambda number: number >= _ROWS // 2 and len(groups[number][0]) == 1)[
            :_ROWS
        ]
    )
    left_out = len(failures) - sum(len(groups[number][0]) for number in shown)
    footer = [f"... and {left_out:,} more."] if left_out else []
    rows = [row_of(*groups[number]) for number in shown]
    return Table(f"{headline(failures, len(findings), 'item')}.", COLUMNS, rows, footer)


def row_of(members: list[Finding], sentence: str) -> Row:
    worst = members[0]
    measured = [member.figures for member in members if member.figures]
    numbers = ["", "", ""]
    if measured:
        numbers[0] = (
            f"{sum(each.mismatches for each in measured):,} / {sum(each.numel for each in measured):,}"
        )
        if peaks := [each.max_abs[0] for each in measured if each.max_abs]:
            numbers[1:] = brief(max(peaks)), brief(max(each.rel_l2 for each in measured))
    if not sentence:
        return Row((name_of(worst.path), worst.status, *numbers), list(explanation(worst)), worst)
    noun = "tensors" if len(measured) == len(members) else "items"
    return Row((f"{len(members):,} {noun}", worst.status, *numbers), [sentence, names(members)], worst)


def render(table: Table) -> str:
    return "\n".join([table.title, *_lines(table), *table.footer])


def _lines(table: Table) -> Iterator[str]:
    if not table.rows:
        return
    widths = [
        max(map(len, column))
        for column in zip(table.columns, *(row.cells for row in table.rows), strict=True)
    ]

    def aligned(cells: Sequence[str]) -> str:
        padded = (
            f"{cell:{side}{width}}" for cell, side, width in zip(cells, ALIGNMENTS, widths, strict=False)
        )
        return "  ".join(padded).rstrip()

    yield ""
    yield aligned(table.columns)
    for row in table.rows:
        yield aligned(row.cells)
        yield from (f"    {sentence}" for sentence in row.sentences)
