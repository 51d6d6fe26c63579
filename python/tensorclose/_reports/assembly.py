"""From the leaves of a walk to the findings of a report."""

from __future__ import annotations

from collections.abc import Iterable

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


def findings_of(leaves: Iterable[Pair | ErrorMeta]) -> list[Finding]:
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
    """To the precision of bfloat16, since a renamed checkpoint is often a rounded one too."""
    # Comparing those could communicate, which the other ranks would not expect.
    if any(map(is_dtensor, everything_in((actual, expected), in_objects=True))):
        return False
    options = Options(
        rtol=2**-7, atol=1e-7, equal_nan=True, check_dtype=False, check_device=False, strict=False
    )
    try:
        leaves = OptionWalk(options).leaves(actual, expected)
        return all(isinstance(leaf, Pair) and _has_values(leaf) and not failure_of(leaf) for leaf in leaves)
    except (ValueError, RuntimeError):
        return False


def _has_values(pair: Pair) -> bool:
    return not isinstance(pair, ArrayPair) or pair._has_values()
