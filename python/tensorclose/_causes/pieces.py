"""Both arrays as NumPy numbers on the host, a piece at a time, for the causes that no back end can test."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tensorclose._arrays.kinds import Array
from tensorclose._backends.host_values import host_values
from tensorclose._base.indices import Box, Index, boxes, thinning
from tensorclose._causes.evidence import Evidence

# The temporaries of so many doubles stay in a CPU's cache.
PIECE_ELEMENTS = 1 << 15
_SAMPLED_ELEMENTS = 1 << 13
# The extent of the window along the last dimension, and along the one before it.
_WINDOW = (32, 256)


class Piece(NamedTuple):
    actual: NDArray[Any]
    expected: NDArray[Any]
    # Where it lies in the whole. It may have steps.
    box: Box

    @classmethod
    def of(cls, actual: Array, expected: Array, box: Box) -> Piece:
        return cls(host_values(actual[box]), host_values(expected[box]), box)


def pieces_of(actual: Array, expected: Array) -> Iterator[Piece]:
    """All elements, in whole rows unless those are longer than a piece."""
    return (Piece.of(actual, expected, box) for box in boxes(expected.shape, PIECE_ELEMENTS))


def all_pieces(evidence: Evidence) -> Iterator[Piece]:
    return pieces_of(evidence.actual, evidence.expected)


def sampled_pieces(evidence: Evidence) -> list[Piece]:
    """Elements from all over the arrays, and a window round the worst. Small arrays are one piece."""
    spread = thinning(evidence.shape, _SAMPLED_ELEMENTS)
    window = [] if all(cut.step == 1 for cut in spread) else [_window_at(evidence.metrics.worst[0].index)]
    return [Piece.of(evidence.actual, evidence.expected, box) for box in (spread, *window)]


def _window_at(index: Index) -> Box:
    extents = (1,) * len(index) + _WINDOW
    return tuple(
        slice(at // extent * extent, (at // extent + 1) * extent)
        for at, extent in zip(index, extents[-len(index) :], strict=True)
    )
