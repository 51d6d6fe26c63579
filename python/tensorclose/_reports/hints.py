"""The hint of an option that would make a call pass."""

from __future__ import annotations

from collections.abc import Iterable

from tensorclose._reports.finding import Finding

# A leaf has this among its remarks if the option is all that it lacks.
EQUAL_NAN_HINT = "The mismatches are NaN on both sides: equal_nan=True would pass."


def hint_holds(failures: Iterable[Finding]) -> bool:
    """Whether the hint is true of the whole call that has these failures."""
    return all(EQUAL_NAN_HINT in failure.remarks for failure in failures)


def without_hint(finding: Finding) -> Finding:
    if EQUAL_NAN_HINT not in finding.remarks:
        return finding
    return finding._replace(remarks=tuple(each for each in finding.remarks if each != EQUAL_NAN_HINT))
