"""A report as plain text: a table, worst first, that folds what is alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tensorclose._base.paths import name_of
from tensorclose._base.vocabulary import Status
from tensorclose._reports.finding import Finding
from tensorclose._reports.hints import hints_in
from tensorclose._reports.wording import brief, exceeded_norm, explanation, folded, headline, names

COLUMNS = ("item", "differs in", "mismatches", "max abs", "rel L2")
ALIGNMENTS = "<<>>>"
_ROWS = 20


class Role(Enum):
    """What a line is, for a terminal to colour it by."""

    TITLE = auto()
    HEADER = auto()
    ROW = auto()
    SENTENCE = auto()
    FOOTER = auto()


class Line(NamedTuple):
    role: Role
    text: str


class Row(NamedTuple):
    cells: tuple[str, ...]
    sentences: list[str]
    # Where the row stands for several findings, the worst of them.
    finding: Finding


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[Row]
    footer: list[str]
    # The sentence on the findings that have no row, if there are any.
    left_out: str = ""
    # For a model, all findings in running order: its outputs, and then any gradients, last layer first.
    by_depth: Sequence[Finding] = ()
    alignments: str = ALIGNMENTS


def tabulate(findings: Sequence[Finding]) -> Table:
    failures = [finding for finding in findings if not finding.is_close]
    if not failures:
        measured = [
            finding.metrics.rel_l2 for finding in findings if finding.metrics and finding.metrics.max_abs
        ]
        worst = f" The greatest relative L2 error is {brief(max(measured))}." if measured else ""
        count = "The item is" if len(findings) == 1 else f"All {len(findings):,} items are"
        return Table(f"{count} close.{worst}" if findings else "There is nothing to compare.", (), [], [])
    groups = folded(failures)
    # The worst half of the rows is kept. For the rest, groups come before single findings.
    by_priority = sorted(
        range(len(groups)), key=lambda number: number >= _ROWS // 2 and len(groups[number].members) == 1
    )
    kept = [groups[number] for number in sorted(by_priority[:_ROWS])]
    left_out = len(failures) - sum(len(group.members) for group in kept)
    more = f"... and {left_out:,} more." if left_out else ""
    rows = [row_of(*group) for group in kept]
    return Table(f"{headline(failures, len(findings), 'item')}.", COLUMNS, rows, [], more)


def row_of(members: list[Finding], sentence: str) -> Row:
    worst = members[0]
    measured = [member.metrics for member in members if member.metrics]
    numbers = ["", "", ""]
    if measured:
        mismatches = sum(each.mismatches for each in measured)
        # Where the values fail only as a whole, "0 / 64" would read as a pass.
        if mismatches or worst.status is not Status.VALUES:
            numbers[0] = f"{mismatches:,} / {sum(each.numel for each in measured):,}"
        if peaks := [each.max_abs.value for each in measured if each.max_abs]:
            numbers[1:] = brief(max(peaks)), brief(max(each.rel_l2 for each in measured))
    if not sentence:
        return Row((name_of(worst.path), worst.status, *numbers), list(explanation(worst)), worst)
    noun = "tensors" if len(measured) == len(members) else "items"
    return Row(
        (f"{len(members):,} {noun}", worst.status, *numbers),
        [*exceeded_norm(members), sentence, *hints_in(worst), names(members)],
        worst,
    )


def have_a_baseline(findings: Sequence[Finding]) -> bool:
    return any(each.metrics and each.metrics.baseline_rel_l2 is not None for each in findings)


def with_baseline(row: Row) -> Row:
    """The row with one more cell, for the baseline's error."""
    error = row.finding.metrics and row.finding.metrics.baseline_rel_l2
    return row._replace(cells=(*row.cells, "" if error is None else brief(error)))


def lines(table: Table) -> list[Line]:
    footer = [table.left_out, *table.footer] if table.left_out else table.footer
    return [Line(Role.TITLE, table.title), *_body(table), *(Line(Role.FOOTER, text) for text in footer)]


def _body(table: Table) -> Iterator[Line]:
    if not table.rows:
        return
    widths = [
        max(map(len, column))
        for column in zip(table.columns, *(row.cells for row in table.rows), strict=True)
    ]

    def aligned(cells: Sequence[str]) -> str:
        padded = (
            f"{cell:{side}{width}}" for cell, side, width in zip(cells, table.alignments, widths, strict=True)
        )
        return "  ".join(padded).rstrip()

    yield Line(Role.ROW, "")
    yield Line(Role.HEADER, aligned(table.columns))
    for row in table.rows:
        yield Line(Role.ROW, aligned(row.cells))
        yield from (Line(Role.SENTENCE, f"    {sentence}") for sentence in row.sentences)
