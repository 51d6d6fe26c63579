"""Prepares arrays that a back end cannot take as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorclose._arrays import Array, dtype_of, is_opaque
from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.storage import check_storage
from tensorclose._errors import ErrorMeta
from tensorclose._libraries import loaded_types

if TYPE_CHECKING:
    import torch

# The elements that are copied at a time, where the data must be moved or converted first.
COPIED_ELEMENTS = 1 << 16
TRANSFERRED_ELEMENTS = 1 << 22


def as_numbers(array: Array) -> Array:
    if isinstance(array, HostArray) or not is_opaque(array):
        return array
    import torch

    return array.view(torch.uint8 if array.element_size() == 1 else torch.int16)


def has_long_double(*arrays: Array) -> bool:
    return any(isinstance(array, HostArray) and array.is_long_double for array in arrays)


def staged_elements(actual: Array, expected: Array) -> int | None:
    """How much to copy at a time, if no back end can work on the two as they are."""
    if getattr(actual, "is_cpu", False) and getattr(expected, "is_cpu", False):
        return None
    arrays = (actual, expected)
    if any(isinstance(array, HostArray) and (array.needs_copy or array.is_long_double) for array in arrays):
        return COPIED_ELEMENTS
    one, other = ("cpu" if isinstance(array, HostArray) else str(array.device) for array in arrays)
    # MPS lacks float64, which the rules need.
    return TRANSFERRED_ELEMENTS if one != other or one.startswith("mps") else None


def staged(array: Array) -> Array:
    if isinstance(array, HostArray):
        return array.plain() if array.needs_copy else array
    check_storage(array)
    return array.detach().cpu()


def for_torch(array: Array) -> torch.Tensor:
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
