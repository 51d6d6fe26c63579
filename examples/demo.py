"""A tiled matrix product that is right, and the same with a bug in its last tile. It needs only NumPy."""

import traceback

import numpy as np

from tensorclose import assert_close

TILE = 64


def tiled_matmul(left, right, *, skip_in_last_tile=0):
    product = np.empty((len(left), right.shape[1]))
    for start in range(0, right.shape[1], TILE):
        depth = len(right) - (skip_in_last_tile if start + TILE > right.shape[1] else 0)
        product[:, start : start + TILE] = left[:, :depth] @ right[:depth, start : start + TILE]
    return product


left, right = np.random.default_rng(0).normal(size=(2, 1000, 1000))

assert_close(tiled_matmul(left, right), left @ right)
print("The tiled product is close to the reference.\n\nWith a bug in its last tile:\n")

try:
    assert_close(tiled_matmul(left, right, skip_in_last_tile=1), left @ right)
except AssertionError as error:
    print(*traceback.format_exception_only(error), sep="", end="")
