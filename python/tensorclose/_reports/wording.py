"""The phrases that notes, text and HTML share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorclose._base.paths import name_of
from tensorclose._base.text import printable
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._metrics.metrics import Metrics
from tensorclose._reports.finding import Finding

# So many findings that are alike make one entry.
_FOLDED_FROM = 4
_NAMED = 3
_LONGEST_DETAIL = 240
# The text of these causes has numbers in it, so their findings fold under a general sentence.
_IN_GENERAL = {
    CauseKind.NOISE: "The differences are rounding noise.",
    CauseKind.RENAMED: "Renamed: the other side has the values under another key.",
    CauseKind.NONFINITE: "Some mismatches are NaN or infinite.",
}


class Group(NamedTuple):
    """Findings that are alike, worst first."""

    members: list[Finding]
    # What holds for all of them. It is empty for a finding that stands alone.
    sentence: str


def brief(number: float) -> str:
    """A number with two digits, such as 0.24 or 2.4e-2."""
    if number == 0 or not math.isfinite(number):
        return f"{number:g}"
    digits, exponent = f"{number:.1e}".split("e")
    return (
        f"{number:.2g}"
        if exponent in ("-01", "+00", "+01") and abs(number) < 99.5
        else f"{digits}e{int(exponent)}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def told_apart(one: complex, other: complex) -> tuple[str, str]:
    """Two values, with as few digits as show that they differ."""
    for digits in (3, 5, 7, 9, 17):
        texts = [
            str(value) if isinstance(value, int) else _in_digits(value, digits) for value in (one, other)
        ]
        if texts[0] != texts[1]:
            break
    return texts[0], texts[1]


def _in_digits(value: complex, digits: int) -> str:
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if isinstance(value, float) and "e+" in text and abs(value) < 1e6 else text


def worst_element(metrics: Metrics) -> str:
    worst = metrics.worst[0]
    one, other = told_apart(worst.actual, worst.expected)
    scope = " over the finite pairs" if metrics.nonfinite_mismatches else ""
    norm = f" Relative L2 error {brief(metrics.rel_l2)}{scope}." if metrics.max_abs else ""
    return f"Worst: {list(worst.index) if worst.index else 'the value'} is {one}, expected {other}.{norm}"


def listed(texts: Sequence[str], most: int = _NAMED) -> str:
    """The first few of a user's names, as plain text."""
    return _first_of([printable(text) for text in texts[:most]], len(texts))


def names(findings: Sequence[Finding]) -> str:
    return _first_of([name_of(finding.path) for finding in findings[:_NAMED]], len(findings))


def _first_of(shown: list[str], total: int) -> str:
    more = total - len(shown)
    return ", ".join(shown) + f" and {more:,} more" * (more > 0)


def headline(failures: Sequence[object], total: int, noun: str) -> str:
    return f"{len(failures):,} of {total:,} {noun}{'s' * (total != 1)} differ{'s' * (len(failures) == 1)}"


def _detail_in_a_line(finding: Finding) -> str:
    return printable(" ".join(finding.detail.split()), _LONGEST_DETAIL)


def other_name(finding: Finding) -> Iterator[str]:
    if finding.other_name:
        yield f"In actual this is {finding.other_name}."


def exceeded_norm(findings: Sequence[Finding]) -> Iterator[str]:
    """The sentence that gives `max_rel_l2`, if all of these findings exceed it."""
    limit = findings[0].exceeded_rel_l2
    if limit is not None and all(finding.exceeded_rel_l2 == limit for finding in findings):
        yield f"The relative L2 error is beyond max_rel_l2={limit}."


def explanation(finding: Finding) -> Iterator[str]:
    """The sentences about one failure."""
    yield from other_name(finding)
    if finding.detail:
        yield _detail_in_a_line(finding)
    yield from exceeded_norm([finding])
    yield from finding.objections
    yield from (cause.text for cause in finding.causes)
    if (
        finding.metrics
        and finding.metrics.worst
        and finding.shape
        and (finding.metrics.mismatches or not finding.detail)
    ):
        yield worst_element(finding.metrics)
    yield from finding.remarks


def folded(failures: Sequence[Finding]) -> list[Group]:
    """The failures in groups, worst first."""
    alike: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in sorted(failures, key=lambda finding: -finding.severity):
        sentence = " ".join(_IN_GENERAL.get(cause.kind, cause.text) for cause in finding.causes)
        if not sentence and finding.status is not Status.VALUES:
            sentence = _detail_in_a_line(finding)
        alike[finding.status, sentence].append(finding)
    groups = []
    for (_, sentence), members in alike.items():
        foldable = sentence and len(members) >= _FOLDED_FROM
        groups += [Group(members, sentence)] if foldable else [Group([member], "") for member in members]
    return sorted(groups, key=lambda group: -group.members[0].severity)
