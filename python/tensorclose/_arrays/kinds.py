"""The two kinds of array, torch's and a host array, and the questions that both answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tensorclose._arrays.host import HostArray
from tensorclose._base.dtypes import Dtype, dtype_named
from tensorclose._base.libraries import is_dtensor

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "torch.Tensor | HostArray"
# What a message calls two arrays: a name, or a function that rewrites the usual one.
Identifier = str | Callable[[str], str] | None


class Part(NamedTuple):
    """Two dense arrays of one shape, into which two arrays of any kind come apart."""

    actual: Array
    expected: Array
    identifier: Identifier = None
    # Indices and masks must be equal whatever the tolerance.
    exact: bool = False


def dtype_of(array: Array) -> Dtype:
    return dtype_named(array.dtype)


def layout_of(array: Array) -> str:
    return "strided" if isinstance(array, HostArray) else _layout_name(array.layout)


@cache
def _layout_name(layout: object) -> str:
    return str(layout).removeprefix("torch.")


def is_nested(array: Array) -> bool:
    return not isinstance(array, HostArray) and array.is_nested


def is_quantized(array: Array) -> bool:
    return not isinstance(array, HostArray) and array.is_quantized


def is_dense(array: Array) -> bool:
    return layout_of(array) == "strided" and not is_nested(array)


def is_plain(array: Array) -> bool:
    """Whether an array is just its elements: dense, and neither quantized, masked nor spread over ranks."""
    return is_dense(array) and not (is_quantized(array) or hidden_in(array) or is_dtensor(array))


def is_opaque(array: Array) -> bool:
    """Whether elements can be compared only as bytes. ml_dtypes, unlike torch, defines its `int4`."""
    return not isinstance(array, HostArray) and dtype_of(array).is_opaque_in_torch


def has_values(array: Array) -> bool:
    """False for a tensor on the meta device."""
    return isinstance(array, HostArray) or not array.is_meta


def hidden_in(array: Array) -> HostArray | None:
    """Where a masked array hides its elements; None for any other array."""
    return HostArray(array.mask, "bool") if isinstance(array, HostArray) and array.mask is not None else None


def device_of(array: Array) -> str:
    return "cpu" if isinstance(array, HostArray) or array.is_cpu else str(array.device)
