"""What a survey of every element found: a record that merges across chunks and ranks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tensorclose._summary import Index

WORST = 5
# The map of mismatches has at most so many cells a side. All dimensions but the last are its rows.
MAP_CELLS = 32

# The number `value * 2**exponent`, which neither overflows nor underflows.
Wide = tuple[float, int]


class Figures(NamedTuple):
    """Whatever is not a count covers the pairs in which both values are finite."""

    # The elements that the mask keeps.
    numel: int = 0
    mismatches: int = 0
    nonfinite_mismatches: int = 0
    # For actual and for expected: the mismatches at which it is zero, and at which it is not finite.
    zeros: tuple[int, int] = (0, 0)
    nonfinite: tuple[int, int] = (0, 0)
    max_abs: tuple[float, Index] | None = None
    max_rel: tuple[float, Index] | None = None
    max_ulps: int | None = None
    # An `atol` that clears every finite pair; infinite if there is none.
    needed_atol: float = 0.0
    # Of d*d, a*a, e*e, a*e and d, where d = a - e.
    sums: tuple[Wide, ...] = ((0.0, 0),) * 5
    # Rank, index, actual and expected. The higher the rank, the worse.
    worst: list[tuple[int, Index, complex, complex]] = []  # noqa: RUF012
    # The errors of each exponent. Bin 0 is for zero, and bin b ends at 2**(b - 1023).
    histogram: dict[int, int] = {}  # noqa: RUF012
    # The first and last coordinate of a mismatch along each dimension.
    region: tuple[tuple[int, int], ...] = ()
    # The mismatches in cell `row * MAP_CELLS + column`.
    cells: dict[int, int] = {}  # noqa: RUF012

    @property
    def unequal(self) -> int:
        """The elements that differ at all or are not finite."""
        return self.numel - self.histogram.get(0, 0)

    @property
    def rel_l2(self) -> float:
        errors, _, expected, *_ = self.sums
        if not (errors[0] and expected[0]):
            return math.inf if errors[0] else 0.0
        # However small, a difference must not look like none.
        return max(quotient(root(errors), root(expected)), math.ulp(0.0))

    @property
    def cosine(self) -> float | None:
        _, actual, expected, product, _ = self.sums
        if not (actual[0] and expected[0]):
            return None
        return max(-1.0, min(1.0, quotient(product, times(root(actual), root(expected)))))

    @property
    def passing_atol(self) -> float | None:
        if self.nonfinite_mismatches or math.isinf(self.needed_atol):
            return None
        nearest = f"{self.needed_atol:.1e}"
        if float(nearest) >= self.needed_atol:
            return float(nearest)
        digits, exponent = nearest.replace(".", "").split("e")
        return float(f"{int(digits) + 1}e{int(exponent) - 1}")


def quotient(one: Wide, other: Wide) -> float:
    try:
        return math.ldexp(one[0] / other[0], one[1] - other[1])
    except OverflowError:
        return math.copysign(math.inf, one[0])


def times(one: Wide, other: Wide) -> Wide:
    return one[0] * other[0], one[1] + other[1]


def root(square: Wide) -> Wide:
    half, odd = divmod(square[1], 2)
    return math.sqrt(square[0] * (1 + odd)), half


def _plus(one: Wide, other: Wide) -> Wide:
    if not (one[0] and other[0]):
        return one if one[0] else other
    exponent = max(one[1], other[1])
    return math.ldexp(one[0], one[1] - exponent) + math.ldexp(other[0], other[1] - exponent), exponent


def merged_figures(pieces: Iterable[Figures]) -> Figures:
    """The pieces must be in the coordinates of the whole."""
    whole = Figures()
    for piece in pieces:
        whole = _merge(whole, piece) if whole.numel else piece
    return whole


def _merge(one: Figures, other: Figures) -> Figures:
    def highest(*peaks: tuple[float, Index] | None) -> tuple[float, Index] | None:
        return min(filter(None, peaks), key=lambda peak: (-peak[0], peak[1]), default=None)

    bounds = zip(one.region or other.region, other.region or one.region, strict=True)
    return Figures(
        one.numel + other.numel,
        one.mismatches + other.mismatches,
        one.nonfinite_mismatches + other.nonfinite_mismatches,
        (one.zeros[0] + other.zeros[0], one.zeros[1] + other.zeros[1]),
        (one.nonfinite[0] + other.nonfinite[0], one.nonfinite[1] + other.nonfinite[1]),
        highest(one.max_abs, other.max_abs),
        highest(one.max_rel, other.max_rel),
        max((steps for steps in (one.max_ulps, other.max_ulps) if steps is not None), default=None),
        max(one.needed_atol, other.needed_atol),
        tuple(map(_plus, one.sums, other.sums)),
        sorted(one.worst + other.worst, key=lambda entry: (-entry[0], entry[1]))[:WORST],
        dict(Counter(one.histogram) + Counter(other.histogram)),
        tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in bounds),
        dict(Counter(one.cells) + Counter(other.cells)),
    )


def repeated(figures: Figures, shape: Index, walked: Index) -> Figures:
    """The figures of a broadcast array, from those of the part that it repeats. They have no map."""
    count = math.prod(shape) // math.prod(walked)
    bounds = zip(figures.region, shape, walked, strict=False)
    return figures._replace(
        numel=figures.numel * count,
        mismatches=figures.mismatches * count,
        nonfinite_mismatches=figures.nonfinite_mismatches * count,
        zeros=(figures.zeros[0] * count, figures.zeros[1] * count),
        nonfinite=(figures.nonfinite[0] * count, figures.nonfinite[1] * count),
        sums=tuple(times(total, (count, 0)) for total in figures.sums),
        histogram={number: errors * count for number, errors in figures.histogram.items()},
        region=tuple(span if size == length else (0, size - 1) for span, size, length in bounds),
        cells={},
    )


def bin_edges(number: int) -> tuple[float, float]:
    """The least error in a bin of the histogram, and where the next bin begins."""
    if number == 0:
        return 0.0, 0.0
    low = math.ulp(0.0) if number == 1 else quotient((1.0, number), (1.0, 1024))
    return low, quotient((1.0, number), (1.0, 1023))


def cell_size(shape: Index) -> tuple[int, int]:
    """The rows and columns that a cell of the map covers."""
    return -(-math.prod(shape[:-1]) // MAP_CELLS), -(-math.prod(shape[-1:]) // MAP_CELLS)
