"""One tensor's bytes in a file, as an array that is unmapped when it is dropped."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def mapped(
    path: Path, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...], fortran_order: bool = False
) -> NDArray[Any]:
    # Nothing empty can be mapped.
    if not math.prod(shape) * dtype.itemsize:
        return np.empty(shape, dtype)
    flat = np.memmap(path, dtype, "r", offset, (math.prod(shape),))
    return np.asarray(flat).reshape(shape, order="F" if fortran_order else "C")
