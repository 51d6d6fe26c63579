"""The kernel's survey in torch operators, a chunk at a time."""

from __future__ import annotations

import math
import operator

import torch
from torch import Tensor

from tensorclose._arrays import dtype_of
from tensorclose._backends import torch_ops
from tensorclose._backends.chunks import Box, boxes
from tensorclose._backends.torch_rules import Words, is_inexact, operands, widened
from tensorclose._criteria import Criteria
from tensorclose._figures import MAP_CELLS, WORST, Figures, Wide, cell_size, merged_figures
from tensorclose._summary import Index, unravel

# An upper bound on the temporaries of one element.
_BYTES_PER_ELEMENT = 400
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@torch.no_grad()
def survey(
    actual: Tensor, expected: Tensor, mask: Tensor | None, criteria: Criteria, whole: Index, origin: Index
) -> Figures:
    def of_box(box: Box) -> Figures:
        one, other = actual[box], expected[box]
        kept = one.new_ones(one.shape, dtype=torch.bool) if mask is None else mask[box].to(one.device)
        start = tuple(map(operator.add, origin, (cut.start for cut in box)))
        return _Chunk(one, other, kept, criteria, start).figures(whole)

    return merged_figures(
        map(of_box, boxes(actual.shape, max(1, torch_ops.MEMORY_LIMIT // _BYTES_PER_ELEMENT)))
    )


class _Chunk:
    """Every tensor here is flat."""

    def __init__(
        self, actual: Tensor, expected: Tensor, kept: Tensor, criteria: Criteria, origin: Index
    ) -> None:
        self.shape, self.origin, self.tolerance = actual.shape, origin, criteria.tolerance
        self.stored = actual, expected = actual.reshape(-1), expected.reshape(-1)
        self.kept = kept.reshape(-1)
        self.operands = operands(actual, expected)
        self.actual, self.expected = widened(actual, expected)
        self.finite = self.actual.isfinite() & self.expected.isfinite()
        self.counted = self.kept & self.finite
        self.differences = self.actual - self.expected
        if not (is_inexact(actual.dtype) or is_inexact(expected.dtype)):
            self.differences = Words.of(actual).minus(Words.of(expected))
        self.errors = self.differences.abs().masked_fill(~self.counted, -1)
        self.steps = (
            _steps(actual, expected) if actual.dtype == expected.dtype and is_inexact(actual.dtype) else None
        )
        self.failed = self.kept & ~self._passed(criteria)

    def _passed(self, criteria: Criteria) -> Tensor:
        if criteria.enforces_tolerance and not criteria.need_one_dtype:
            return self.operands.close(self.tolerance)
        near = self.operands.close(self.tolerance) if criteria.enforces_tolerance else self.finite
        if criteria.max_ulps is not None and self.steps is not None:
            near = near & (self.steps <= criteria.max_ulps - 2**63)
        same = self.actual == self.expected
        if self.tolerance.equal_nan or criteria.bitwise:
            same |= self.actual.isnan() & self.expected.isnan()
        passed = torch.where(self.finite, near, same)
        return (
            passed & (_bits(self.stored[0]) == _bits(self.stored[1])).all(-1) if criteria.bitwise else passed
        )

    def figures(self, whole: Index) -> Figures:
        def failures(condition: Tensor) -> int:
            return int((self.failed & condition).sum())

        sizes = self.expected.abs()
        relative = torch.where(self.errors == sizes, 1, self.errors / sizes).masked_fill(
            ~self.counted | (sizes == 0), -1
        )
        errors = self.errors[self.counted]
        return Figures(
            int(self.kept.sum()),
            int(self.failed.sum()),
            failures(~self.finite),
            (failures(self.actual == 0), failures(self.expected == 0)),
            (failures(~self.actual.isfinite()), failures(~self.expected.isfinite())),
            self._peak(self.errors),
            self._peak(relative),
            None if self.steps is None or not len(errors) else int(self.steps[self.counted].max()) + 2**63,
            self.operands.needed_atol(self.tolerance, self.counted),
            self._sums(),
            self._worst(),
            _tally((errors.view(torch.int64) >> 52) + (errors > 0)),
            *self._places(whole),
        )

    def _index(self, position: int) -> Index:
        return tuple(map(operator.add, self.origin, unravel(position, self.shape)))

    def _peak(self, magnitudes: Tensor) -> tuple[float, Index] | None:
        value, position = magnitudes.max(0)
        return (float(value), self._index(int(position))) if value >= 0 else None

    def _sums(self) -> tuple[Wide, ...]:
        def scaled(values: Tensor) -> tuple[Tensor, int]:
            values = values.masked_fill(~self.counted, 0)
            parts = torch.view_as_real(values) if values.is_complex() else values
            exponent = max(-1022, min(1022, math.frexp(parts.abs().max())[1]))
            return parts * 2.0**-exponent, exponent

        halved = bool(self.errors.isinf().any())
        d, d_exponent = scaled(self.actual / 2 - self.expected / 2 if halved else self.differences)
        (a, a_exponent), (e, e_exponent) = scaled(self.actual), scaled(self.expected)
        d_exponent += halved
        exponents = 2 * d_exponent, 2 * a_exponent, 2 * e_exponent, a_exponent + e_exponent, d_exponent
        sums = (d * d).sum(), (a * a).sum(), (e * e).sum(), (a * e).sum(), d.sum()
        return tuple(zip(map(float, sums), exponents, strict=True))

    def _worst(self) -> list[tuple[int, Index, complex, complex]]:
        # The kernel's unsigned ranks, less 2**63.
        ranks = torch.where(self.counted, self.errors.view(torch.int64) + 1, self.failed * (2**63 - 1))
        ranks = torch.where(self.failed, ranks, ranks - 2**62 - 2**62)
        worst: list[tuple[int, Index, complex, complex]] = []
        for _ in range(WORST):
            rank, position = map(int, ranks.max(0))
            if rank == -(2**63):
                break
            ranks[position] = -(2**63)
            values = self.stored[0][position].item(), self.stored[1][position].item()
            worst.append((rank + 2**63, self._index(position), *values))
        return worst

    def _places(self, whole: Index) -> tuple[tuple[tuple[int, int], ...], dict[int, int]]:
        positions = self.failed.nonzero()[:, 0]
        if not len(positions):
            return (), {}
        region: list[tuple[int, int]] = []
        flat, step = torch.zeros_like(positions), 1
        for size, start, whole_size in zip(self.shape[::-1], self.origin[::-1], whole[::-1], strict=True):
            coordinates = positions % size + start
            positions = positions // size
            region.insert(0, (int(coordinates.min()), int(coordinates.max())))
            flat += coordinates * step
            step *= whole_size
        rows, columns = cell_size(whole)
        return tuple(region), _tally(flat // whole[-1] // rows * MAP_CELLS + flat % whole[-1] // columns)


def _tally(numbers: Tensor) -> dict[int, int]:
    return {number: count for number, count in enumerate(numbers.bincount().tolist()) if count}


def _bits(floats: Tensor) -> Tensor:
    """Signed integers, with a last dimension for the parts."""
    plain = floats.resolve_conj().resolve_neg()
    parts = 2 if plain.is_complex() else 1
    packed = plain.new_empty(plain.shape).copy_(plain)
    return packed.view(_BITS[plain.element_size() // parts]).view(-1, parts)


def _steps(actual: Tensor, expected: Tensor) -> Tensor:
    """The distance in representable values, less 2**63, so that it fits an int64."""

    def ordinals(floats: Tensor) -> Tensor:
        bits = _bits(floats)
        if dtype_of(floats).endswith("fnu"):
            return bits.long() & 0xFF
        magnitudes = bits.long() & torch.iinfo(bits.dtype).max
        return torch.where(bits < 0, -magnitudes, magnitudes)

    one, other = ordinals(actual), ordinals(expected)
    # The difference wraps round as an unsigned number would, and flipping its top bit restores the order.
    return ((one.maximum(other) - one.minimum(other)) ^ -(2**63)).amax(-1)
