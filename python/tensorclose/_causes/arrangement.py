"""The right values in the wrong places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from tensorclose._arrays.kinds import Array
from tensorclose._arrays.views import broadcast, is_contiguous, permuted, reshaped, zeros_like
from tensorclose._base.cause import Cause
from tensorclose._base.indices import Index
from tensorclose._base.magnitude import magnitude
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance
from tensorclose._causes.evidence import LEAST_FOR_A_PATTERN, UNDER_NOISE, Evidence
from tensorclose._options.tolerances import Tolerance

_ORDERS_TRIED = 120
# A permutation keeps the squared norm, but for rounding to a narrow float.
_NORM_RTOL = 0.05
_FURTHEST_SHIFT, _SHIFTS_TRIED = 64, 8
# Fewer elements than this agree by chance.
_LEAST_SHIFTED, _LEAST_PADDED = 3, 4
# A view that is not contiguous must be copied to be reshaped.
_COPIED_ELEMENTS = 1 << 20
# The values of one row, and so their noise, may be so many times as large as those of the whole.
_MOST_ROW_SIZE = 4


def transposed(evidence: Evidence) -> Cause | None:
    actual, expected, metrics = evidence.actual, evidence.expected, evidence.metrics
    if len(actual.shape) < 2 or sorted(actual.shape) != sorted(expected.shape):
        return None
    sums = metrics.sums
    has_norms = sums.squared_expected.value and not metrics.nonfinite_mismatches
    if has_norms and abs(sums.squared_actual.over(sums.squared_expected) - 1) > _NORM_RTOL:
        return None
    worst = [each.index for each in metrics.worst[:1]]
    for order in itertools.islice(_orders(tuple(actual.shape), evidence.shape), _ORDERS_TRIED):
        # The worst element of actual, and the place to which the order moves that of expected.
        witnesses = [*worst, *(tuple(index[dim] for dim in order) for index in worst)]
        as_it_stands = expected if metrics.numel else zeros_like(actual)
        qualifier = _agreement(evidence, actual, permuted(expected, order), as_it_stands, witnesses)
        if qualifier is not None:
            moved = [dim for dim, source in enumerate(order) if dim != source]
            how = "transposed" if len(order) == 2 else f"permuted by {order}"
            if len(order) > 2 and len(moved) == 2:
                how = f"with dims {moved[0]} and {moved[1]} transposed"
            return Cause(CauseKind.TRANSPOSED, f"Actual is expected {how}{qualifier}.")
    return None


def _agreement(
    evidence: Evidence, actual: Array, rearranged: Array, as_it_stands: Array, witnesses: Sequence[Index] = ()
) -> str | None:
    """What a sentence must add about how well two rearranged arrays agree; None if they do not."""
    if (qualifier := evidence.agreement(actual, rearranged, witnesses)) is not None:
        return qualifier
    metrics = evidence.metrics
    if evidence.are_integers or math.prod(actual.shape) < LEAST_FOR_A_PATTERN:
        return None
    # The back end refutes most guesses far sooner than a copy to the host would.
    if metrics.finite:
        most = Allowance.under_a_cause(evidence).most
        widest = Tolerance(most, _MOST_ROW_SIZE * most * metrics.typical_expected, True)
        if not evidence.agree(actual, rearranged, widest, witnesses):
            return None
    if not evidence.can_be_copied:
        return None
    from tensorclose._causes.remainder import is_noisy_copy

    return UNDER_NOISE if is_noisy_copy(evidence, actual, rearranged, as_it_stands) else None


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
    import numpy as np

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
            common = np.broadcast_shapes(one, other)
        except ValueError:
            return None
        if common not in (one, other) or 0 in common:
            return None
        actual, expected = broadcast(actual, common), broadcast(expected, common)
        text = (
            f"Actual is expected broadcast to {one}"
            if common == one
            else f"Expected is actual broadcast to {other}"
        )
    qualifier = _agreement(evidence, actual, expected, zeros_like(expected))
    return None if qualifier is None else Cause(CauseKind.RESHAPED, f"{text}{qualifier}.")


def padded(evidence: Evidence) -> Cause | None:
    one, other = tuple(evidence.actual.shape), evidence.shape
    if len(one) != len(other) or math.prod(common := tuple(map(min, one, other))) < _LEAST_PADDED:
        return None
    box = tuple(map(slice, common))
    actual, expected = evidence.actual[box], evidence.expected[box]
    # Any two constant arrays would agree.
    if common not in (one, other) or evidence.is_constant(expected):
        return None
    if (qualifier := _agreement(evidence, actual, expected, zeros_like(expected))) is None:
        return None
    changes = [
        f"{abs(ours - theirs):,} {'more' if ours > theirs else 'fewer'} at the end of dim {dim}"
        for dim, (ours, theirs) in enumerate(zip(one, other, strict=True))
        if ours != theirs
    ]
    return Cause(CauseKind.PADDED, f"Actual is expected with {' and '.join(changes)}{qualifier}.")


def shifted(evidence: Evidence) -> Cause | None:
    metrics, shape = evidence.metrics, evidence.shape
    if metrics.mismatches < _LEAST_SHIFTED:
        return None
    # The worst element may be one that was shifted in from outside, so the middle is tried as well.
    probes = (
        metrics.worst[0].index,
        tuple((first + last) // 2 for first, last in metrics.region),
        metrics.worst[-1].index,
    )
    for dim in reversed(range(len(shape))):
        for shift in itertools.islice(dict.fromkeys(_likely_shifts(evidence, dim, probes)), _SHIFTS_TRIED):
            if math.prod(shape) // shape[dim] * (shape[dim] - abs(shift)) < _LEAST_SHIFTED:
                continue
            later, earlier = (
                (slice(None),) * dim + (cut,) for cut in (slice(abs(shift), None), slice(-abs(shift)))
            )
            ours, theirs = (later, earlier) if shift > 0 else (earlier, later)
            actual, expected = evidence.actual, evidence.expected
            qualifier = _agreement(evidence, actual[ours], expected[theirs], expected[ours])
            if qualifier is not None and not evidence.is_constant(expected[theirs]):
                source = f"i - {shift}" if shift > 0 else f"i + {-shift}"
                text = f"Actual is expected shifted by {shift} along dim {dim}{qualifier}"
                return Cause(CauseKind.SHIFTED, f"{text}: it has expected[{source}] at i.")
    return None


def _likely_shifts(evidence: Evidence, dim: int, probes: tuple[Index, ...]) -> Iterator[int]:
    """The distances at which a mismatching value of actual stands in expected."""
    size = evidence.shape[dim]
    reach = min(_FURTHEST_SHIFT, size // 2)
    rtol, atol, _ = evidence.tolerance
    metrics, noise, typical = evidence.metrics, 0.0, 0.0
    if metrics.finite >= LEAST_FOR_A_PATTERN:
        noise, typical = (
            Allowance.under_a_cause(evidence).typical,
            metrics.typical_expected,
        )
    for index in dict.fromkeys(probes) if reach else ():
        at = index[dim]
        # Where a line is short, the probes on it share one sample.
        first, stop = (
            (0, size) if size <= _FURTHEST_SHIFT else (max(0, at - reach), min(size, at + reach + 1))
        )
        nearby = evidence.sample((*index[:dim], first, *index[dim + 1 :]), dim, stop - first)
        value, _ = nearby[at - first]
        errors = [magnitude(value - other) for _, other in nearby]
        # First within the tolerance, and then within rounding noise.
        limits = atol + rtol * magnitude(value), noise * (magnitude(value) + typical)
        for allowed in limits if not min(errors) > max(limits) else ():
            shifts = [at - place for place, error in enumerate(errors, first) if error <= allowed]
            if 0 not in shifts:
                yield from sorted([shift for shift in shifts if abs(shift) <= reach], key=abs)
