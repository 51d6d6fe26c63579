"""Spares a back end the repeats of a broadcast: a row that is expanded to a square is read as the row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorclose._arrays.views import unrepeated_box, unrepeated_size
from tensorclose._backends.interface import Backend, Frame, Guess, Misfits, Operands, Reading
from tensorclose._base.indices import Index
from tensorclose._metrics.metrics import Metrics
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance

if TYPE_CHECKING:
    from tensorclose._metrics.deviations import Deviations, Scale

# Up to this size every element is read, which keeps the map of mismatches and saves looking at strides.
WALKED_IN_FULL = 1 << 22


class Unrepeated(Backend):
    """Hands another back end the part of large operands that holds each pair once, and scales its counts."""

    def __init__(self, inner: Backend) -> None:
        self._inner = inner
        self.screen_group, self.is_on_device = inner.screen_group, inner.is_on_device

    def screen(self, leaves: Sequence[tuple[Operands, Criteria]]) -> list[bool]:
        # A budget counts the repeats too, so such a leaf stays whole.
        return self._inner.screen(
            [
                (operands if criteria.has_budget else _once(operands)[0], criteria)
                for operands, criteria in leaves
            ]
        )

    def is_close(self, operands: Operands, tolerance: Tolerance) -> bool:
        return self._inner.is_close(_once(operands)[0], tolerance)

    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        once, repeats = _once(operands)
        summary = self._inner.summarize(once, tolerance)
        return summary.repeated(repeats) if summary and repeats > 1 else summary

    def confirms(self, summary: Summary, operands: Operands, tolerance: Tolerance) -> bool:
        once, repeats = _once(operands)
        return self._inner.confirms(
            summary._replace(mismatches=summary.mismatches // repeats), once, tolerance
        )

    def refutes(self, operands: Operands, criteria: Criteria) -> bool:
        return self._inner.refutes(operands if criteria.has_budget else _once(operands)[0], criteria)

    def for_many_passes(self, operands: Operands) -> Reading:
        reading = self._inner.for_many_passes(operands)
        return Reading(operands, self) if reading.backend is self._inner else reading

    def measure(self, operands: Operands, criteria: Criteria, frame: Frame | None = None) -> Metrics:
        once, repeats = (operands, 1) if frame else _once(operands)
        metrics = self._inner.measure(once, criteria, frame)
        return metrics.repeated(operands.shape, once.shape) if repeats > 1 else metrics

    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        # Each repeat lies in slices of its own, so all are read.
        return self._inner.deviations(operands, scale, wants_columns)

    def test(self, operands: Operands, guesses: Sequence[Guess]) -> list[Misfits]:
        once, repeats = _once(operands)
        return [Misfits(count * repeats, greatest) for count, greatest in self._inner.test(once, guesses)]

    def sample(self, operands: Operands, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        return self._inner.sample(operands, start, dim, count)

    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        return self._inner.scalars(operands)


def _once(operands: Operands) -> tuple[Operands, int]:
    """The part to read, and how often the whole repeats it."""
    size = operands.size
    if size <= WALKED_IN_FULL or (repeats := size // unrepeated_size(*operands.arrays)) == 1:
        return operands, 1
    return operands.inside(unrepeated_box(*operands.arrays)), repeats
