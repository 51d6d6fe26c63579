"""The explanation that goes under an assertion's message."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorclose._paths import name_of
from tensorclose._reports.findings import Finding
from tensorclose._reports.wording import brief, folded, headline, names, worst_element

_OTHERS_SHOWN = 8


def notes(failures: Sequence[Finding], total: int, noun: str) -> Iterator[str]:
    """The first failure is the one that the message is about."""
    first, *others = failures
    if total > 1:
        yield f"{headline(failures, total, noun)}: {names(failures)}"
    yield from (cause.text for cause in first.causes)
    if first.figures and first.figures.worst and first.shape and first.status == "values":
        yield worst_element(first.figures)
    yield from first.remarks
    yield from about_others(others)


def about_others(failures: Sequence[Finding]) -> Iterator[str]:
    groups = folded(failures) if failures else []
    for members, sentence in groups[:_OTHERS_SHOWN]:
        if sentence:
            yield f"{len(members):,} more, such as {name_of(members[0].path)}: {sentence}"
        else:
            yield f"{name_of(members[0].path)}: {_in_a_line(members[0])}"


def _in_a_line(finding: Finding) -> str:
    if finding.causes:
        return " ".join(cause.text for cause in finding.causes)
    if finding.status == "values" and finding.figures and finding.shape:
        figures = finding.figures
        count = f"{figures.mismatches:,} of {figures.numel:,}"
        return f"{count} elements mismatch. Relative L2 error {brief(figures.rel_l2)}."
    return f"The {finding.status} differ{'s' * (finding.status != 'values')}."
