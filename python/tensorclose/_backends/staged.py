"""The back end for arrays that must be moved to the host or converted first. It copies a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, hidden_in
from tensorclose._arrays.transfer import bytes_to_transfer, on_host
from tensorclose._backends.interface import (
    Backend,
    Frame,
    Guess,
    Misfits,
    Operands,
    Reading,
    misfits_of_boxes,
)
from tensorclose._base.indices import Box, Index, boxes, line
from tensorclose._metrics.metrics import Metrics, merged_metrics
from tensorclose._metrics.summary import Summary, summary_of_boxes
from tensorclose._options.criteria import Criteria
from tensorclose._options.masks import without_hidden
from tensorclose._options.tolerances import Tolerance

if TYPE_CHECKING:
    from tensorclose._metrics.deviations import Deviations, Scale

# The elements that are moved to the host at a time, and the most bytes that are moved there as a whole.
_MOVED_ELEMENTS = 1 << 22
_MOST_COPIED_BYTES = 2 << 30


class Staged(Backend):
    def __init__(self, chunk_elements: int, reader_of: Callable[[Operands], Backend]) -> None:
        """`reader_of` gives the back end for a chunk, once that is copied."""
        self._chunk_elements, self._reader_of = chunk_elements, reader_of

    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        def of_box(box: Box) -> Summary | None:
            chunk = _staged(operands.inside(box))
            return self._reader_of(chunk).summarize(chunk, tolerance)

        return summary_of_boxes(operands.shape, self._chunk_elements, of_box)

    def measure(self, operands: Operands, criteria: Criteria, frame: Frame | None = None) -> Metrics:
        whole = frame or Frame.of(operands)

        def of_box(box: Box) -> Metrics:
            part = operands.inside(box)
            # What a masked array hides must not add to a norm or dilute a ratio.
            if hidden := hidden_in(part.actual):
                part = part._replace(mask=without_hidden(part.mask, hidden))
            chunk = _staged(part)
            return self._reader_of(chunk).measure(chunk, criteria, whole.inside(box))

        return merged_metrics(map(of_box, boxes(operands.shape, self._chunk_elements)))

    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        from tensorclose._metrics.deviations import deviations_of_boxes

        def of_box(box: Box) -> Deviations:
            chunk = _staged(operands.inside(box))
            return self._reader_of(chunk).deviations(chunk, scale, wants_columns)

        return deviations_of_boxes(operands.shape, self._chunk_elements, wants_columns, of_box)

    def test(self, operands: Operands, guesses: Sequence[Guess]) -> list[Misfits]:
        def of_box(box: Box) -> list[Misfits]:
            chunk = _staged(operands.inside(box))
            return self._reader_of(chunk).test(chunk, guesses)

        return misfits_of_boxes(operands.shape, self._chunk_elements, guesses, of_box)

    def sample(self, operands: Operands, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        chunk = _staged(operands.inside(line(start, dim, count)))
        return self._reader_of(chunk).sample(chunk, (0,) * len(start), dim, count)

    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        chunk = _staged(operands)
        return self._reader_of(chunk).scalars(chunk)


class Moved(Staged):
    """The back end for arrays on devices. Unless they are huge, one copy on the host serves all passes."""

    def __init__(self, reader_of: Callable[[Operands], Backend]) -> None:
        super().__init__(_MOVED_ELEMENTS, reader_of)

    def for_many_passes(self, operands: Operands) -> Reading:
        if sum(map(bytes_to_transfer, operands.arrays)) > _MOST_COPIED_BYTES:
            return Reading(operands, self)
        copies = operands.mapped(on_host)
        return Reading(copies, self._reader_of(copies))


def _staged(operands: Operands) -> Operands:
    return operands.mapped(_readable_on_host)


def _readable_on_host(array: Array) -> Array:
    return array.plain() if isinstance(array, HostArray) and array.needs_copy else on_host(array)
