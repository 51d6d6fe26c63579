"""What a cause may look at: the metrics, a few values, and the answers of a back end."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from tensorclose._arrays.kinds import Array, dtype_of, hidden_in
from tensorclose._arrays.views import broadcast, real_parts, unrepeated_size, zeros_like
from tensorclose._backends.broadcast import WALKED_IN_FULL
from tensorclose._backends.interface import Backend, Guess, Misfits, Operands
from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import DTYPES, Dtype
from tensorclose._base.indices import Box, Index, boxes, line, thinning
from tensorclose._base.libraries import is_ordinary_tensor, is_tensor, loaded_types
from tensorclose._metrics.metrics import WORST, Metrics
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance, loosest

# A claim about larger arrays is first tried on this many elements, where most wrong ones fail.
_TRIED_FIRST = 4096
# Above this relative L2 error, rounding alone cannot be what makes two arrays differ.
_BEYOND_ROUNDING = 0.1
# A rearranged broadcast repeats less, so more of it must be read: a row that is expanded to a square and
# transposed, in full. A guess is skipped if it needs more than this many times the reading.
_MOST_GROWTH = 4
# Enough elements to show how values are distributed, and the size from which taking them saves time.
_THINNED_ELEMENTS, _THINNED_FROM = 1 << 14, 1 << 20
# So many of the worst values must differ from each other, to show that a side is no constant.
LEAST_DISTINCT = 3
# In fewer floats than this, chance gives the patterns that need a copy on the host or allow for noise.
LEAST_FOR_A_PATTERN = 24
UNDER_NOISE = ", up to rounding noise"
# The shortest side of a tile or a group that is sought.
_RUN = 8


class Evidence:
    """Two dense arrays that differ. They have metrics only if their shapes are equal."""

    def __init__(self, operands: Operands, backend: Backend, criteria: Criteria, metrics: Metrics) -> None:
        self.actual, self.expected = operands.actual, operands.expected
        self.shape = operands.shape
        self.dtypes = dtype_of(self.actual), dtype_of(self.expected)
        self.criteria, self.metrics, self._backend = criteria, metrics, backend
        self._samples: dict[tuple[Index, int, int], list[tuple[complex, complex]]] = {}

    @property
    def can_be_read(self) -> bool:
        """False for masked arrays. Rearranged, their masks would no longer hide the same elements."""
        return not (hidden_in(self.actual) or hidden_in(self.expected))

    @cached_property
    def can_be_copied(self) -> bool:
        """Whether all values can be had in NumPy, in about the time that they take to read."""
        sides = self.actual, self.expected
        if not loaded_types("numpy", "ndarray"):
            return False
        if not self.can_be_read or any(is_tensor(side) and not is_ordinary_tensor(side) for side in sides):
            return False
        size = math.prod(self.shape)
        return size <= WALKED_IN_FULL or size <= _MOST_GROWTH * max(map(unrepeated_size, sides))

    @property
    def has_complex(self) -> bool:
        return self.dtypes[0].is_complex or self.dtypes[1].is_complex

    @property
    def are_integers(self) -> bool:
        return self.dtypes[0].is_integer and self.dtypes[1].is_integer

    @property
    def has_integers(self) -> bool:
        return self.dtypes[0].is_integer or self.dtypes[1].is_integer

    @property
    def coarser_dtype(self) -> Dtype:
        actual, expected = self.dtypes
        return actual if actual.fraction_bits <= expected.fraction_bits else expected

    @property
    def epsilon(self) -> float:
        """The step after 1 in the coarser dtype."""
        return self.coarser_dtype.epsilon

    @cached_property
    def epsilon_of_values(self) -> float:
        """The epsilon of the coarser dtype, or of a half type if a side was evidently upcast from one."""
        half_types, worst = (DTYPES["bfloat16"], DTYPES["float16"]), self.metrics.worst
        if len(worst) < WORST or self.has_integers or self.metrics.nonfinite_mismatches:
            return self.epsilon
        values = [(each.actual.real, each.expected.real) for each in worst]
        if min(map(fraction_bits_in, values[0])) > half_types[-1].fraction_bits:
            return self.epsilon
        # Whole numbers have few bits in any dtype, and so have zero and a constant such as 0.5.
        sides = [
            side
            for side in zip(*values, strict=True)
            if all(side) and len(set(side)) >= LEAST_DISTINCT and any(value % 1 for value in side)
        ]
        for dtype in half_types:
            if any(all(fraction_bits_in(value) <= dtype.fraction_bits for value in side) for side in sides):
                return max(self.epsilon, dtype.epsilon)
        return self.epsilon

    @property
    def tolerance(self) -> Tolerance:
        """The tolerance within which two values count as the same. A NaN that has moved is the same too."""
        if self.criteria.enforces_tolerance:
            return self.criteria.tolerance._replace(equal_nan=True)
        return Tolerance(*loosest(self.dtypes), equal_nan=True)

    def fits(self, guess: Guess, swapped: bool = False) -> bool:
        """Whether a guess holds for every element. With `swapped` it predicts expected from actual."""
        return not self.test([guess], swapped)[0].count

    def test(self, guesses: Sequence[Guess], swapped: bool = False) -> list[Misfits]:
        """The misfits of each guess. If the first has any, those of the others may be incomplete."""
        operands = Operands(self.expected, self.actual) if swapped else Operands(self.actual, self.expected)
        if self.metrics.numel > _TRIED_FIRST and self.metrics.worst:
            found = self._backend.test(operands.inside(_element_at(self.metrics.worst[0].index)), guesses)
            if found[0].count:
                return found
        return self._backend.test(operands, guesses)

    def thinned(self) -> Evidence | None:
        """The evidence of some elements from all over large arrays; None if they are small."""
        if self.metrics.numel <= _THINNED_FROM:
            return None
        operands = Operands(self.actual, self.expected).inside(thinning(self.shape, _THINNED_ELEMENTS))
        criteria = self.criteria.for_every_element()
        return Evidence(operands, self._backend, criteria, self._backend.measure(operands, criteria))

    def under(self, tolerance: Tolerance) -> Evidence:
        """The evidence of the same arrays, in which another tolerance says what mismatches."""
        operands, criteria = Operands(self.actual, self.expected), Criteria.of(tolerance)
        return Evidence(operands, self._backend, criteria, self._backend.measure(operands, criteria))

    def runs_beside_the_worst(self) -> Iterator[list[tuple[complex, complex]]]:
        """Along each of the last two dimensions, the other pairs of the aligned run that has the worst."""
        index = self.metrics.worst[0].index
        for dim in [dim for dim, size in enumerate(self.shape) if size > 1][:-3:-1]:
            first = index[dim] - index[dim] % _RUN
            run = self.sample(
                (*index[:dim], first, *index[dim + 1 :]), dim, min(_RUN, self.shape[dim] - first)
            )
            yield [pair for place, pair in enumerate(run, first) if place != index[dim]]

    def counts_above(self, sizes: Sequence[float]) -> list[int]:
        """For each size, how many of expected's real parts are greater in magnitude."""
        guesses = [Guess(scale=0, atol=size, counts_misfits=True) for size in sizes]
        values = real_parts(self.expected)
        return [found.count for found in self._backend.test(Operands(values, values), guesses)]

    def sample(self, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        """The pairs of values from an index on, along one dimension."""
        if (run := (start, dim, count)) not in self._samples:
            self._samples[run] = self._backend.sample(Operands(self.actual, self.expected), *run)
        return self._samples[run]

    def mismatches_in(self, box: Box) -> int:
        """The count of elements in a box that fail the tolerance."""
        summary = self._backend.summarize(
            Operands(self.actual[box], self.expected[box]), self.criteria.tolerance
        )
        return summary.mismatches if summary else 0

    def agreement(self, actual: Array, expected: Array, witnesses: Sequence[Index] = ()) -> str | None:
        """What a sentence must add about how well two rearranged arrays agree; None if they do not.

        `witnesses` are the indices at which they are likeliest to differ.
        """
        for tolerance, qualifier in self._tolerances():
            if self.agree(actual, expected, tolerance, witnesses) and self._is_telling(
                actual, expected, tolerance
            ):
                return qualifier
        return None

    def is_constant(self, view: Array) -> bool:
        """Whether all values in a view of the arrays are close to its first."""
        first = broadcast(view[(slice(1),) * len(view.shape)], view.shape)
        return self.agree(first, view, self.tolerance._replace(atol=0))

    def _tolerances(self) -> Iterator[tuple[Tolerance, str]]:
        yield (tolerance := self.tolerance), ""
        # A rounded checkpoint can be rearranged too. But rounding alone must not look like a rearrangement.
        if not self.has_integers and (not self.metrics.numel or self.metrics.rel_l2 > _BEYOND_ROUNDING):
            rtol = max(tolerance.rtol, DTYPES["bfloat16"].epsilon)
            yield tolerance._replace(rtol=rtol), ", to the precision of bfloat16"

    def _is_telling(self, actual: Array, expected: Array, tolerance: Tolerance) -> bool:
        """Whether agreement is due to the rearrangement, and not to values that would agree in any."""
        if self.agree(zeros_like(expected), expected, tolerance):
            tolerance = tolerance._replace(atol=0)
            if not self.agree(actual, expected, tolerance):
                return False
        return tuple(self.actual.shape) != self.shape or not self.agree(self.actual, self.expected, tolerance)

    def agree(
        self, actual: Array, expected: Array, tolerance: Tolerance, witnesses: Sequence[Index] = ()
    ) -> bool:
        """Whether two views of the arrays are close."""
        operands = Operands(actual, expected)
        if (size := math.prod(operands.shape)) > _TRIED_FIRST:
            first = [*map(_element_at, witnesses), next(boxes(operands.shape, _TRIED_FIRST))]
            if not all(self._backend.is_close(operands.inside(box), tolerance) for box in first):
                return False
        if size > WALKED_IN_FULL:
            stored = max(unrepeated_size(self.actual), unrepeated_size(self.expected))
            if unrepeated_size(actual, expected) > max(WALKED_IN_FULL, _MOST_GROWTH * stored):
                return False
        return self._backend.is_close(operands, tolerance)


Explain = Callable[[Evidence], Cause | None]


def first_of(causes: Sequence[Explain], evidence: Evidence) -> tuple[Cause, ...]:
    """The first of some causes that holds, if any does."""
    for explain in causes if evidence.can_be_read else ():
        try:
            if cause := explain(evidence):
                return (cause,)
        except OverflowError:
            # Python has no square or modulus for a number near the greatest double.
            continue
    return ()


def fraction_bits_in(value: float) -> int:
    """The bits from the leading one of a value to its last: 1 for 0.75, which is 0.11 in binary."""
    _, denominator = math.frexp(value)[0].as_integer_ratio()
    return denominator.bit_length() - 2


def _element_at(index: Index) -> Box:
    return line(index, 0, 1)
