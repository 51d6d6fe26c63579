"""What measuring every element found."""

from __future__ import annotations

import math
import operator
import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tensorclose._base.indices import Index
from tensorclose._metrics.error_map import ErrorMap
from tensorclose._metrics.summary import Peak, Summary
from tensorclose._metrics.wide import Wide

# How many of the worst elements are kept.
WORST = 5
# The map of mismatches has at most so many cells a side. All dimensions but the last are its rows.
# The kernel's `CELLS` is the same.
MAP_CELLS = 32
# The bins of the histogram are numbered by the exponent field of a double, which has this bias.
_EXPONENT_BIAS = 1023
# A badness has this bit for a mismatch. Below it are the bits of the error, plus one.
_MISMATCH_BIT = 2**63
_LEAST_DOUBLE = math.ulp(0.0)


class Sums(NamedTuple):
    """Sums over the finite pairs, where an error is `actual - expected`."""

    squared_error: Wide = Wide()
    squared_actual: Wide = Wide()
    squared_expected: Wide = Wide()
    # Of `actual * expected`.
    product: Wide = Wide()
    error: Wide = Wide()


class Counts(NamedTuple):
    """A count for each side."""

    actual: int = 0
    expected: int = 0


class Element(NamedTuple):
    """One of the worst pairs."""

    # Orders elements: mismatches that are not finite come highest, then other mismatches, each by error.
    badness: int
    index: Index  # type: ignore[assignment]
    actual: complex
    expected: complex

    @property
    def error(self) -> float:
        """`|actual - expected|` of two finite values."""
        error: float = struct.unpack("d", struct.pack("Q", self.badness % _MISMATCH_BIT - 1))[0]
        return error


class Metrics(NamedTuple):
    """The metrics of two dense arrays. Whatever is not a count covers the pairs of finite values."""

    # The elements that the mask keeps.
    numel: int = 0
    mismatches: int = 0
    nonfinite_mismatches: int = 0
    # The mismatches at which a side is zero, and those at which it is not finite.
    zeros: Counts = Counts()
    nonfinite: Counts = Counts()
    max_abs: Peak | None = None
    max_rel: Peak | None = None
    max_ulps: int | None = None
    # The same among the mismatches alone. It is sought only where the criteria limit outliers.
    mismatch_ulps: int = 0
    # An `atol` that clears every finite pair; infinite if there is none.
    needed_atol: float = 0.0
    sums: Sums = Sums()
    worst: tuple[Element, ...] = ()
    # The errors of each exponent. Bin 0 is for zero; `bin_edges` gives the others.
    histogram: Mapping[int, int] = {}
    # The first and last coordinate of a mismatch along each dimension.
    region: tuple[tuple[int, int], ...] = ()
    # The mismatches in cell `row * MAP_CELLS + column`.
    cells: Mapping[int, int] = {}
    # It may be empty for a leaf that passes.
    error_map: ErrorMap = ErrorMap()
    # The numbers of torch's message, where the back end found them in the same pass.
    summary: Summary | None = None
    # What the tests of the whole array say against it. None unless they have run.
    objections: tuple[str, ...] | None = None
    # The relative L2 error of the baseline. None without one, and against all zeros.
    baseline_rel_l2: float | None = None

    @property
    def finite(self) -> int:
        """The count of pairs in which both values are finite."""
        return sum(self.histogram.values())

    @property
    def unequal(self) -> int:
        """The count of pairs that differ at all or are not finite."""
        return self.numel - self.histogram.get(0, 0)

    @property
    def finite_unequal(self) -> int:
        return self.finite - self.histogram.get(0, 0)

    @property
    def are_equal(self) -> bool:
        return not (self.mismatches or self.finite_unequal)

    @property
    def rel_l2(self) -> float:
        errors, expected = self.sums.squared_error, self.sums.squared_expected
        if not (errors.value and expected.value):
            return math.inf if errors.value else 0.0
        # However small, a difference must not look like none.
        return max(errors.root_of_ratio(expected), _LEAST_DOUBLE)

    @property
    def cosine(self) -> float | None:
        norms = self.sums.squared_actual.root().times(self.sums.squared_expected.root())
        return max(-1.0, min(1.0, self.sums.product.over(norms))) if norms.value else None

    @property
    def share_of_a_scale(self) -> float:
        """How much of the squared error is parallel to expected. Neither may be zero."""
        sums = self.sums
        parallel = sums.product.minus(sums.squared_expected)
        return parallel.times(parallel).over(sums.squared_error.times(sums.squared_expected))

    @property
    def share_of_an_offset(self) -> float:
        """How much of the squared error its mean accounts for. It must not be zero."""
        sums = self.sums
        return sums.error.times(sums.error).over(sums.squared_error.times(Wide(self.finite)))

    @property
    def typical_expected(self) -> float:
        return self.root_mean(self.sums.squared_expected)

    def root_mean(self, squares: Wide) -> float:
        """The typical magnitude of a value, from one of the sums of squares."""
        return squares.root_of_ratio(Wide(self.finite))

    @property
    def passing_atol(self) -> float | None:
        """`needed_atol` rounded up to two digits; None where no `atol` would pass."""
        if self.nonfinite_mismatches or math.isinf(self.needed_atol):
            return None
        nearest = f"{self.needed_atol:.1e}"
        if float(nearest) >= self.needed_atol:
            return float(nearest)
        digits, exponent = nearest.replace(".", "").split("e")
        return float(f"{int(digits) + 1}e{int(exponent) - 1}")

    def repeated(self, shape: Index, walked: Index) -> Metrics:
        """The metrics, without maps, of an array of `shape` that broadcasts this one of shape `walked`."""
        count = math.prod(shape) // math.prod(walked)
        bounds = zip(self.region, shape, walked, strict=False)
        return self._replace(
            numel=self.numel * count,
            mismatches=self.mismatches * count,
            nonfinite_mismatches=self.nonfinite_mismatches * count,
            zeros=Counts(*(each * count for each in self.zeros)),
            nonfinite=Counts(*(each * count for each in self.nonfinite)),
            sums=Sums(*(total.times(Wide(count)) for total in self.sums)),
            histogram={number: errors * count for number, errors in self.histogram.items()},
            region=tuple(span if size == length else (0, size - 1) for span, size, length in bounds),
            cells={},
            error_map=ErrorMap(),
            summary=self.summary and self.summary.repeated(count),
        )


def merged_metrics(pieces: Iterable[Metrics]) -> Metrics:
    """The metrics of a whole array, from those of its pieces in the coordinates of the whole."""
    whole = Metrics()
    for piece in pieces:
        whole = _merge(whole, piece) if whole.numel else piece
    return whole


def _merge(one: Metrics, other: Metrics) -> Metrics:
    def highest(*peaks: Peak | None) -> Peak | None:
        return min(filter(None, peaks), key=Peak.sort_key, default=None)

    bounds = zip(one.region or other.region, other.region or one.region, strict=True)
    return Metrics(
        numel=one.numel + other.numel,
        mismatches=one.mismatches + other.mismatches,
        nonfinite_mismatches=one.nonfinite_mismatches + other.nonfinite_mismatches,
        zeros=Counts(*map(operator.add, one.zeros, other.zeros)),
        nonfinite=Counts(*map(operator.add, one.nonfinite, other.nonfinite)),
        max_abs=highest(one.max_abs, other.max_abs),
        max_rel=highest(one.max_rel, other.max_rel),
        max_ulps=max((steps for steps in (one.max_ulps, other.max_ulps) if steps is not None), default=None),
        mismatch_ulps=max(one.mismatch_ulps, other.mismatch_ulps),
        needed_atol=max(one.needed_atol, other.needed_atol),
        sums=Sums(*map(Wide.plus, one.sums, other.sums)),
        worst=tuple(sorted(one.worst + other.worst, key=lambda each: (-each.badness, each.index))[:WORST]),
        histogram=dict(Counter(one.histogram) + Counter(other.histogram)),
        region=tuple((min(*ours, *theirs), max(*ours, *theirs)) for ours, theirs in bounds),
        cells=dict(Counter(one.cells) + Counter(other.cells)),
        error_map=one.error_map.merged(other.error_map),
    )


def bin_of(error: float) -> int:
    """The bin of the histogram that holds an error above 0."""
    return max(1, math.frexp(error)[1] + _EXPONENT_BIAS)


def bin_edges(number: int) -> tuple[float, float]:
    """The least error in a bin of the histogram, and where the next bin begins."""
    if number == 0:
        return 0.0, 0.0
    low = _LEAST_DOUBLE if number == 1 else Wide(0.5, number).over(Wide(1.0, _EXPONENT_BIAS))
    return low, Wide(1.0, number).over(Wide(1.0, _EXPONENT_BIAS))


def cell_size(shape: Index) -> tuple[int, int]:
    """The rows and columns that a cell of the map covers."""
    return -(-math.prod(shape[:-1]) // MAP_CELLS), -(-math.prod(shape[-1:]) // MAP_CELLS)
