"""A scale or an offset under rounding noise: one for the whole, or for each row, column, group or block."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.cause import Cause
from tensorclose._base.magnitude import magnitude
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance, is_coarser_than_float32
from tensorclose._causes.arithmetic import can_be_fitted, offset_by, scaled_by
from tensorclose._causes.cells import Grid, grids_of
from tensorclose._causes.evidence import UNDER_NOISE, Evidence
from tensorclose._causes.pieces import Piece, all_pieces, sampled_pieces
from tensorclose._causes.remainder import (
    as_inexact,
    finite_sizes,
    leaves_only_noise,
    squared_remainder,
)

# One number is fitted to no fewer values than this. Few would do in a fine float, where no fit is by chance.
_LEAST_VALUES_IN_HALF_TYPES, _LEAST_VALUES = 16, 6
# A smaller array has no cells to speak of, and its noise cannot be told from a scale.
_LEAST_ELEMENTS = 32
# The share of the squared error that one number for the whole must seem to explain, to be tried.
_PROMISING_SHARE = 0.6
# A relative error up to this is that of the fit's own doubles, and counts as none.
_EXACT = 1e-14


class _Fit(NamedTuple):
    kind: CauseKind
    grid: Grid
    # The least-squares scale or offset of each cell.
    numbers: NDArray[np.float64]

    @classmethod
    def of(cls, kind: CauseKind, grid: Grid, pieces: Iterable[Piece]) -> _Fit:
        above, below = np.zeros((2, grid.cell_count))
        for piece in pieces:
            numbers, errors = grid.numbers_in(piece.box), as_inexact(piece.actual) - piece.expected
            is_finite = np.isfinite(errors)
            weights = np.where(is_finite, piece.expected if kind is CauseKind.SCALED else 1, 0.0)
            above += grid.sums(numbers, np.where(is_finite, errors, 0) * weights)
            below += grid.sums(numbers, np.square(weights))
        return cls(kind, grid, np.where(below > 0, above / below, 0) + (kind is CauseKind.SCALED))

    def predicted(self, piece: Piece) -> NDArray[np.float64]:
        numbers = self.numbers[self.grid.numbers_in(piece.box)]
        is_scale = self.kind is CauseKind.SCALED
        return np.asarray(piece.expected * numbers if is_scale else piece.expected + numbers)


def scaled_or_offset(evidence: Evidence) -> Cause | None:
    metrics, shape = evidence.metrics, evidence.shape
    if metrics.numel < _LEAST_ELEMENTS or evidence.has_complex or not can_be_fitted(evidence):
        return None
    if not metrics.sums.squared_expected.value:
        return None
    least = (
        _LEAST_VALUES_IN_HALF_TYPES if is_coarser_than_float32(evidence.epsilon_of_values) else _LEAST_VALUES
    )
    is_promising = max(metrics.share_of_a_scale, metrics.share_of_an_offset) > _PROMISING_SHARE
    grids = [Grid(shape, shape, "whole")] if is_promising else []
    grids += grids_of(shape, least) if metrics.unequal >= least and _neighbours_fit(evidence) else []
    samples = sampled_pieces(evidence) if grids else []
    for grid in grids:
        if kind := _kind_that_fits(evidence, grid, samples):
            fit = _Fit.of(kind, grid, all_pieces(evidence))
            if leaves_only_noise(evidence, all_pieces(evidence), fit.predicted):
                return _cause_of(fit, evidence, least)
    return None


def _neighbours_fit(evidence: Evidence) -> bool:
    """Whether the worst element's ratio or difference takes most of the error from those next to it."""
    worst = evidence.metrics.worst[0]
    scale, offset = worst.actual / (worst.expected or math.inf), worst.actual - worst.expected
    for run in evidence.runs_beside_the_worst():
        errors = sum(magnitude(a - e) for a, e in run)
        left = min(
            sum(magnitude(a - scale * e) for a, e in run), sum(magnitude(a - e - offset) for a, e in run)
        )
        if left < errors / 2:
            return True
    return False


def _kind_that_fits(evidence: Evidence, grid: Grid, samples: list[Piece]) -> CauseKind | None:
    """The kind that leaves only noise in samples, and far less than the other. Constant cells fit both."""
    left = {}
    least = sum(float(np.square(_EXACT * finite_sizes(piece.expected)).sum()) for piece in samples)
    for kind in (CauseKind.SCALED, CauseKind.OFFSET):
        found = squared_remainder(evidence, samples, _Fit.of(kind, grid, samples).predicted)
        left[kind] = math.inf if found is None else max(found, least)
    better, worse = sorted(left, key=left.__getitem__)
    return better if 2 * left[better] < left[worse] else None


def _cause_of(fit: _Fit, evidence: Evidence, least_values: int) -> Cause | None:
    numbers, metrics, is_scale = fit.numbers, evidence.metrics, fit.kind is CauseKind.SCALED
    if is_scale and not numbers.all():
        return None
    if len(numbers) == 1:
        # Integers that are a scale or an offset apart have been found already, with exact arithmetic.
        return (
            None if evidence.are_integers else (scaled_by if is_scale else offset_by)(numbers[0], UNDER_NOISE)
        )
    noise = Allowance.under_a_cause(evidence).typical
    changes = np.abs(numbers - 1 if is_scale else numbers / metrics.typical_expected)
    # A cell that has one value other than 0, as a row of a diagonal matrix does, fits whatever went wrong.
    if 2 * metrics.unequal < least_values * (changes > noise).sum():
        return None
    how = "scaled by one factor" if is_scale else "plus one offset"
    text = (
        f"Actual is expected {how} for each {fit.grid.name}, from {numbers.min():.4g} to {numbers.max():.4g}."
    )
    return Cause(fit.kind, text)
