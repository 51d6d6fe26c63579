"""Many findings as a list that stays small: which get how much, and what is folded away."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.markup import escaped
from tensorclose._reports.page.rows import expandable_row, plain_line
from tensorclose._reports.text import have_a_baseline, row_of, with_baseline
from tensorclose._reports.wording import counted

# These limits keep the page small.
MOST_WITH_DRAWINGS = 40
MOST_EXPANDABLE = 500
MOST_LISTED = 20_000
_SHORTEST_FOLD, _LONGEST_FOLD = 3, 500


class Listing:
    """Findings are known by their places in `findings`."""

    def __init__(self, findings: Sequence[Finding], by_interest: Iterable[int], anchor: str = "") -> None:
        """`by_interest` has every place, perhaps more than once. With `anchor`, links can lead to rows."""
        self._findings, self._anchor = findings, anchor
        self._ranks = {
            place: rank for rank, place in enumerate(islice(dict.fromkeys(by_interest), MOST_LISTED))
        }
        self.has_baseline = have_a_baseline(findings)

    def anchor_of(self, place: int) -> str:
        """The id within a finding's row. It is empty where there is none."""
        return (
            f"{self._anchor}-{place}"
            if self._anchor and self._ranks.get(place, MOST_EXPANDABLE) < MOST_EXPANDABLE
            else ""
        )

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
        undrawn = (self._findings[place].metrics for place in list(self._ranks)[MOST_WITH_DRAWINGS:])
        if any(metrics and not metrics.are_equal for metrics in undrawn):
            yield f"To keep the page small, at most {MOST_WITH_DRAWINGS} rows have a map and a histogram."
        if total > MOST_EXPANDABLE:
            yield f"Only {MOST_EXPANDABLE} rows open. The others are one line each."
        if total > MOST_LISTED:
            yield f"Only {MOST_LISTED:,} are listed, failures before others. to_dict() and --json have all."

    def _entry(self, place: int, is_open: bool = False) -> str:
        finding, rank = self._findings[place], self._ranks[place]
        if rank >= MOST_EXPANDABLE:
            return plain_line(finding)
        row = with_baseline(row_of([finding], "")) if self.has_baseline else row_of([finding], "")
        if finding.is_close and finding.metrics and finding.metrics.are_equal:
            # Equal arrays have no worst element.
            row = row._replace(sentences=list(finding.remarks))
        return expandable_row(row, rank < MOST_WITH_DRAWINGS, is_open, self.anchor_of(place))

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
        first, last = (escaped(name_of(self._findings[places[end]].path)) for end in (0, -1))
        return (
            f'<details class="tc-fold"><summary>{counted(len(places), noun)}, {verdict} '
            f'<span class="tc-note"><bdi>{first}</bdi> to <bdi>{last}</bdi></span></summary>'
            f"{''.join(inner)}</details>"
        )


def in_turns(*orders: Iterable[int]) -> Iterator[int]:
    """One place from each of several orders of the same places, then the next from each."""
    return chain.from_iterable(zip(*orders, strict=True))
