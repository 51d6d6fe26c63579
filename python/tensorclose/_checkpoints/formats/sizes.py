"""Checks of the sizes that a header claims. They come before anything is allocated or mapped."""

import math
from contextlib import AbstractContextManager
from itertools import takewhile

from tensorclose._checkpoints.trouble import Refusal, parsing

# For a sparse tensor that is compared as a dense one.
MOST_DENSE_ELEMENTS = 1 << 26
# NumPy 1's own limit.
MAX_DIMENSIONS = 32
# Deflate cannot expand its input further.
MAX_EXPANSION = 1032


def check_header_limit(claimed: int, limit: int) -> None:
    if claimed > limit:
        raise Refusal(
            f"damaged or too large: the header claims {claimed:,} bytes, and the limit is {limit:,}"
        )


def check_fits(claimed: int, held: int) -> None:
    if claimed > held:
        raise Refusal(f"truncated: the header describes {claimed:,} bytes, and there are {held:,}")


def check_fills(claimed: int, held: int) -> None:
    """Refuse bytes after the data too, since they could be a second checkpoint."""
    check_fits(claimed, held)
    if claimed < held:
        raise Refusal(f"{held - claimed:,} bytes follow the data that the header describes")


def shaping(shape: tuple[int, ...]) -> AbstractContextManager[None]:
    """Refuse a shape that NumPy rejects. Beside a size of 0, the file's length bounds no other size."""
    return parsing(f"damaged: the data cannot have the shape {shape}")


def entries_as_lists(shape: tuple[int, ...]) -> int:
    """How many entries an array has as nested lists. One without elements may have any number of rows."""
    return math.prod(takewhile(bool, shape))
