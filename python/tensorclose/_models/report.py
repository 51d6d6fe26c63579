"""A report in the order of execution, which shows where two models part and how the error grows."""

from __future__ import annotations

import math

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.report import RemarkedReport
from tensorclose._reports.text import COLUMNS, Row, Table, row_of
from tensorclose._reports.wording import headline

# The rows before the first failure, straight after it, and spread over the rest.
_BEFORE, _AFTER, _SPREAD = 3, 3, 10
# The bar has two marks for each power of ten from here.
_LEAST_ERROR, _LONGEST_BAR = 1e-8, 18


class LayerReport(RemarkedReport):
    def _table(self) -> Table:
        # A pair of Nones, for one, shows nothing.
        findings = [each for each in self._findings if each.metrics or not each.is_close]
        failing = [place for place, finding in enumerate(findings) if not finding.is_close]
        if failing:
            first = failing[0]
            count = headline(failing, len(self._findings), "output")
            title = f"The models part at {name_of(findings[first].path)}: {count}."
            near = range(max(0, first - _BEFORE), min(len(findings), first + _AFTER + 1))
        else:
            first, near = -1, range(0)
            title = super()._table().title
        rest = [place for place in range(near.stop, len(findings)) if findings[place].metrics]
        # Counted from the end, so that the models' own output is among them.
        spread = rest[:: -math.ceil(len(rest) / _SPREAD)] if rest else []
        rows = [_row(findings[place], explained=place == first) for place in sorted([*near, *spread])]
        footer = list(self._remarks)
        if len(rows) < len(self._findings):
            footer.insert(
                0, f"{len(rows)} of {len(self._findings):,} outputs are shown, in the order of execution."
            )
        return Table(title, ("output", "status", *COLUMNS[2:], "(log scale)"), rows, footer, findings)


def _row(finding: Finding, explained: bool) -> Row:
    row = row_of([finding], "")
    error = finding.metrics.rel_l2 if finding.metrics else 0
    marks = 2 * math.log10(max(error, _LEAST_ERROR) / _LEAST_ERROR)
    bar = "#" * math.ceil(min(marks, _LONGEST_BAR))
    return row._replace(cells=(*row.cells, bar), sentences=row.sentences if explained else [])
