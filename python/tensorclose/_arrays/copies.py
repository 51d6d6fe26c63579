"""What torch's hooks hand to a subclass of `TensorLikePair`: tensors of one device, dtype and shape.

A conversion that would lose something is left out, since the back ends take mixed inputs as well.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from tensorclose import _native
from tensorclose._arrays import Array, dtype_of
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.sparse import stored_values
from tensorclose._libraries import torch_is_loaded

if TYPE_CHECKING:
    import torch

_WIDE_UNSIGNED = ("uint16", "uint32", "uint64")


def as_tensor_if_faithful(array: Array) -> Array:
    if not isinstance(array, HostArray) or array.needs_copy or not torch_is_loaded():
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
    if actual.dtype != expected.dtype and {dtype_of(actual), dtype_of(expected)} <= _native.DTYPES:
        dtype = _common_dtype(actual, expected)
        promoted = actual.to(dtype), expected.to(dtype)
        if not any(map(_overflowed, (actual, expected), promoted)):
            return promoted
    return actual, expected


def _common_dtype(actual: torch.Tensor, expected: torch.Tensor) -> torch.dtype:
    import torch

    if any(tensor.is_floating_point() or tensor.is_complex() for tensor in (actual, expected)):
        dtype: torch.dtype = getattr(torch, _native.promote(dtype_of(actual), dtype_of(expected)))
        return dtype
    if dtype_of(actual) in _WIDE_UNSIGNED or dtype_of(expected) in _WIDE_UNSIGNED:
        return torch.int64
    return torch.promote_types(actual.dtype, expected.dtype)


def _overflowed(original: torch.Tensor, promoted: torch.Tensor) -> bool:
    if original.is_floating_point() or original.is_complex():
        return False
    values = promoted.values() if promoted.is_nested else stored_values(promoted)
    if dtype_of(promoted) in ("float16", "complex32"):
        return bool(values.real.isinf().any())
    return (dtype_of(original), dtype_of(promoted)) == ("uint64", "int64") and bool((values < 0).any())
