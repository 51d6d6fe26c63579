"""The right values in the wrong places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from tensorclose._arrays.views import broadcast, is_contiguous, permuted, reshaped
from tensorclose._backends.probes import line
from tensorclose._causes.evidence import Cause, Evidence
from tensorclose._figures import quotient
from tensorclose._summary import Index

_ORDERS_TRIED = 120
_FURTHEST_SHIFT = 64
# A view that is not contiguous must be copied to be reshaped.
_COPIED_ELEMENTS = 1 << 20


def transposed(evidence: Evidence) -> Cause | None:
    actual, expected, figures = evidence.actual, evidence.expected, evidence.figures
    if len(actual.shape) < 2 or sorted(actual.shape) != sorted(expected.shape):
        return None
    _, actual_squares, expected_squares, *_ = figures.sums
    # A permutation keeps the norm.
    if (
        expected_squares[0]
        and not figures.nonfinite_mismatches
        and abs(quotient(actual_squares, expected_squares) - 1) > 0.05
    ):
        return None
    for order in itertools.islice(_orders(tuple(actual.shape), evidence.shape), _ORDERS_TRIED):
        if (qualifier := evidence.agreement(actual, permuted(expected, order))) is not None:
            moved = [dim for dim, source in enumerate(order) if dim != source]
            how = "transposed" if len(order) == 2 else f"permuted by {order}"
            if len(order) > 2 and len(moved) == 2:
                how = f"with dims {moved[0]} and {moved[1]} transposed"
            return Cause("transposed", f"Actual is expected {how}{qualifier}.")
    return None


def _orders(wanted: Index, shape: Index, taken: Index = ()) -> Iterator[Index]:
    """The orders of dimensions that turn `shape` into `wanted`, and that move an element."""
    if len(taken) == len(shape):
        moving = [dim for dim in taken if shape[dim] != 1]
        if moving != sorted(moving):
            yield taken
        return
    free = [dim for dim, size in enumerate(shape) if size == wanted[len(taken)] and dim not in taken]
    for dim in free[:1] if wanted[len(taken)] == 1 else free:
        yield from _orders(wanted, shape, (*taken, dim))


def reshaped_or_broadcast(evidence: Evidence) -> Cause | None:
    import tensorclose.shapes as shapes

    actual, expected = evidence.actual, evidence.expected
    one, other = tuple(actual.shape), evidence.shape
    if math.prod(one) == math.prod(other):
        squeezed = [size for size in one if size != 1] == [size for size in other if size != 1]
        if is_contiguous(actual):
            actual = reshaped(actual, other)
        elif squeezed or is_contiguous(expected) or math.prod(one) <= _COPIED_ELEMENTS:
            expected = reshaped(expected, one)
        else:
            return None
        text = (
            "Actual is expected but for dimensions of size 1"
            if squeezed
            else f"Actual is expected reshaped to {one}"
        )
    else:
        try:
            common = shapes.broadcast(one, other)
        except shapes.ShapeError:
            return None
        if common not in (one, other) or 0 in common:
            return None
        actual, expected = broadcast(actual, common), broadcast(expected, common)
        text = (
            f"Actual is expected broadcast to {one}"
            if common == one
            else f"Expected is actual broadcast to {other}"
        )
    qualifier = evidence.agreement(actual, expected)
    return None if qualifier is None else Cause("reshaped", f"{text}{qualifier}.")


def shifted(evidence: Evidence) -> Cause | None:
    figures, shape = evidence.figures, evidence.shape
    if figures.mismatches < 3:
        return None
    # The worst element may be one that was shifted in from outside, so the middle is tried as well.
    probes = (
        figures.worst[0][1],
        tuple((first + last) // 2 for first, last in figures.region),
        figures.worst[-1][1],
    )
    for dim in reversed(range(len(shape))):
        for shift in itertools.islice(dict.fromkeys(_likely_shifts(evidence, dim, probes)), 8):
            if math.prod(shape) // shape[dim] * (shape[dim] - abs(shift)) < 3:
                continue
            later, earlier = (
                (slice(None),) * dim + (cut,) for cut in (slice(abs(shift), None), slice(-abs(shift)))
            )
            ours, theirs = (later, earlier) if shift > 0 else (earlier, later)
            if (
                qualifier := evidence.agreement(evidence.actual[ours], evidence.expected[theirs])
            ) is not None:
                source = f"i - {shift}" if shift > 0 else f"i + {-shift}"
                text = f"Actual is expected shifted by {shift} along dim {dim}{qualifier}"
                return Cause("shifted", f"{text}: it has expected[{source}] at i.")
    return None


def _likely_shifts(evidence: Evidence, dim: int, probes: tuple[Index, ...]) -> Iterator[int]:
    """Where a mismatching value of actual stands nearby in expected."""
    size = evidence.shape[dim]
    reach = min(_FURTHEST_SHIFT, size // 2)
    rtol, atol, _ = evidence.tolerance
    for index in probes if reach else ():
        [value] = line(evidence.actual, index, dim, 1)
        first = max(0, index[dim] - reach)
        start = (*index[:dim], first, *index[dim + 1 :])
        nearby = line(evidence.expected, start, dim, min(size, index[dim] + reach + 1) - first)
        allowed = atol + rtol * abs(value)
        shifts = [index[dim] - at for at, other in enumerate(nearby, first) if abs(value - other) <= allowed]
        if 0 not in shifts:
            yield from sorted(shifts, key=abs)
