"""Where the mismatches lie, if that is several tiles, or shows only once rounding noise is set aside."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.cause import Cause
from tensorclose._base.magnitude import magnitude
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance
from tensorclose._causes.cells import Grid, grids_of
from tensorclose._causes.evidence import Evidence
from tensorclose._causes.pieces import all_pieces, sampled_pieces
from tensorclose._causes.places import FILLED
from tensorclose._causes.remainder import distances, finite_sizes, typical_sizes
from tensorclose._metrics.metrics import bin_edges, bin_of
from tensorclose._options.tolerances import Tolerance

_LEAST_IN_A_TILE = 16
_TILES_NAMED = 3
# Noise is sought only if at least this share of the errors is small enough for it.
_LEAST_NOISY_SHARE = 1 / 8
# The mean square of errors that are spread evenly over a bin of the histogram, over its lower edge squared.
_SQUARE_IN_A_BIN = 7 / 3


def beyond_noise(evidence: Evidence) -> Evidence | None:
    """The evidence in which only outliers mismatch; None unless there are some, and the rest is noise."""
    metrics = evidence.metrics
    if evidence.has_integers or metrics.mismatches < _LEAST_IN_A_TILE or not metrics.max_abs:
        return None
    # The evidence has no mask, so a new measurement would count what the caller has left out.
    if evidence.criteria.is_masked:
        return None
    allowance, size = Allowance.under_a_cause(evidence), metrics.typical_expected
    if not size or not allowance.most * size < metrics.max_abs.value:
        return None
    # The histogram shows whether there are two kinds of error, without another look at the values.
    last_bin = bin_of(allowance.most * size)
    small = {number: count for number, count in metrics.histogram.items() if number <= last_bin}
    count = sum(small.values())
    has_mismatching_noise = metrics.mismatches > metrics.numel - count
    if not has_mismatching_noise or count < _LEAST_NOISY_SHARE * metrics.numel:
        return None
    squares = sum((bin_edges(number)[0] / size) ** 2 * count for number, count in small.items())
    sample = sampled_pieces(evidence)[0]
    errors, sizes = distances(sample.actual, sample.expected), finite_sizes(sample.expected)
    typical = float(typical_sizes(sizes.ravel())[0])
    # A large wrong region has many small errors too, and then only what lies outside it shows the noise.
    outside = _outside_the_box_of(~(errors <= allowance.most * (sizes + typical)))
    is_noise_outside = outside.sum() >= _LEAST_IN_A_TILE and (
        np.square(errors[outside]).sum() <= allowance.typical**2 * np.square(sizes[outside]).sum()
    )
    is_mostly_noise = (
        2 * count >= metrics.numel and _SQUARE_IN_A_BIN * squares <= allowance.typical**2 * count
    )
    if not (is_noise_outside or is_mostly_noise):
        return None
    rtol, atol, equal_nan = evidence.criteria.tolerance
    return evidence.under(
        Tolerance(max(rtol, allowance.most), max(atol, allowance.most * typical), equal_nan)
    )


def _outside_the_box_of(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    outside = np.ones(marked.shape, bool)
    if marked.any():
        outside[tuple(slice(indices.min(), indices.max() + 1) for indices in marked.nonzero())] = False
    return outside


def tiles(evidence: Evidence) -> Cause | None:
    metrics = evidence.metrics
    box = math.prod(last - first + 1 for first, last in metrics.region)
    if not 2 * _LEAST_IN_A_TILE <= metrics.mismatches <= min(metrics.numel / 2, FILLED * box):
        return None
    if not evidence.criteria.enforces_tolerance or metrics.numel != math.prod(evidence.shape):
        return None
    rtol, atol, _ = evidence.criteria.tolerance
    runs = evidence.runs_beside_the_worst()
    if not any(
        sum(not magnitude(a - e) <= atol + rtol * magnitude(e) for a, e in run) >= FILLED * len(run)
        for run in runs
    ):
        return None
    grids = [
        grid for grid in grids_of(evidence.shape, _LEAST_IN_A_TILE) if _is_filled_at_the_worst(evidence, grid)
    ]
    for grid in grids:
        wrong, sizes = np.zeros((2, grid.cell_count))
        for piece in all_pieces(evidence):
            numbers = grid.numbers_in(piece.box)
            is_close = distances(piece.actual, piece.expected) <= atol + rtol * finite_sizes(piece.expected)
            wrong += grid.sums(numbers, ~is_close)
            sizes += grid.sums(numbers, np.ones_like(is_close))
        [hit] = wrong.nonzero()
        if len(hit) > 1 and (wrong[hit] >= FILLED * sizes[hit]).all():
            named = ", ".join(map(grid.cuts_of, hit[:_TILES_NAMED].tolist()))
            more = f" and {len(hit) - _TILES_NAMED:,} more" * (len(hit) > _TILES_NAMED)
            return Cause(
                CauseKind.REGION,
                f"The mismatches fill {len(hit):,} tiles, each one {grid.name}: {named}{more}.",
            )
    return None


def _is_filled_at_the_worst(evidence: Evidence, grid: Grid) -> bool:
    cuts = [
        range(size)[at // extent * extent :][:extent]
        for at, extent, size in zip(evidence.metrics.worst[0].index, grid.cell, grid.shape, strict=True)
    ]
    least = FILLED * math.prod(map(len, cuts))
    box = tuple(slice(cut.start, cut.stop) for cut in cuts)
    return least <= evidence.metrics.mismatches and least <= evidence.mismatches_in(box)
