"""Values that did not fit: they were cut off at a bound, or overflowed round the range of an integer."""

from __future__ import annotations

import math

import numpy as np

from tensorclose._base.cause import Cause
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.evidence import LEAST_DISTINCT, LEAST_FOR_A_PATTERN, Evidence
from tensorclose._causes.pieces import all_pieces
from tensorclose._causes.remainder import as_inexact, leaves_only_noise

# So many values must have been cut off at one bound, and so many left as they were.
_LEAST_CLAMPED, _LEAST_INSIDE = 3, 8
_WIDTHS = (8, 16, 32)


def clamped(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if metrics.numel < LEAST_FOR_A_PATTERN or evidence.has_complex or metrics.nonfinite_mismatches:
        return None
    worst = metrics.worst[: metrics.mismatches or None]
    bounds = {each.actual for each in worst}
    # The worst elements have the same value or two in actual, and different ones in expected.
    if (
        len(bounds) > 2
        or len(worst) < _LEAST_CLAMPED
        or len({each.expected for each in worst}) <= len(bounds)
    ):
        return None
    low, high = math.inf, -math.inf
    for piece in all_pieces(evidence):
        values = as_inexact(piece.actual)
        low, high = np.fmin.reduce(values, None, initial=low), np.fmax.reduce(values, None, initial=high)
    if not bounds <= {low, high}:
        return None
    below = above = inside = 0
    for actual, expected, _ in all_pieces(evidence):
        below += int(((actual == low) & (expected < low)).sum())
        above += int(((actual == high) & (expected > high)).sum())
        inside += int(((low < actual) & (actual < high)).sum())
    if inside < _LEAST_INSIDE or not leaves_only_noise(
        evidence, all_pieces(evidence), lambda piece: as_inexact(piece.expected).clip(low, high)
    ):
        return None
    # The least or the greatest value may lie beyond its twin by noise alone, so a bound needs several.
    named = [
        f"{side} at {bound:.6g}"
        for side, bound, count in (("below", low, below), ("above", high, above))
        if count >= _LEAST_CLAMPED or bound in bounds
    ]
    return Cause(CauseKind.CLAMPED, f"Actual is expected cut off {' and '.join(named)}.")


def wrapped(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    if metrics.mismatches < 2 or metrics.nonfinite_mismatches or evidence.has_complex:
        return None
    worst = metrics.worst[: metrics.mismatches]
    if any(not each.error or (each.actual - each.expected).real % 2 ** _WIDTHS[0] for each in worst):
        return None
    # Zeros in place of round numbers, such as masked scores, would fit too.
    if len({each.actual for each in worst}) < min(LEAST_DISTINCT, len(worst)):
        return None
    for bits in _WIDTHS:
        for name in (f"uint{bits}", f"int{bits}"):
            if all(_is_wrapped(piece.actual, piece.expected, name) for piece in all_pieces(evidence)):
                return Cause(CauseKind.WRAPPED, f"Actual is expected wrapped round the range of {name}.")
    return None


def _is_wrapped(actual: np.ndarray, expected: np.ndarray, dtype: str) -> bool:
    integers = expected if expected.dtype.kind in "iu" else expected.astype(np.int64)
    return bool(((integers == expected) & (integers.astype(dtype) == actual)).all())
