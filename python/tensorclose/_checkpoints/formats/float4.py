"""float4, which files store two to a byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray


def unpacked(pairs: NDArray[Any], shape: tuple[int, ...]) -> HostArray:
    """A copy with one value in each byte. The low half of a byte comes first."""
    return HostArray(np.stack([pairs & 0x0F, pairs >> 4], axis=-1).reshape(shape), "float4_e2m1fn")
