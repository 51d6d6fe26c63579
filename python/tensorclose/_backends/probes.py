"""The questions that a cause asks of two dense arrays: a few values, and whether a guess fits them all."""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorclose import _native
from tensorclose._arrays import Array
from tensorclose._arrays.views import unrepeated_box
from tensorclose._backends import native
from tensorclose._backends.chunks import boxes
from tensorclose._backends.staging import for_torch, staged, staged_elements
from tensorclose._summary import Index

# Up to here, looking for dimensions that both sides broadcast costs more than it could save.
_WALKED_IN_FULL = 1 << 16


class Hypothesis(NamedTuple):
    """That actual is `guess = scale * round(expected) + offset`, to within `atol + rtol * |guess|`."""

    scale: float = 1.0
    offset: float = 0.0
    # The bits of the fraction and the least normal exponent of a float to round to.
    rounding: tuple[int, int] | None = None
    rtol: float = 0.0
    atol: float = 0.0


def fits(actual: Array, expected: Array, hypothesis: Hypothesis) -> bool:
    if math.prod(actual.shape) > _WALKED_IN_FULL:
        unrepeated = unrepeated_box(actual, expected)
        actual, expected = actual[unrepeated], expected[unrepeated]
    if limit := staged_elements(actual, expected):
        return all(
            _fits(staged(actual[box]), staged(expected[box]), hypothesis)
            for box in boxes(actual.shape, limit)
        )
    return _fits(actual, expected, hypothesis)


def _fits(actual: Array, expected: Array, hypothesis: Hypothesis) -> bool:
    if (one := native.readable(actual)) and (other := native.readable(expected)):
        return _native.fits(one, other, hypothesis)
    from tensorclose._backends import torch_ops

    return torch_ops.fits(for_torch(actual), for_torch(expected), *hypothesis)


def line(array: Array, start: Index, dim: int, count: int) -> list[complex]:
    """The values from an index on, along one dimension."""
    if not getattr(array, "needs_copy", False) and (readable := native.readable(array)):
        position = 0
        for coordinate, size in zip(start, array.shape, strict=True):
            position = position * size + coordinate
        return readable.values(position, math.prod(array.shape[dim + 1 :]), count)
    box = tuple(slice(first, first + (count if axis == dim else 1)) for axis, first in enumerate(start))
    values: list[complex] = for_torch(staged(array[box])).reshape(-1).tolist()
    return values
