"""The text of a mismatch in values, byte for byte as torch words it."""

import math
from collections.abc import Callable

from tensorclose._summary import Summary

Identifier = str | Callable[[str], str] | None


def make_scalar_mismatch_msg(
    actual: complex, expected: complex, *, rtol: float, atol: float, identifier: Identifier = None
) -> str:
    """The message for two numbers that are not close. `identifier` replaces or rewrites "Scalars"."""
    absolute, relative = _differences(actual, expected)
    verdict, absolute_limit, relative_limit = _limits(rtol, atol)
    return (
        f"{_subject('Scalars', identifier)} are not {verdict}!\n\n"
        f"Expected {_shown(expected)} but got {_shown(actual)}.\n"
        f"Absolute difference: {_shown(absolute)}{absolute_limit}\n"
        f"Relative difference: {relative}{relative_limit}"
    )


def describe_differences(
    summary: Summary, numel: int, rtol: float, atol: float, identifier: Identifier
) -> str:
    verdict, absolute_limit, relative_limit = _limits(rtol, atol)
    absolute, relative = summary.absolute, summary.relative
    return (
        f"{_subject('Tensor-likes', identifier)} are not {verdict}!\n\n"
        f"{_count(summary, numel)}\n"
        f"Greatest absolute difference: {absolute.value} at index {absolute.index}{absolute_limit}\n"
        f"Greatest relative difference: {relative.value} at index {relative.index}{relative_limit}"
    )


def describe_first_mismatch(summary: Summary, numel: int, identifier: Identifier) -> str:
    """The shorter message, for dtypes in which torch cannot subtract."""
    return (
        f"{_subject('Tensor-likes', identifier)} are not 'equal'!\n\n"
        f"{_count(summary, numel)}\n"
        f"The first mismatched element is at index {summary.first}."
    )


def _shown(number: complex) -> str:
    try:
        return f"{number}"
    except ValueError:
        # Python refuses to print an integer of thousands of decimal digits.
        return f"{number:#x}"


def _subject(default: str, identifier: Identifier) -> str:
    if identifier is None:
        return default
    return identifier(default) if callable(identifier) else identifier


def _count(summary: Summary, numel: int) -> str:
    return f"Mismatched elements: {summary.mismatches} / {numel} ({summary.mismatches / numel:.1%})"


def _limits(rtol: float, atol: float) -> tuple[str, str, str]:
    if rtol == 0 and atol == 0:
        return "equal", "", ""
    return "close", f" (up to {atol} allowed)", f" (up to {rtol} allowed)"


def _differences(actual: complex, expected: complex) -> tuple[float, float]:
    """Python's arithmetic, with infinity where that overflows."""
    absolute = relative = math.inf
    try:
        absolute = abs(actual - expected)
        relative = absolute / abs(expected) if expected != 0 else math.inf
    except OverflowError:
        pass
    return absolute, relative
