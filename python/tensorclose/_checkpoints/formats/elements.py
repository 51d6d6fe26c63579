"""How NumPy holds the elements that files store."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._base.dtypes import DTYPES
from tensorclose._checkpoints.formats.sizes import shaping

# The sizes of the dtypes that NumPy lacks, where that is not one byte.
_ITEMSIZES = {"bfloat16": 2, "bits16": 2, "complex32": 4, "bcomplex32": 4, "qint32": 4}


@cache
def held_as(name: str, byte_order: str = "<") -> np.dtype[Any]:
    """The NumPy dtype for one of ours. Where NumPy lacks it, an unsigned integer holds the bits."""
    held = np.dtype(name if DTYPES[name].in_numpy else f"u{_ITEMSIZES.get(name, 1)}")
    return np.dtype(f"{byte_order}{held.kind}{held.itemsize}")


def unpacked(packed: NDArray[Any], values_per_byte: int) -> NDArray[Any]:
    """A copy with one value in each byte, along a new last dimension. The low bits of a byte come first."""
    bits = 8 // values_per_byte
    return np.stack([packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], axis=-1)


def unpacked_float4(pairs: NDArray[Any], shape: tuple[int, ...]) -> HostArray:
    with shaping(shape):
        return HostArray(unpacked(pairs, 2).reshape(shape), "float4_e2m1fn")
