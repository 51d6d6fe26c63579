"""The values of any dense array as NumPy numbers, for the tests that are written in NumPy."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._backends.choice import KERNEL
from tensorclose._backends.interface import Operands


def host_values(array: Array) -> NDArray[Any]:
    """A copy of an array, in which floats have become doubles. Integers and bools keep their dtype."""
    dtype = dtype_of(array)
    wide = "complex128" if dtype.is_complex else "float64"
    if not isinstance(array, HostArray):
        import torch

        from tensorclose._backends.torch_ops import for_torch

        tensor = for_torch(array).detach().cpu()
        # Always a copy, since `numpy()` would leave the caller's storage unable to be resized.
        return tensor.to(tensor.dtype if dtype.is_integer else getattr(torch, wide), copy=True).numpy(
            force=True
        )
    if array.data.dtype.name != dtype.name and dtype.is_complex:
        bits = np.ascontiguousarray(array.data).reshape(-1).view("u2")
        halves = (
            HostArray(bits, "bfloat16")
            if dtype.name == "bcomplex32"
            else HostArray(bits.view("f2"), "float16")
        )
        return host_values(halves).view(wide).reshape(array.data.shape)
    if array.data.dtype.name != dtype.name:
        return _values_of_bits(dtype.name, array.data.itemsize).take(array.data)
    return array.data.astype(wide if not dtype.is_integer else dtype.name if dtype.in_numpy else "int8")


@cache
def _values_of_bits(dtype: str, itemsize: int) -> NDArray[np.float64]:
    """The value of every bit pattern, for a narrow float that NumPy holds only as bits."""
    count = 1 << 8 * itemsize
    patterns = HostArray(np.arange(count).astype(f"u{itemsize}"), dtype)
    return np.array(KERNEL.sample(Operands(patterns, patterns), (0,), 0, count))[:, 0]
