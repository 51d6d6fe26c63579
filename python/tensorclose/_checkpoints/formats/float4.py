"""float4, which files store two to a byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray


def unpacked(pairs: NDArray[Any], shape: tuple[int, ...]) -> HostArray:
    return HostArray(np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(shape), "float4_e2m1fn")
