"""Tensors and arrays of every kind, and how they come apart into dense ones."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, TypeAlias

from tensorclose._arrays.host import HostArray

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "torch.Tensor | HostArray"

# torch's dtypes that pack several values in an element, or leave its meaning to others.
_OPAQUE = frozenset(
    ["float4_e2m1fn_x2", "bits1x8", "bits2x4", "bits4x2", "bits8", "bits16"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in range(1, 8)]
)


@functools.cache
def _name(dtype_or_layout: object) -> str:
    return str(dtype_or_layout).removeprefix("torch.")


def dtype_of(array: Array) -> str:
    return _name(array.dtype)


def layout_of(array: Array) -> str:
    return "strided" if isinstance(array, HostArray) else _name(array.layout)


def is_integer(dtype: str) -> bool:
    """Bool counts as an integer."""
    return dtype.startswith(("int", "uint", "bool"))


def is_minifloat(dtype: str) -> bool:
    return dtype.startswith(("float8_", "float6_", "float4_")) and dtype not in _OPAQUE


def is_opaque(array: Array) -> bool:
    """Whether elements can be compared only as bytes. ml_dtypes, unlike torch, defines its `int4`."""
    return not isinstance(array, HostArray) and dtype_of(array) in _OPAQUE
