"""The kernel's metrics of one chunk, in torch operators."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch import Tensor

from tensorclose._arrays.storage import is_transformed, is_wrapper
from tensorclose._backends.interface import Frame
from tensorclose._backends.torch_criteria import UNSIGNED_BIAS, Elements
from tensorclose._backends.torch_rules import differences, widened
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.indices import Index, unravel
from tensorclose._metrics.error_map import NONFINITE_BIN, ErrorMap
from tensorclose._metrics.metrics import (
    MAP_CELLS,
    WORST,
    Counts,
    Element,
    Metrics,
    Sums,
    cell_size,
)
from tensorclose._metrics.summary import Peak
from tensorclose._metrics.wide import Wide
from tensorclose._options.criteria import Criteria


class Chunk:
    """Two tensors that are small enough for their temporaries. Every tensor in here is flat."""

    def __init__(
        self, actual: Tensor, expected: Tensor, kept: Tensor, criteria: Criteria, frame: Frame
    ) -> None:
        self.shape, self.frame, self.tolerance = actual.shape, frame, criteria.tolerance
        pairs = Elements(actual, expected)
        self.stored, self.rule, self.finite, self.steps = pairs.stored, pairs.rule, pairs.finite, pairs.steps
        self.kept = kept.reshape(-1)
        self.actual, self.expected = widened(*self.stored)
        self.counted = self.kept & self.finite
        self.differences = differences(*self.stored)
        self.errors = self.differences.abs().masked_fill(~self.counted, -1)
        self.failed = self.kept & ~pairs.passed(criteria)
        self.limits_outliers = criteria.limits_outliers

    def metrics(self) -> Metrics:
        def failures(condition: Tensor) -> int:
            return int((self.failed & condition).sum())

        sizes = self.expected.abs()
        relative = torch.where(self.errors == sizes, 1, self.errors / sizes).masked_fill(
            ~self.counted | (sizes == 0), -1
        )
        errors = self.errors.clamp(min=0)
        bins = (errors.view(torch.int64) >> DTYPES["float64"].fraction_bits) + (errors > 0)
        cells = self._cells()
        return Metrics(
            numel=int(self.kept.sum()),
            mismatches=int(self.failed.sum()),
            nonfinite_mismatches=failures(~self.finite),
            zeros=Counts(failures(self.actual == 0), failures(self.expected == 0)),
            nonfinite=Counts(failures(~self.actual.isfinite()), failures(~self.expected.isfinite())),
            max_abs=self._peak(self.errors),
            max_rel=self._peak(relative),
            max_ulps=self._most_steps(self.counted),
            mismatch_ulps=(self.limits_outliers and self._most_steps(self.counted & self.failed)) or 0,
            needed_atol=self.rule.needed_atol(self.tolerance, self.counted),
            sums=self._sums(),
            worst=self._worst(),
            histogram=_tally(bins[self.counted]),
            region=self._region(),
            cells=_tally(cells[self.failed]),
            error_map=self._error_map(cells, bins),
        )

    def _most_steps(self, among: Tensor) -> int | None:
        if self.steps is None or not len(steps := self.steps[among]):
            return None
        return int(steps.max()) + UNSIGNED_BIAS

    def _index(self, position: int) -> Index:
        return tuple(map(operator.add, self.frame.origin, unravel(position, self.shape)))

    def _peak(self, magnitudes: Tensor) -> Peak | None:
        value, position = magnitudes.max(0)
        return Peak(float(value), self._index(int(position))) if value >= 0 else None

    def _sums(self) -> Sums:
        def scaled(values: Tensor) -> tuple[Tensor, int]:
            values = values.masked_fill(~self.counted, 0)
            parts = torch.view_as_real(values) if values.is_complex() else values
            exponent = max(-1022, min(1022, math.frexp(parts.abs().max())[1]))
            return parts * 2.0**-exponent, exponent

        halved = bool(self.errors.isinf().any())
        d, d_exponent = scaled(self.actual / 2 - self.expected / 2 if halved else self.differences)
        (a, a_exponent), (e, e_exponent) = scaled(self.actual), scaled(self.expected)
        d_exponent += halved
        return Sums(
            squared_error=Wide(float((d * d).sum()), 2 * d_exponent),
            squared_actual=Wide(float((a * a).sum()), 2 * a_exponent),
            squared_expected=Wide(float((e * e).sum()), 2 * e_exponent),
            product=Wide(float((a * e).sum()), a_exponent + e_exponent),
            error=Wide(float(d.sum()), d_exponent),
        )

    def _worst(self) -> tuple[Element, ...]:
        # The kernel's badness, less the bias.
        badness = torch.where(
            self.counted, self.errors.view(torch.int64) + 1, self.failed * (UNSIGNED_BIAS - 1)
        )
        badness = torch.where(self.failed, badness, badness + -UNSIGNED_BIAS)
        worst = []
        for _ in range(WORST):
            greatest, position = map(int, badness.max(0))
            if greatest == -UNSIGNED_BIAS:
                break
            badness[position] = -UNSIGNED_BIAS
            values = self.stored[0][position].item(), self.stored[1][position].item()
            worst.append(Element(greatest + UNSIGNED_BIAS, self._index(position), *values))
        return tuple(worst)

    def _region(self) -> tuple[tuple[int, int], ...]:
        positions = self.failed.nonzero()[:, 0]
        if not len(positions):
            return ()
        region: list[tuple[int, int]] = []
        for size, start in zip(self.shape[::-1], self.frame.origin[::-1], strict=True):
            coordinates = positions % size + start
            positions = positions // size
            region.insert(0, (int(coordinates.min()), int(coordinates.max())))
        return tuple(region)

    def _cells(self) -> Tensor:
        """The cell of the map in which each element lies."""
        # Made from the operands, so that it is of their subclass and on their device.
        numbers = torch.ones_like(self.failed, dtype=torch.int64)
        coordinates = [
            numbers[:size].cumsum(0) + (start - 1)
            for size, start in zip(self.shape or (1,), self.frame.origin or (0,), strict=True)
        ]
        rows = numbers[:1] * 0
        for along, whole_size in zip(coordinates[:-1], self.frame.shape, strict=False):
            rows = (rows[:, None] * whole_size + along).reshape(-1)
        cell_rows, cell_columns = cell_size(self.frame.shape)
        return (rows[:, None] // cell_rows * MAP_CELLS + coordinates[-1] // cell_columns).reshape(-1)

    def _error_map(self, cells: Tensor, bins: Tensor) -> ErrorMap:
        bins = bins.masked_fill(self.failed & ~self.finite, NONFINITE_BIN)
        greatest = bins.new_zeros(MAP_CELLS**2).scatter_reduce(0, cells, bins, "amax")
        present = greatest.nonzero()[:, 0]
        return ErrorMap.of(as_list(greatest[: int(present[-1]) + 1]) if len(present) else ())


def _tally(numbers: Tensor) -> dict[int, int]:
    counts = numbers.bincount()
    present = counts.nonzero()[:, 0]
    return dict(zip(as_list(present), as_list(counts[present]), strict=True))


def as_list(flat: Tensor) -> list[Any]:
    """The values as Python numbers. `tolist` may refuse a tensor that has no memory of its own."""
    has_no_memory = is_wrapper(flat) or is_transformed(flat) or flat._is_zerotensor()
    return [each.item() for each in flat] if has_no_memory else flat.tolist()
