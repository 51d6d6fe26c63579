"""The body of a model's report: a chart for each pass, and every output in running order."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorclose._reports.finding import Finding
from tensorclose._reports.page.depth_chart import depth_chart
from tensorclose._reports.page.listing import Listing, in_turns
from tensorclose._reports.page.rows import head
from tensorclose._reports.text import COLUMNS

# A pass with no more findings than this has no folds.
_MOST_WITHOUT_FOLDS = 16
# Otherwise, so many failures stay in sight, and so many findings before the first.
_FAILURES_IN_SIGHT, _BEFORE = 6, 2


class _Pass(NamedTuple):
    title: str
    noun: str
    places: range
    failing: list[int]

    def in_sight(self) -> list[int]:
        """The places that no fold hides."""
        if len(self.places) <= _MOST_WITHOUT_FOLDS:
            return list(self.places)
        before = [place for first in self.failing[:1] for place in range(first - _BEFORE, first)]
        wanted = [*self.failing[:_FAILURES_IN_SIGHT], *before, self.places[-1]]
        return [place for place in wanted if place in self.places]


def model_body(findings: Sequence[Finding]) -> tuple[str, list[str]]:
    """The HTML, and the sentences on what it leaves out."""
    passes = list(_passes(findings))
    # A notebook may show one report twice, and a link must lead to the row of its own copy.
    listing = Listing(findings, _by_interest(findings, passes), anchor=f"tc-{secrets.token_hex(4)}")
    first = next((place for each in passes for place in each.failing), -1)
    charts = (depth_chart(each.title, each.noun, findings, each.places, listing) for each in passes)
    parts = [f'<div class="tc-charts">{"".join(charts)}</div>']
    for each in passes:
        columns = each.noun, "status", *COLUMNS[2:], *["baseline"] * listing.has_baseline
        entries = listing.entries(each.places, each.noun, each.in_sight(), opened=first)
        parts.append(f"<h3>{each.noun.capitalize()}s</h3>{head(columns)}{entries}")
    return "".join(parts), list(listing.limits())


def _passes(findings: Sequence[Finding]) -> Iterator[_Pass]:
    everywhere = range(len(findings))
    turn = next((place for place in everywhere if findings[place].is_gradient), len(findings))
    for title, noun, places in (
        ("Forward pass", "output", everywhere[:turn]),
        ("Backward pass", "gradient", everywhere[turn:]),
    ):
        if places:
            yield _Pass(title, noun, places, [place for place in places if not findings[place].is_close])


def _by_interest(findings: Sequence[Finding], passes: Sequence[_Pass]) -> Iterator[int]:
    """What is in sight, then the earliest and the worst failures in turns, then what is near the first."""
    failing = [place for each in passes for place in each.failing]
    for each in passes:
        yield from each.in_sight()
    yield from in_turns(failing, sorted(failing, key=lambda place: -findings[place].severity))
    first = failing[0] if failing else len(findings)
    yield from sorted(range(len(findings)), key=lambda place: abs(place - first))
