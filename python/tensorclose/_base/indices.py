"""Indices of elements, and the boxes that cut an array into chunks."""

import math
from collections.abc import Iterator, Sequence

Index = tuple[int, ...]
Box = tuple[slice, ...]


def unravel(position: int, shape: Sequence[int]) -> Index:
    """The index of the element at a row-major position."""
    index = []
    for size in reversed(shape):
        position, coordinate = divmod(position, size)
        index.append(coordinate)
    return tuple(reversed(index))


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


def thinning(shape: Sequence[int], limit: int) -> Box:
    """The slices that take at most `limit` elements, evenly from all over a shape."""
    steps, sizes = [1] * len(shape), list(shape)
    while math.prod(sizes) > limit:
        dim = sizes.index(max(sizes))
        # Powers of three do not fall into step with a kernel's tiles.
        steps[dim] *= 3
        sizes[dim] = -(-sizes[dim] // 3)
    return tuple(slice(None, None, step) for step in steps)


def in_whole(box: Box, index: Index) -> Index:
    """An index inside a box, as an index of the whole array."""
    return tuple(at + cut.start for at, cut in zip(index, box, strict=True))


def line(start: Index, dim: int, count: int) -> Box:
    """The box of `count` elements from an index on, along one dimension."""
    return tuple(slice(first, first + (count if axis == dim else 1)) for axis, first in enumerate(start))
