"""What torch's hooks hand to a subclass of `TensorLikePair`: tensors of one device, dtype and shape.

A conversion that would lose something is left out, since the back ends take mixed inputs as well.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._arrays.sparse import stored_values
from tensorclose._base.dtypes import GREATEST_EXACT_INTEGER
from tensorclose._base.torch_release import supported_torch_is_loaded

if TYPE_CHECKING:
    import torch


def as_tensor_if_faithful(array: Array) -> Array:
    if not isinstance(array, HostArray) or array.needs_copy or not supported_torch_is_loaded():
        return array
    import torch

    dtype = getattr(torch, array.dtype, None)
    if not isinstance(dtype, torch.dtype):
        return array
    bits = array.bits()
    if not (bits.dtype.isnative and bits.flags.aligned) or any(s < 0 or s % 1 for s in array.stride()):
        bits = bits.astype(bits.dtype.newbyteorder("="), order="C")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(bits).view(dtype)


def equalized_copies(actual: Array, expected: Array) -> tuple[Array, Array]:
    if isinstance(actual, HostArray) or isinstance(expected, HostArray):
        return actual, expected
    if actual.device != expected.device or actual.is_mps:
        actual, expected = actual.cpu(), expected.cpu()
    return promoted_copies(actual, expected)


def promoted_copies(actual: torch.Tensor, expected: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if actual.dtype != expected.dtype and {dtype_of(actual).name, dtype_of(expected).name} <= _native.DTYPES:
        dtype = _common_dtype(actual, expected)
        promoted = actual.to(dtype), expected.to(dtype)
        if not any(map(_is_lossy, (actual, expected), promoted)):
            return promoted
    return actual, expected


def promoted_dtype(actual: torch.Tensor, expected: torch.Tensor) -> torch.dtype:
    """The dtype in whose arithmetic the kernel compares two tensors."""
    import torch

    dtype: torch.dtype = getattr(torch, _native.promote(dtype_of(actual).name, dtype_of(expected).name))
    return dtype


def _common_dtype(actual: torch.Tensor, expected: torch.Tensor) -> torch.dtype:
    import torch

    if not (dtype_of(actual).is_integer and dtype_of(expected).is_integer):
        return promoted_dtype(actual, expected)
    # torch promotes no unsigned integer that is wider than a byte.
    if dtype_of(actual).added_as or dtype_of(expected).added_as:
        return torch.int64
    return torch.promote_types(actual.dtype, expected.dtype)


def _is_lossy(original: torch.Tensor, promoted: torch.Tensor) -> bool:
    """Whether promoting has made an integer overflow, or has rounded one that no double holds."""
    import torch

    if not dtype_of(original).is_integer:
        return False
    values = promoted.values() if promoted.is_nested else stored_values(promoted)
    if dtype_of(promoted).is_integer:
        return (original.dtype, promoted.dtype) == (torch.uint64, torch.int64) and bool((values < 0).any())
    return bool((values.real.abs().double() >= GREATEST_EXACT_INTEGER).any())
