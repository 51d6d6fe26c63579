"""From the leaves of a walk to the findings of a report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tensorclose._causes.evidence import Cause
from tensorclose._causes.renames import renamed
from tensorclose._contents import everything_in
from tensorclose._errors import ErrorMeta
from tensorclose._libraries import is_dtensor
from tensorclose._option_walk import OptionWalk, Unmatched
from tensorclose._options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import Pair
from tensorclose._reports.findings import Finding, examine, of_failure
from tensorclose._walk import failure_of

__tracebackhide__ = True


def findings_of(
    leaves: Iterable[Pair | ErrorMeta], examine: Callable[[Pair], Finding] = examine
) -> list[Finding]:
    findings: list[Finding] = []
    unmatched: dict[Unmatched, int] = {}
    for leaf in leaves:
        if isinstance(leaf, Unmatched):
            unmatched[leaf] = len(findings)
        findings.append(of_failure(leaf, leaf.id) if isinstance(leaf, ErrorMeta) else examine(leaf))
    for key, cause in renames(list(unmatched)):
        findings[unmatched[key]] = findings[unmatched[key]]._replace(causes=(cause,))
    return findings


def renames(unmatched: list[Unmatched]) -> Iterable[tuple[Unmatched, Cause]]:
    return renamed(unmatched, _hold_the_same_values)


def _hold_the_same_values(actual: object, expected: object) -> bool:
    """Equal, or equal after rounding, since a renamed checkpoint is often a rounded one too."""
    # Comparing those could communicate, which the other ranks would not expect.
    if any(map(is_dtensor, everything_in((actual, expected), in_objects=True))):
        return False

    def leaves(rtol: float, atol: float) -> Iterator[Pair | ErrorMeta]:
        lenient = dict.fromkeys(["check_dtype", "check_device", "strict"], False)
        options: dict[str, Any] = {"rtol": rtol, "atol": atol, "equal_nan": True, **lenient}
        return OptionWalk(Options(**options)).leaves(actual, expected)

    try:
        # The first test is the quick one, which most candidates fail.
        return all(map(_passes, leaves(2**-7, 1e-7))) and all(
            _passes(leaf) or _is_rounded(leaf) for leaf in leaves(0, 0)
        )
    except (ValueError, RuntimeError):
        return False


def _passes(leaf: Pair | ErrorMeta) -> bool:
    has_values = not isinstance(leaf, ArrayPair) or leaf._has_values()
    return isinstance(leaf, Pair) and has_values and not failure_of(leaf)


def _is_rounded(leaf: Pair | ErrorMeta) -> bool:
    return isinstance(leaf, Pair) and any(cause.kind == "rounded" for cause in examine(leaf).causes)
