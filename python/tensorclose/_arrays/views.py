"""Other views of a dense array's memory, whichever library it is from."""

from __future__ import annotations

from collections.abc import Sequence

from tensorclose._arrays import Array
from tensorclose._arrays.host import HostArray
from tensorclose._errors import ErrorMeta


def permuted(array: Array, order: Sequence[int]) -> Array:
    if isinstance(array, HostArray):
        return array.mapped(lambda data: data.transpose(order))
    return array.permute(*order)


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    """This one copies where the strides leave no choice."""
    return (
        array.mapped(lambda data: data.reshape(shape))
        if isinstance(array, HostArray)
        else array.reshape(shape)
    )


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
    """One zero, broadcast."""
    if isinstance(array, HostArray):
        import numpy as np

        return HostArray(
            np.broadcast_to(np.zeros((), array.data.dtype), array.shape), array.dtype, array.mask
        )
    return array.new_zeros(()).expand(array.shape)


def broadcast_together(actual: Array, expected: Array) -> tuple[Array, Array]:
    """For a subclass that skips the check of shapes, as `torch.isclose` lets it."""
    import numpy as np

    try:
        shape = np.broadcast_shapes(actual.shape, expected.shape)
    except ValueError:
        problem = (
            f"The shapes {tuple(actual.shape)} and {tuple(expected.shape)} cannot be broadcast together."
        )
        raise ErrorMeta(AssertionError, problem) from None
    return broadcast(actual, shape), broadcast(expected, shape)


def unrepeated_box(*arrays: Array) -> tuple[slice, ...]:
    """The part that holds every pair once: one step along each dimension that all arrays broadcast."""
    strides = zip(*(array.stride() for array in arrays), strict=True)
    masked = any(getattr(array, "mask", None) is not None for array in arrays)
    return tuple(slice(None if masked or any(steps) else 1) for steps in strides)
