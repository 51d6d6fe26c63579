"""The explanation that goes under an assertion's message."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorclose._base.paths import name_of
from tensorclose._base.vocabulary import Status
from tensorclose._metrics.metrics import Metrics
from tensorclose._reports.finding import Finding
from tensorclose._reports.wording import brief, folded, headline, names, other_name, worst_element

OTHERS_SHOWN = 8


def notes(failures: Sequence[Finding], explained: Sequence[Finding], total: int, noun: str) -> Iterator[str]:
    """The notes about some failures among `total` leaves.

    `explained` has those whose causes were sought: first the one that the message is about, then the worst.
    """
    first, *others = explained
    if total > 1:
        yield f"{headline(failures, total, noun)}: {names(failures)}"
    yield from other_name(first)
    yield from (cause.text for cause in first.causes)
    if first.metrics and first.metrics.worst and first.shape and first.status is Status.VALUES:
        yield worst_element(first.metrics)
        yield from _greatest_finite_error(first.metrics)
    yield from first.remarks
    yield from about_others(others, are_all=len(explained) == len(failures))


def _greatest_finite_error(metrics: Metrics) -> Iterator[str]:
    """What a NaN or an infinity hides, by taking the place of the greatest difference in torch's message."""
    if metrics.nonfinite_mismatches and (peak := metrics.max_abs) and peak.value:
        yield f"Greatest finite error: {peak.value:g} at {list(peak.index)}."


def about_others(failures: Sequence[Finding], are_all: bool = True) -> Iterator[str]:
    groups = folded(failures) if failures else []
    for members, sentence in groups[:OTHERS_SHOWN]:
        if sentence:
            count = f"{len(members):,}" if are_all else f"At least {len(members):,}"
            yield f"{count} more, such as {name_of(members[0].path)}: {sentence}"
        else:
            yield f"{name_of(members[0].path)}: {_in_a_line(members[0])}"


def _in_a_line(finding: Finding) -> str:
    if finding.causes:
        return " ".join(cause.text for cause in finding.causes)
    if finding.objections:
        return finding.objections[0]
    if finding.status is Status.VALUES and finding.metrics and finding.shape:
        metrics = finding.metrics
        count = f"{metrics.mismatches:,} of {metrics.numel:,}"
        return f"{count} elements mismatch. Relative L2 error {brief(metrics.rel_l2)}."
    return f"The {finding.status} differ{'s' * (not finding.status.endswith('s'))}."
