"""A report in the order of execution, which shows where two models part and how the error grows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from tensorclose._base.paths import name_of
from tensorclose._models.walk import OUTPUT
from tensorclose._reports.finding import Finding
from tensorclose._reports.report import RemarkedReport
from tensorclose._reports.text import ALIGNMENTS, COLUMNS, Row, Table, have_a_baseline, row_of, with_baseline
from tensorclose._reports.wording import headline

# The rows before the first failure, straight after it, and spread over the rest.
_BEFORE, _AFTER, _SPREAD = 3, 3, 10
# Under isolation each failure has a cause of its own, and so many are shown.
_ISOLATED_FAILURES = 10
# Without isolation, right gradients have been seen to err by up to so many times the baseline's error.
_NEAR_THE_BASELINE = 5
# The bar has two marks for each power of ten from here.
_LEAST_ERROR, _LONGEST_BAR = 1e-8, 18


class LayerReport(RemarkedReport):
    def __init__(self, findings: Sequence[Finding], remarks: Sequence[str], is_isolated: bool) -> None:
        super().__init__(findings, remarks)
        self._is_isolated = is_isolated

    def _table(self) -> Table:
        # A pair of Nones, for one, shows nothing.
        findings = [each for each in self._findings if each.metrics or not each.is_close]
        failing = [place for place, finding in enumerate(findings) if not finding.is_close]
        explained = failing[: _ISOLATED_FAILURES if self._is_isolated else 1]
        has_baseline = have_a_baseline(findings)
        rows = [
            _row(findings[place], place in explained, has_baseline) for place in _shown(findings, explained)
        ]
        noun = "outputs and gradients" if self._findings[-1].is_gradient else "outputs"
        left_out = f"{len(rows)} of {len(self._findings):,} {noun} are shown, in the order of execution."
        title = self._title_for(findings[failing[0]]) if failing else super()._table().title
        columns = ("output", "status", *COLUMNS[2:], *["baseline"] * has_baseline, "(log scale)")
        return Table(
            title,
            columns,
            rows,
            [*self._remarks, *(self._advice_for(findings[failing[0]]) if failing else ())],
            left_out if len(rows) < len(self._findings) else "",
            by_depth=findings,
            alignments=ALIGNMENTS + ">" * has_baseline + "<",
        )

    def _advice_for(self, first: Finding) -> Iterator[str]:
        baseline = first.metrics and first.metrics.baseline_rel_l2
        if baseline and not self._is_isolated and first.severity < _NEAR_THE_BASELINE * baseline:
            yield "So near the baseline, a failure may be the rounding of earlier layers. isolate=True tells."

    def _title_for(self, first: Finding) -> str:
        group = [each for each in self._findings if each.is_gradient == first.is_gradient]
        failures = [each for each in group if not each.is_close]
        if not first.is_gradient:
            return f"The models part at {name_of(first.path)}: {headline(failures, len(group), 'output')}."
        # The gradient at a module's output is made by whatever uses that output.
        is_given = first.path[2:3] == (OUTPUT,)
        place = (
            f"in the code that follows {name_of(first.path[1:2])}"
            if is_given
            else f"at {name_of(first.path[1:])}"
        )
        count = headline(failures, len(group), "gradient")
        return f"The outputs are close, and the backward passes part {place}: {count}."


def _shown(findings: list[Finding], explained: list[int]) -> list[int]:
    """The places of the rows. They lead with the first failure, after the few outputs before it."""
    first = explained[0] if explained else 0
    near = range(max(0, first - _BEFORE), min(len(findings), first + _AFTER + 1)) if explained else range(0)
    rest = [place for place in range(near.stop, len(findings)) if findings[place].metrics]
    # Counted from the end, so that the models' own output is among them.
    spread = rest[:: -math.ceil(len(rest) / _SPREAD)] if rest and len(explained) < 2 else []
    return sorted({*near, *explained, *spread})


def _row(finding: Finding, is_explained: bool, has_baseline: bool) -> Row:
    row, metrics = row_of([finding], ""), finding.metrics
    error = metrics.rel_l2 if metrics else 0
    marks = 2 * math.log10(max(error, _LEAST_ERROR) / _LEAST_ERROR)
    bar = "#" * math.ceil(min(marks, _LONGEST_BAR))
    cells = (*(with_baseline(row) if has_baseline else row).cells, bar)
    return row._replace(cells=cells, sentences=row.sentences if is_explained else [])
