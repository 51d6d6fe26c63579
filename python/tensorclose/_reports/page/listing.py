"""Many findings as a list that stays small: which get how much, and what is folded away."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.markup import as_text, counted
from tensorclose._reports.page.rows import opening_row, plain_line
from tensorclose._reports.text import Row, row_of
from tensorclose._reports.wording import brief

# So many findings have a map and a histogram, are rows that open, and are listed at all.
DRAWN, OPENING, LISTED = 40, 500, 20_000
_SHORTEST_FOLD, _LONGEST_FOLD = 3, 500


class Listing:
    """Findings are known by their places in `findings`."""

    def __init__(self, findings: Sequence[Finding], by_interest: Iterable[int], anchor: str = "") -> None:
        """`by_interest` has every place, perhaps more than once. With `anchor`, links can lead to rows."""
        self._findings, self._anchor = findings, anchor
        self._ranks = {place: rank for rank, place in enumerate(islice(dict.fromkeys(by_interest), LISTED))}
        measured = [findings[place].metrics for place in self._ranks]
        self.has_baseline = any(each and each.baseline_rel_l2 is not None for each in measured)

    def anchor_of(self, place: int) -> str:
        """The id within a finding's row. It is empty where there is none."""
        return f"{self._anchor}-{place}" if self._anchor and self._ranks.get(place, OPENING) < OPENING else ""

    def entries(self, places: range, noun: str, unfolded: Iterable[int] = (), opened: int = -1) -> str:
        """The findings at some places, in order. All but those that are `unfolded` lie in folds."""
        listed = [place for place in places if place in self._ranks]
        parts = []
        for is_unfolded, group in groupby(listed, set(unfolded).__contains__):
            run = list(group)
            if is_unfolded or len(run) < _SHORTEST_FOLD:
                parts += [self._entry(place, is_open=place == opened) for place in run]
            else:
                parts.append(self._fold(run, noun))
        return "".join(parts)

    def limits(self) -> Iterator[str]:
        """The sentences that say what the page leaves out."""
        total = len(self._findings)
        if total > DRAWN:
            yield f"To keep the page small, {DRAWN} of these {total:,} rows have a map and a histogram."
        if total > OPENING:
            yield f"Only {OPENING} rows open. The others are one line each."
        if total > LISTED:
            yield f"Only {LISTED:,} are listed, failures before others. to_dict() and --json have all."

    def _entry(self, place: int, is_open: bool = False) -> str:
        finding, rank = self._findings[place], self._ranks[place]
        if rank >= OPENING:
            return plain_line(finding)
        row = with_baseline(row_of([finding], "")) if self.has_baseline else row_of([finding], "")
        if finding.is_close and finding.metrics and not finding.metrics.finite_unequal:
            # Equal arrays have no worst element.
            row = row._replace(sentences=list(finding.remarks))
        return opening_row(row, rank < DRAWN, is_open, self.anchor_of(place))

    def _fold(self, places: Sequence[int], noun: str) -> str:
        failing = sum(not self._findings[place].is_close for place in places)
        if not failing:
            verdict = "all close"
        else:
            count = "all" if failing == len(places) else f"{failing:,}"
            verdict = f'<span class="tc-count">{count} differ{"s" * (failing == 1)}</span>'
        if len(places) > _LONGEST_FOLD:
            length = math.ceil(len(places) / math.ceil(len(places) / _LONGEST_FOLD))
            inner = [self._fold(places[at : at + length], noun) for at in range(0, len(places), length)]
        else:
            inner = [self._entry(place) for place in places]
        first, last = (as_text(name_of(self._findings[places[end]].path)) for end in (0, -1))
        return (
            f'<details class="tc-fold"><summary>{counted(len(places), noun)}, {verdict} '
            f'<span class="tc-note"><bdi>{first}</bdi> to <bdi>{last}</bdi></span></summary>'
            f"{''.join(inner)}</details>"
        )


def with_baseline(row: Row) -> Row:
    """The row with one more cell, for the baseline's error."""
    error = row.finding.metrics and row.finding.metrics.baseline_rel_l2
    return row._replace(cells=(*row.cells, "" if error is None else brief(error)))


def in_turns(*orders: Iterable[int]) -> Iterator[int]:
    """One place from each of several orders of the same places, then the next from each."""
    return chain.from_iterable(zip(*orders, strict=True))
