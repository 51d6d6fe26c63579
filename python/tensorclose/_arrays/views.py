"""Other views of a dense array's memory, whichever library it is from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, hidden_in
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Box


def permuted(array: Array, order: Sequence[int]) -> Array:
    if isinstance(array, HostArray):
        return array.mapped(lambda data: data.transpose(order))
    return array.permute(*order)


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    """The array in another shape: a copy, where the strides leave no choice."""
    return (
        array.mapped(lambda data: data.reshape(shape))
        if isinstance(array, HostArray)
        else array.reshape(shape)
    )


def real_parts(array: Array) -> Array:
    """The real parts of complex values. An array that has no view of them is returned as it is."""
    if not isinstance(array, HostArray):
        return array.real if array.is_complex() else array
    real = array.data.real
    return HostArray(real, real.dtype.name, array.mask) if array.data.dtype.kind == "c" else array


def imaginary_parts(array: Array) -> Array:
    """The imaginary parts of complex values, and zeros for real ones."""
    if not isinstance(array, HostArray):
        return array.imag if array.is_complex() else zeros_like(array)
    if array.data.dtype.kind != "c":
        return zeros_like(array)
    return HostArray(array.data.imag, array.data.imag.dtype.name, array.mask)


def is_contiguous(array: Array) -> bool:
    return array.data.flags.c_contiguous if isinstance(array, HostArray) else array.is_contiguous()


def broadcast(array: Array, shape: Sequence[int]) -> Array:
    import numpy as np

    if np.broadcast_shapes(array.shape, shape) != tuple(shape):
        raise ValueError
    if isinstance(array, HostArray):
        return array.mapped(lambda data: np.broadcast_to(data, shape))
    return array.expand(tuple(shape))


def zeros_like(array: Array) -> Array:
    """Zeros of the same shape and dtype, which take the memory of one."""
    if isinstance(array, HostArray):
        import numpy as np

        return HostArray(
            np.broadcast_to(np.zeros((), array.data.dtype), array.shape), array.dtype, array.mask
        )
    return array.new_zeros(()).expand(array.shape)


def broadcast_together(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Both arrays in one shape, for a subclass of pair that skips the check of shapes."""
    import numpy as np

    try:
        shape = np.broadcast_shapes(actual.shape, expected.shape)
    except ValueError:
        problem = (
            f"The shapes {tuple(actual.shape)} and {tuple(expected.shape)} cannot be broadcast together."
        )
        raise ErrorMeta(AssertionError, problem) from None
    return broadcast(actual, shape), broadcast(expected, shape)


def unrepeated_box(*arrays: Array) -> Box:
    """The part that holds every pair once: one step along each dimension that all arrays broadcast."""
    strides = [array.stride() for array in (*arrays, *filter(None, map(hidden_in, arrays)))]
    return tuple(slice(None if any(steps) else 1) for steps in zip(*strides, strict=True))


def unrepeated_size(*arrays: Array) -> int:
    """The count of elements in that part."""
    return math.prod(
        cut.stop or size for cut, size in zip(unrepeated_box(*arrays), arrays[0].shape, strict=True)
    )
