"""The text of a mismatch in values. Where torch has a message, it is torch's byte for byte."""

import math
from collections.abc import Iterator

from tensorclose._arrays.kinds import Identifier
from tensorclose._base.magnitude import magnitude
from tensorclose._base.text import shown
from tensorclose._metrics.metrics import Metrics
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._pairs.distance import exact_distance, rounds_an_integer


def make_scalar_mismatch_msg(
    actual: complex, expected: complex, *, rtol: float, atol: float, identifier: Identifier = None
) -> str:
    """The message for two numbers that are not close. `identifier` replaces or rewrites "Scalars"."""
    absolute, relative = _differences(actual, expected, rtol, atol)
    verdict, absolute_limit, relative_limit = _limits(rtol, atol)
    return (
        f"{_subject('Scalars', identifier)} are not {verdict}!\n\n"
        f"Expected {shown(expected)} but got {shown(actual)}.\n"
        f"Absolute difference: {shown(absolute)}{absolute_limit}\n"
        f"Relative difference: {relative}{relative_limit}"
    )


def describe_differences(
    summary: Summary, numel: int, rtol: float, atol: float, identifier: Identifier
) -> str:
    verdict, absolute_limit, relative_limit = _limits(rtol, atol)
    absolute, relative = summary.absolute, summary.relative
    return (
        f"{_subject('Tensor-likes', identifier)} are not {verdict}!\n\n"
        f"{_count(summary.mismatches, numel)}\n"
        f"Greatest absolute difference: {absolute.value} at index {absolute.index}{absolute_limit}\n"
        f"Greatest relative difference: {relative.value} at index {relative.index}{relative_limit}"
    )


def describe_first_mismatch(summary: Summary, numel: int, identifier: Identifier) -> str:
    """The shorter message, for dtypes in which torch cannot subtract."""
    return (
        f"{_subject('Tensor-likes', identifier)} are not 'equal'!\n\n"
        f"{_count(summary.mismatches, numel)}\n"
        f"The first mismatched element is at index {summary.first}."
    )


def describe_criteria(criteria: Criteria, metrics: Metrics) -> str:
    """The message for metrics that fail criteria beyond torch's, in the manner of torch's."""
    verdict = "bitwise equal" if criteria.bitwise else "close"
    return f"Tensor-likes are not {verdict}!\n\n" + "\n".join(_criteria_lines(criteria, metrics))


def _criteria_lines(criteria: Criteria, metrics: Metrics) -> Iterator[str]:
    def allowed(*limits: object) -> str:
        named = [str(limit) for limit in limits if limit is not None]
        return f" (up to {' and '.join(named)} allowed)" if named else ""

    ratio = None if criteria.max_mismatch_ratio is None else f"{100 * criteria.max_mismatch_ratio:g}%"
    if metrics.mismatches:
        yield f"{_count(metrics.mismatches, metrics.numel)}{allowed(criteria.max_mismatches, ratio)}"
    if metrics.nonfinite_mismatches:
        yield f"Mismatched NaN or infinities: {metrics.nonfinite_mismatches} (none allowed)"
    for kind, peak, limit in (
        ("absolute", metrics.max_abs, criteria.atol),
        ("relative", metrics.max_rel, criteria.rtol),
    ):
        if peak and peak.value:
            bound = allowed(limit if criteria.enforces_tolerance else None)
            yield f"Greatest {kind} difference: {peak.value} at index {peak.index}{bound}"
    if criteria.max_ulps is not None and metrics.max_ulps is not None:
        yield f"Greatest distance in ULPs: {metrics.max_ulps}{allowed(criteria.max_ulps)}"
    if metrics.mismatches and not metrics.nonfinite_mismatches:
        if criteria.outlier_atol is not None:
            worst = metrics.worst[0]
            yield f"Greatest outlier: {worst.error} at index {worst.index}{allowed(criteria.outlier_atol)}"
        if criteria.outlier_ulps is not None:
            yield f"Greatest outlier in ULPs: {metrics.mismatch_ulps}{allowed(criteria.outlier_ulps)}"
    if criteria.max_rel_l2 is not None:
        yield f"Relative L2 error: {metrics.rel_l2}{allowed(criteria.max_rel_l2)}"
    yield from metrics.objections or ()


def _subject(default: str, identifier: Identifier) -> str:
    if identifier is None:
        return default
    return identifier(default) if callable(identifier) else identifier


def _count(mismatches: int, numel: int) -> str:
    return f"Mismatched elements: {mismatches} / {numel} ({mismatches / numel:.1%})"


def _limits(rtol: float, atol: float) -> tuple[str, str, str]:
    if rtol == 0 and atol == 0:
        return "equal", "", ""
    return "close", f" (up to {atol} allowed)", f" (up to {rtol} allowed)"


def _differences(actual: complex, expected: complex, rtol: float, atol: float) -> tuple[float, float]:
    """The differences in Python's arithmetic, with infinity where that overflows."""
    absolute = relative = math.inf
    try:
        absolute = magnitude(actual - expected)
        # Where rounding an integer hides the mismatch, the message needs the exact difference.
        if (
            rounds_an_integer(actual, expected)
            and absolute < math.inf
            and absolute <= float(atol) + float(rtol) * magnitude(expected)
        ):
            absolute = exact_distance(actual, expected)
        relative = absolute / magnitude(expected) if expected != 0 else math.inf
    except OverflowError:
        pass
    return absolute, relative
