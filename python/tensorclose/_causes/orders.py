"""The right values in another order: along one dimension, or by columns in place of rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays import views
from tensorclose._base.cause import Cause
from tensorclose._base.indices import thinning
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance
from tensorclose._causes.evidence import LEAST_FOR_A_PATTERN, Evidence
from tensorclose._causes.pieces import PIECE_ELEMENTS, Piece, pieces_of
from tensorclose._causes.remainder import (
    as_inexact,
    distances,
    is_noisy_copy,
    leaves_only_noise,
    squared_remainder,
)
from tensorclose._metrics.wide import Wide

Order = NDArray[np.intp]

# Values of fewer kinds, such as bools, are in another order by chance.
_LEAST_DISTINCT = 6
# An index is recognised by up to so many of its values. With fewer than the least, noise could pass for an
# order, so they must be the very same.
_MOST_FEATURES, _LEAST_FEATURES = 32, 8
# Up to this length each index is compared with each. Beyond it they are sorted, which noise can upset.
_MATCHED_IN_PAIRS = 512
_SHOWN = 6
# The share of the squared error that a known order may leave: in a sample, and in all of a tensor that was
# also quantized. Q4_0 leaves 0.004. In a smaller tensor so little could be left by chance.
_SAMPLE_SHARE, _QUANTIZED_SHARE, _LEAST_QUANTIZED = 0.3, 0.02, 1 << 12
# The worst error of a quantized tensor, in typical ones. A block with an outlier has far coarser steps.
_WORST_OF_QUANTIZED = 40
_HEAD_SIZES = (8, 16, 32, 48, 64, 80, 96, 128, 160, 192, 256)


def permuted(evidence: Evidence) -> Cause | None:
    if evidence.metrics.numel < LEAST_FOR_A_PATTERN:
        return None
    may_be_noise, may_be_quantized = _keeps_the_sums(evidence), _may_be_quantized(evidence)
    rank = len(evidence.shape)
    for dim in reversed(range(rank)) if may_be_noise or may_be_quantized else ():
        if not 1 < (size := evidence.shape[dim]) <= PIECE_ELEMENTS:
            continue
        last = [*range(dim), *range(dim + 1, rank), dim]
        actual, expected = (views.permuted(side, last) for side in (evidence.actual, evidence.expected))
        rows = thinning(expected.shape[:-1], min(_MOST_FEATURES, 2 * PIECE_ELEMENTS // size))
        sample = Piece.of(actual, expected, (*rows, slice(None)))
        known = [(order, how) for order, how in _known_orders(size) if _fits_the_sample(sample, order)]
        if not (known or may_be_noise) or len(np.unique(sample.expected)) < _LEAST_DISTINCT:
            continue
        for order, how, must_be_exact in (
            [*((*each, False) for each in known), *_found_orders(sample)] if may_be_noise else ()
        ):

            def reordered(piece: Piece, order: Order = order) -> NDArray[Any]:
                return piece.expected[..., order]

            if leaves_only_noise(evidence, [sample], reordered):
                left = squared_remainder(evidence, pieces_of(actual, expected), reordered)
                if left is not None and not (must_be_exact and left):
                    return Cause(CauseKind.PERMUTED, f"Actual is expected with dim {dim} {how}.")
        for order, how in known if may_be_quantized else ():
            if _leaves_only_quantization(pieces_of(actual, expected), order):
                text = f"Actual is expected with dim {dim} {how}. Small errors remain, beyond rounding."
                return Cause(CauseKind.PERMUTED, text)
    return None


def _may_be_quantized(evidence: Evidence) -> bool:
    """Whether both sides are large and far apart, and yet have about the same norm."""
    metrics, sums = evidence.metrics, evidence.metrics.sums
    if metrics.numel < _LEAST_QUANTIZED or metrics.nonfinite_mismatches or not sums.squared_expected.value:
        return False
    return (
        metrics.rel_l2 > 0.5 and abs(sums.squared_actual.over(sums.squared_expected) - 1) <= _QUANTIZED_SHARE
    )


def _fits_the_sample(sample: Piece, order: Order) -> bool:
    with np.errstate(all="ignore"):
        left, before = (
            distances(sample.actual, each) for each in (sample.expected[..., order], sample.expected)
        )
        return bool(np.square(left).sum() < _SAMPLE_SHARE * np.square(before).sum())


def _leaves_only_quantization(pieces: Iterable[Piece], order: Order) -> bool:
    """Whether an order leaves a small share of the error, and that spread over all elements."""
    left = before = worst = count = 0.0
    with np.errstate(all="ignore"):
        for piece in pieces:
            squares = np.square(distances(piece.actual, piece.expected[..., order]))
            left, worst, count = left + squares.sum(), max(worst, squares.max()), count + squares.size
            before += np.square(distances(piece.actual, piece.expected)).sum()
    return bool(left < _QUANTIZED_SHARE * before and worst <= _WORST_OF_QUANTIZED**2 * left / count)


def in_column_order(evidence: Evidence) -> Cause | None:
    """Matrices that were written by columns and are read by rows, or the other way round."""
    shape = evidence.shape
    if (
        len(shape) < 2
        or min(shape[-2:]) < 2
        or evidence.metrics.numel < LEAST_FOR_A_PATTERN
        or not _keeps_the_sums(evidence)
    ):
        return None
    flipped, order = (
        (*shape[:-2], shape[-1], shape[-2]),
        [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2],
    )
    for one, other, how in (
        (evidence.actual, evidence.expected, f"transposed, and then read in the shape {shape}"),
        (evidence.expected, evidence.actual, f"read in the shape {flipped}, and then transposed"),
    ):
        # Any other array would have to be copied whole.
        if views.is_contiguous(one):
            restored = views.permuted(views.reshaped(one, flipped), order)
            if is_noisy_copy(evidence, other, restored, one):
                return Cause(CauseKind.TRANSPOSED, f"Actual is expected {how}.")
    return None


def _keeps_the_sums(evidence: Evidence) -> bool:
    """Whether both sides have the same sum and the same norm, but for noise."""
    metrics, sums = evidence.metrics, evidence.metrics.sums
    if metrics.nonfinite_mismatches or not (sums.squared_expected.value and sums.squared_error.value):
        return False
    # The sums themselves are right to about 1e-6.
    noise = max(Allowance.under_a_cause(evidence).typical, 1e-6)
    return (
        abs(sums.squared_actual.over(sums.squared_expected) - 1) <= 2 * noise
        and abs(sums.error.over(sums.squared_expected.times(Wide(metrics.numel)).root())) <= noise
    )


def _known_orders(size: int) -> Iterator[tuple[Order, str]]:
    """The orders that ports are known to mix up, each with its description."""
    indices = np.arange(size)
    yield indices[::-1], "reversed"
    # Rotary embeddings order the rows of Q and K in one of two ways, within each head.
    for group in (size, *(each for each in _HEAD_SIZES if each < size)):
        if group > 2 and group % 2 == 0 and size % group == 0:
            within = f" within each group of {group}" * (group < size)
            interleaved, halves = (
                indices.reshape(-1, *cut).swapaxes(1, 2).ravel() for cut in ((2, group // 2), (group // 2, 2))
            )
            yield interleaved, f"interleaved{within}, where expected has two halves"
            yield halves, f"in two halves{within}, where expected is interleaved"


def _found_orders(sample: Piece) -> Iterator[tuple[Order, str, bool]]:
    """The order that the values suggest, if any, with its description and whether it must hold exactly."""
    size = sample.expected.shape[-1]
    indices = np.arange(size)
    actual, expected = (
        np.nan_to_num(as_inexact(side).real, posinf=0, neginf=0).reshape(-1, size) for side in sample[:2]
    )
    order = _matched(actual, expected)
    if len(np.unique(order)) == size and (order != indices).any():
        first = int((order != indices).argmax())
        shown = ", ".join(map(str, order[first:][:_SHOWN])) + ", ..." * (first + _SHOWN < size)
        yield order, f"in another order: from index {first} on it has {shown}", len(actual) < _LEAST_FEATURES


def _matched(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> Order:
    """For each column of actual, the most alike of expected."""
    features, size = actual.shape
    if features < _LEAST_FEATURES or size > _MATCHED_IN_PAIRS:
        order = np.empty(size, np.intp)
        order[np.lexsort(actual)] = np.lexsort(expected)
        return order
    squares = np.zeros((size, size))
    for ours, theirs in zip(actual, expected, strict=True):
        squares += np.square(ours[:, None] - theirs)
    # Of equal columns, each keeps its place.
    return np.where(
        squares.diagonal() <= squares.min(1, initial=math.inf), np.arange(size), squares.argmin(1)
    )
