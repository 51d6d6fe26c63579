"""Chooses the back end for two dense arrays of one shape. All return the same summary."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorclose._arrays import Array, dtype_of, is_opaque
from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.storage import check_storage
from tensorclose._backends import native
from tensorclose._backends.chunks import summarize_boxes
from tensorclose._errors import ErrorMeta
from tensorclose._libraries import loaded_types
from tensorclose._summary import Summary
from tensorclose._tolerances import Tolerance

if TYPE_CHECKING:
    import torch

# The elements that are copied at a time, where the data must be moved or converted first.
COPIED_ELEMENTS = 1 << 16
TRANSFERRED_ELEMENTS = 1 << 22


def summarize(actual: Array, expected: Array, tolerance: Tolerance) -> Summary | None:
    """What mismatches, or None if nothing does."""
    actual, expected = _as_numbers(actual), _as_numbers(expected)
    if limit := _staged_elements(actual, expected):
        return summarize_boxes(
            actual.shape,
            limit,
            lambda box: _summarize(_staged(actual[box]), _staged(expected[box]), tolerance),
        )
    return _summarize(actual, expected, tolerance)


def _summarize(actual: Array, expected: Array, tolerance: Tolerance) -> Summary | None:
    if _has_long_double(actual, expected):
        from tensorclose._backends import long_double

        return long_double.summarize(*long_double.promoted(actual, expected), tolerance)
    if (one := native.readable(actual)) and (other := native.readable(expected)):
        return native.summarize(one, other, actual.shape, tolerance)
    from tensorclose._backends import torch_ops

    return torch_ops.summarize(_for_torch(actual), _for_torch(expected), tolerance)


def summarize_given(actual: torch.Tensor, expected: torch.Tensor, matches: torch.Tensor) -> Summary:
    """The summary for a verdict on each element that the caller has reached."""
    from tensorclose._backends import torch_ops

    return torch_ops.summarize_given(
        _for_torch(_as_numbers(actual)), _for_torch(_as_numbers(expected)), matches
    )


def scalar_values(actual: Array, expected: Array) -> tuple[Any, Any]:
    """The values of two 0-d arrays that mismatch: promoted, unless that makes them look equal."""
    if _staged_elements(actual, expected):
        actual, expected = _staged(actual), _staged(expected)
    values = _promoted_values(actual, expected)
    if values[0] == values[1]:
        return _promoted_values(actual, actual)[0], _promoted_values(expected, expected)[0]
    return values


def _promoted_values(actual: Array, expected: Array) -> tuple[Any, Any]:
    if _has_long_double(actual, expected):
        from tensorclose._backends import long_double

        promoted = long_double.promoted(actual, expected)
        return promoted[0][()], promoted[1][()]
    if (one := native.readable(actual)) and (other := native.readable(expected)):
        return one.first_value(other.dtype), other.first_value(one.dtype)
    from tensorclose._backends import torch_ops

    return torch_ops.scalar_values(_for_torch(actual), _for_torch(expected))


def _as_numbers(array: Array) -> Array:
    if isinstance(array, HostArray) or not is_opaque(array):
        return array
    import torch

    return array.view(torch.uint8 if array.element_size() == 1 else torch.int16)


def _has_long_double(*arrays: Array) -> bool:
    return any(isinstance(array, HostArray) and array.is_long_double for array in arrays)


def _staged_elements(actual: Array, expected: Array) -> int | None:
    """How much to copy at a time, if no back end can work on the two as they are."""
    arrays = (actual, expected)
    if any(isinstance(array, HostArray) and (array.needs_copy or array.is_long_double) for array in arrays):
        return COPIED_ELEMENTS
    one, other = ("cpu" if isinstance(array, HostArray) else str(array.device) for array in arrays)
    # MPS lacks float64, which the rules need.
    return TRANSFERRED_ELEMENTS if one != other or one.startswith("mps") else None


def _staged(array: Array) -> Array:
    if isinstance(array, HostArray):
        return array.plain() if array.needs_copy else array
    check_storage(array)
    return array.detach().cpu()


def _for_torch(array: Array) -> torch.Tensor:
    """The last check before torch's operators, which trust whatever they are given."""
    tensor = as_tensor_if_faithful(array)
    if isinstance(tensor, HostArray):
        raise ErrorMeta(
            TypeError, f"torch has no dtype {dtype_of(array)}, and only torch can read the other side."
        )
    check_storage(tensor)
    if isinstance(tensor, loaded_types("torch._subclasses.fake_tensor", "FakeTensor")):
        raise ErrorMeta(ValueError, "A fake tensor has no values to compare.")
    return tensor
