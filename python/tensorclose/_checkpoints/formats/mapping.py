"""One tensor's bytes in a file, as a read-only array that is unmapped when it is dropped."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._checkpoints.trouble import Refusal

# Fewer bytes are read, since that is quicker than to map them, fault them in and unmap them.
_LEAST_MAPPED_BYTES = 1 << 16


def mapped(
    path: Path, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...], fortran_order: bool = False
) -> NDArray[Any]:
    data = _bytes_at(path, offset, math.prod(shape) * dtype.itemsize)
    try:
        return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")
    except (TypeError, ValueError):
        raise Refusal(f"damaged: the data cannot have the shape {shape}") from None


def _bytes_at(path: Path, offset: int, length: int) -> bytes | memoryview:
    with open(path, "rb", buffering=0) as file:
        if length < _LEAST_MAPPED_BYTES:
            file.seek(offset)
            return file.read(length)
        # A mapping must start on a page.
        lead = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(file.fileno(), lead + length, access=mmap.ACCESS_READ, offset=offset - lead)
    return memoryview(pages)[lead:]
