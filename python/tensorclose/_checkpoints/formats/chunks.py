"""A tensor that ranks have saved in pieces."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array
from tensorclose._base.indices import Index
from tensorclose._checkpoints.formats.sizes import shaping
from tensorclose._checkpoints.trouble import Refusal

# The corners of a chunk double with each dimension along which the tensor is cut.
_MOST_CUT_DIMENSIONS = 8


class Chunk(NamedTuple):
    offsets: Index
    shape: Index
    load: Callable[[], Array]

    @property
    def ends(self) -> Index:
        return tuple(map(sum, zip(self.offsets, self.shape, strict=True)))


def check_tiling(name: str, shape: Index, chunks: Sequence[Chunk]) -> None:
    """Refuse chunks unless each element lies in exactly one.

    A box is the signed sum of the orthants at its corners. So the chunks tile the tensor just if their signed
    corners add up to its own: in one dimension, (+0 -3) + (+3 -8) = +0 -8.
    """
    refusal = Refusal(f"damaged or incomplete: the chunks of {name} overlap or leave a gap")
    if not chunks or any(
        len(chunk.offsets) != len(shape) or len(chunk.shape) != len(shape) for chunk in chunks
    ):
        raise refusal
    filled = [chunk for chunk in chunks if math.prod(chunk.shape)]
    cut = [
        dim
        for dim, size in enumerate(shape)
        if any((each.offsets[dim], each.shape[dim]) != (0, size) for each in filled)
    ]
    if len(cut) > _MOST_CUT_DIMENSIONS:
        raise Refusal(f"{name} is cut along more dimensions than the limit of {_MOST_CUT_DIMENSIONS}")
    corners: Counter[Index] = Counter()
    whole = [((0,) * len(shape), shape, -1)] if math.prod(shape) else []
    for starts, ends, sign in [*((chunk.offsets, chunk.ends, 1) for chunk in filled), *whole]:
        for corner in itertools.product(*(((starts[dim], 1), (ends[dim], -1)) for dim in cut)):
            corners[tuple(at for at, _ in corner)] += sign * math.prod(side for _, side in corner)
    if any(corners.values()):
        raise refusal


def assembled(shape: Index, chunks: Sequence[Chunk]) -> Array:
    """The tensor of chunks that tile it. Unless one has all its elements, that is a copy."""
    filled = [chunk for chunk in chunks if math.prod(chunk.shape)] or chunks[:1]
    whole = None
    for chunk in filled:
        piece = chunk.load()
        if tuple(piece.shape) != chunk.shape:
            raise Refusal(
                f"damaged: a chunk has the shape {tuple(piece.shape)}, and should have {chunk.shape}"
            )
        if chunk.shape == shape:
            return piece
        if not isinstance(piece, HostArray) or (whole and whole.dtype != piece.dtype):
            raise Refusal("its chunks are not all dense and of one dtype")
        with shaping(shape):
            whole = whole or HostArray(np.empty(shape, piece.data.dtype), piece.dtype)
        if piece.data.size:
            whole.data[tuple(map(slice, chunk.offsets, chunk.ends))] = piece.data
    assert whole is not None
    return whole
