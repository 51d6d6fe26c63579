"""The questions that every back end answers about two dense arrays of one shape."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorclose._arrays.kinds import Array, dtype_of, is_opaque
from tensorclose._base.dtypes import Rounding
from tensorclose._base.indices import Box, Index, boxes, in_whole
from tensorclose._metrics.metrics import Metrics
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance

if TYPE_CHECKING:
    from tensorclose._metrics.deviations import Deviations, Scale


class Operands(NamedTuple):
    """The arrays that a back end reads side by side. They have one shape."""

    actual: Array
    expected: Array
    # Only `screen`, `measure` and `deviations` heed it: elements count where it is true.
    mask: Array | None = None
    # Only `deviations` reads it.
    baseline: Array | None = None

    @property
    def shape(self) -> Index:
        return tuple(self.expected.shape)

    @property
    def size(self) -> int:
        return math.prod(self.expected.shape)

    @property
    def arrays(self) -> list[Array]:
        return [array for array in self if array is not None]

    def inside(self, box: Box) -> Operands:
        return self.mapped(lambda array: array[box])

    def mapped(self, change: Callable[[Array], Array]) -> Operands:
        return Operands._make(None if array is None else change(array) for array in self)


class Frame(NamedTuple):
    """Where operands lie within a whole array, such as a chunk or a rank's shard does."""

    shape: Index
    origin: Index

    @classmethod
    def of(cls, operands: Operands) -> Frame:
        """The frame of operands that are the whole."""
        return cls(operands.shape, (0,) * len(operands.shape))

    def inside(self, box: Box) -> Frame:
        return Frame(self.shape, in_whole(box, self.origin))


class Guess(NamedTuple):
    """That actual is `guess = scale * round(expected) + offset`, to within `atol + rtol * |guess|`.

    The arithmetic is that of doubles, and treats the parts of complex numbers apart.
    """

    scale: float = 1.0
    offset: float = 0.0
    rounding: Rounding | None = None
    rtol: float = 0.0
    atol: float = 0.0
    # Without this, a back end may drop the guess at its first misfit.
    counts_misfits: bool = False


class Misfits(NamedTuple):
    """The elements for which a guess does not hold: how many, and the greatest finite distance from it."""

    count: int = 0  # type: ignore[assignment]
    greatest: float = 0.0

    def plus(self, other: Misfits) -> Misfits:
        return Misfits(self.count + other.count, max(self.greatest, other.greatest))


class Reading(NamedTuple):
    """Operands, with the back end that reads them."""

    operands: Operands
    backend: Backend


class Backend(abc.ABC):
    """A way to read arrays. All back ends give the same answers, but for the rounding of sums."""

    # Back ends of one group can screen each other's leaves, and are quicker with many at once.
    screen_group: Hashable | None = None
    # Whether it reaches verdicts on a device, and measures on the host.
    is_on_device = False

    def screen(self, leaves: Sequence[tuple[Operands, Criteria]]) -> list[bool]:
        """For each leaf, whether it certainly meets its criteria.

        Where a tolerance alone decides, the answer is exact. Otherwise false means that metrics must decide.
        """
        return [
            criteria.is_tolerance_alone and self.is_close(operands, criteria.tolerance)
            for operands, criteria in leaves
        ]

    def is_close(self, operands: Operands, tolerance: Tolerance) -> bool:
        return self.summarize(operands, tolerance) is None

    @abc.abstractmethod
    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        """The numbers of torch's message, or None if nothing mismatches."""

    def confirms(self, summary: Summary, operands: Operands, tolerance: Tolerance) -> bool:
        """Whether a summary that came with the metrics is the one that `summarize` would give."""
        return True

    def refutes(self, operands: Operands, criteria: Criteria) -> bool:
        """Whether more elements mismatch than are allowed, although the metrics have counted few enough."""
        return False

    def for_many_passes(self, operands: Operands) -> Reading:
        """The best way to read operands again and again, as measuring and explaining do. It may copy them."""
        return Reading(operands, self)

    @abc.abstractmethod
    def measure(self, operands: Operands, criteria: Criteria, frame: Frame | None = None) -> Metrics:
        """The metrics, in the coordinates of the frame. `can_measure` must hold."""

    @abc.abstractmethod
    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        """The errors of actual and of the baseline, for each row and column of real arrays with elements."""

    @abc.abstractmethod
    def test(self, operands: Operands, guesses: Sequence[Guess]) -> list[Misfits]:
        """The misfits of each guess, from one pass. `can_measure` must hold."""

    @abc.abstractmethod
    def sample(self, operands: Operands, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        """The pairs of values from an index on, along one dimension. `can_measure` must hold."""

    @abc.abstractmethod
    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        """The values of two 0-d arrays, promoted to their common dtype."""


def can_measure(*arrays: Array) -> bool:
    """Whether the dtypes have metrics. Doubles neither hold a long double nor describe packed bytes."""
    return not any(dtype_of(array).is_long_double or is_opaque(array) for array in arrays)


def misfits_of_boxes(
    shape: Index, limit: int, guesses: Sequence[Guess], test: Callable[[Box], list[Misfits]]
) -> list[Misfits]:
    """The misfits of a whole array, from those of its boxes. It ends once every guess may be dropped."""
    found = [Misfits()] * len(guesses)
    for box in boxes(shape, limit):
        found = list(map(Misfits.plus, found, test(box)))
        if all(each.count and not guess.counts_misfits for each, guess in zip(found, guesses, strict=True)):
            break
    return found
