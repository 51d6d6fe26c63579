"""The hint of an option that would make a call pass."""

from __future__ import annotations

from collections.abc import Iterable

from tensorclose._reports.finding import Finding

# A leaf has this among its remarks if the option is all that it lacks.
EQUAL_NAN_HINT = "The mismatches are NaN on both sides: equal_nan=True would pass."
_AS_FLAG = EQUAL_NAN_HINT.replace("equal_nan=True", "--equal-nan")


def hint_holds(failures: Iterable[Finding]) -> bool:
    """Whether the hint is true of the whole call that has these failures."""
    return all(EQUAL_NAN_HINT in failure.remarks for failure in failures)


def hints_in(finding: Finding) -> list[str]:
    return [remark for remark in finding.remarks if remark in (EQUAL_NAN_HINT, _AS_FLAG)]


def with_hint_as_flag(findings: list[Finding]) -> list[Finding]:
    """All findings of a call, with the hint in the command's words if it holds."""
    if not hint_holds(finding for finding in findings if not finding.is_close):
        return findings
    return [each if each.is_close else without_hint(each).with_remarks(_AS_FLAG) for each in findings]


def without_hint(finding: Finding) -> Finding:
    if EQUAL_NAN_HINT not in finding.remarks:
        return finding
    return finding._replace(remarks=tuple(each for each in finding.remarks if each != EQUAL_NAN_HINT))
