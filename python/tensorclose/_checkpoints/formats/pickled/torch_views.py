"""A dense tensor of a torch file: a view of a storage, of which only the bytes that it spans are mapped."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray, Origin
from tensorclose._arrays.kinds import Array
from tensorclose._arrays.storage import reach
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.formats.elements import held_as, unpacked_float4
from tensorclose._checkpoints.formats.extras import supported_torch_or_none
from tensorclose._checkpoints.formats.pickled.plain_values import is_count, is_shape
from tensorclose._checkpoints.formats.sizes import MAX_DIMENSIONS, MAX_EXPANSION, shaping
from tensorclose._checkpoints.trouble import Refusal

# An expanded tensor of up to so many elements is compared, however few of them are stored.
_MOST_OVERLAPPING = 1 << 30
_FLOAT4 = "float4_e2m1fn_x2"
# For the floats that NumPy holds only as bits: the sign of the real part, and that of the imaginary one.
_SIGN_BITS = {"bfloat16": (1 << 15, 0), "complex32": (1 << 15, 1 << 31), "bcomplex32": (1 << 15, 1 << 31)}


class Storage(NamedTuple):
    key: str
    dtype: str
    nbytes: int
    # Takes a start and a length in bytes.
    read: Callable[[int, int], bytes | memoryview]
    byte_order: str

    def whole(self) -> View:
        """All of it in one dimension, in its own dtype or else as bytes."""
        dtype = "uint8" if self.dtype.startswith("q") else self.dtype
        return View(self, dtype, 0, (self.nbytes // held_as(dtype).itemsize,), (1,))


class View(NamedTuple):
    storage: Storage
    dtype: str
    # These three are in elements.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_conj: bool = False
    is_neg: bool = False

    def checked(self) -> View:
        """This view, if all its elements lie in the storage."""
        if type(self.shape) is tuple and len(self.shape) > MAX_DIMENSIONS:
            raise Refusal(f"a tensor in its pickle has more dimensions than the limit of {MAX_DIMENSIONS}")
        is_valid = is_count(self.offset) and is_shape(self.shape) and is_shape(self.strides)
        if not is_valid or len(self.shape) != len(self.strides):
            raise Refusal("damaged: a tensor in its pickle has no valid shape and strides")
        if (needed := self._end * held_as(self.dtype).itemsize) > self.storage.nbytes:
            raise Refusal(f"damaged: a tensor needs {needed:,} bytes of a storage of {self.storage.nbytes:,}")
        return self

    @property
    def _end(self) -> int:
        return reach(self.shape, self.strides, self.offset)

    def lazy(self) -> LazyTensor:
        nbytes = math.prod(self.shape) * held_as(self.dtype).itemsize
        # Two tensors with the same of this are tied.
        memory = (self.storage.key, *self[1:]) if nbytes else None
        return LazyTensor(self._shape_in_values, nbytes, self.load, memory)

    @property
    def _shape_in_values(self) -> tuple[int, ...]:
        return (*self.shape[:-1], 2 * math.prod(self.shape[-1:])) if self.dtype == _FLOAT4 else self.shape

    def load(self) -> Array:
        elements = self._with_signs(self.elements())
        if self.dtype == _FLOAT4:
            return unpacked_float4(elements, self._shape_in_values)
        if not DTYPES[self.dtype].is_opaque_in_torch:
            return HostArray(elements, self.dtype)
        # Only torch knows these, and then only as bytes.
        bits = HostArray(elements, elements.dtype.name, origin=Origin(dtype=f"torch.{self.dtype}"))
        torch = supported_torch_or_none()
        return as_tensor_if_faithful(bits).view(getattr(torch, self.dtype)) if torch else bits  # type: ignore[union-attr]

    def elements(self) -> NDArray[Any]:
        """The stored elements, little-endian and in the dtype that holds them."""
        dtype = held_as(self.dtype)
        if 0 in self.shape:
            with shaping(self.shape):
                return np.empty(self.shape, dtype)
        count, spanned = math.prod(self.shape), self._end - self.offset
        if count > max(_MOST_OVERLAPPING, MAX_EXPANSION * spanned):
            raise Refusal(f"its {count:,} elements overlap: they are over {MAX_EXPANSION} times those stored")
        data = self.storage.read(self.offset * dtype.itemsize, spanned * dtype.itemsize)
        if self.storage.byte_order == ">":
            part = dtype.itemsize // (2 if DTYPES[self.dtype].is_complex else 1)
            data = np.frombuffer(data, f"u{part}").byteswap().data
        # The stride of a dimension of one element may be anything.
        strides = [
            step * dtype.itemsize * (size > 1) for size, step in zip(self.shape, self.strides, strict=True)
        ]
        return np.ndarray(self.shape, dtype, data, strides=strides)

    def _with_signs(self, elements: NDArray[Any]) -> NDArray[Any]:
        """The values, of which torch stores the negative or the conjugate as only a flag."""
        if not (self.is_conj or self.is_neg):
            return elements
        if DTYPES[self.dtype].in_numpy:
            values = elements.conj() if self.is_conj else elements
            return np.asarray(-values if self.is_neg else values)
        if self.dtype not in _SIGN_BITS:
            raise Refusal(f"it is flagged as negated, which is not supported for {self.dtype}")
        real, imaginary = _SIGN_BITS[self.dtype]
        flipped = real * self.is_neg | imaginary * (self.is_neg != self.is_conj)
        return np.asarray(elements ^ elements.dtype.type(flipped))
