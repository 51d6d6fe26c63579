"""Cuts arrays into boxes, so that a back end that makes temporaries makes small ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tensorclose._summary import Index, Summary, merged, unravel

Box = tuple[slice, ...]


def boxes(shape: Sequence[int], limit: int) -> Iterator[Box]:
    """Boxes of at most `limit` elements that cover `shape` in row-major order."""
    if 0 in shape:
        return
    steps = []
    for size in reversed(shape):
        steps.append(min(size, limit))
        limit //= steps[-1]
    steps.reverse()
    counts = [-(-size // step) for size, step in zip(shape, steps, strict=True)]
    # Numbered, since `itertools.product` would first list the cuts of a huge broadcast.
    for number in range(math.prod(counts)):
        places = zip(unravel(number, counts), steps, shape, strict=True)
        yield tuple(slice(place * step, min((place + 1) * step, size)) for place, step, size in places)


def summarize_boxes(
    shape: Sequence[int], limit: int, summarize: Callable[[Box], Summary | None]
) -> Summary | None:
    whole = None
    for box in boxes(shape, limit):
        if piece := summarize(box):
            whole = merged([whole, piece.moved(partial(shifted, box))])
    return whole


def shifted(box: Box, index: Index) -> Index:
    """An index inside a box, as one of the whole."""
    return tuple(map(operator.add, index, (cut.start for cut in box)))
