"""Arrays in host memory that are not torch's: NumPy's own, and those of DLPack producers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorclose import _native
from tensorclose._base.dtypes import DTYPES, dtype_named
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.libraries import is_from_ml_dtypes, loaded_types

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DLPACK_VERSION = (1, 3)
_DLPACK_CPU = (1, 0)
# NumPy computes `dtype.name` in Python, which would take longer than a small comparison.
_names: dict[type, str] = {}


class Origin(NamedTuple):
    """What an array was before it was copied into a dense one on the host. Its attributes are those."""

    device: str = "cpu"
    layout: str = "strided"
    # For a quantized tensor, its scheme. And the label of its dtype, if the copy has another.
    scheme: str = ""
    dtype: str = ""


_NO_COPY = Origin()


class HostArray:
    """A view of the caller's memory.

    Attributes:
        data: A plain ndarray. Where NumPy lacks the dtype, it holds the bits as unsigned integers.
        dtype: The name of what the elements really are.
        mask: True where a masked array hides its element.
        origin: What the caller's array is, if `data` is only a copy of it.
    """

    __slots__ = ("data", "dtype", "mask", "origin")

    def __init__(
        self, data: NDArray[Any], dtype: str, mask: NDArray[Any] | None = None, origin: Origin = _NO_COPY
    ) -> None:
        self.data = data
        self.dtype = dtype
        self.mask = mask
        self.origin = origin

    @classmethod
    def from_numpy(cls, array: Any) -> HostArray:
        import numpy as np

        dtype = array.dtype
        if dtype.kind not in "biufc" and not is_from_ml_dtypes(dtype.type):
            raise UnsupportedInputs(f"Arrays of dtype {dtype} cannot be compared: it is not numeric.")
        name = _names.get(dtype.type) or _names.setdefault(dtype.type, dtype.name)
        if name not in DTYPES:
            raise UnsupportedInputs(
                f"Arrays of dtype {dtype} cannot be compared: tensorclose does not know it."
            )
        is_masked = isinstance(array, loaded_types("numpy.ma", "MaskedArray"))
        mask: Any = np.ma.getmask(array) if is_masked else None
        # A broadcast mask is searched once, not once for each repeat.
        hides = mask is not None and mask[tuple(slice(None if step else 1) for step in mask.strides)].any()
        return cls(np.asarray(array), name, np.ma.getmaskarray(array) if hides else None)

    @classmethod
    def from_dlpack(cls, producer: Any) -> HostArray:
        try:
            capsule = producer.__dlpack__(max_version=_DLPACK_VERSION)
        except TypeError:
            capsule = producer.__dlpack__()
        return cls._from_capsule(capsule)

    @classmethod
    def from_device(cls, producer: Any) -> HostArray:
        """A copy that the producer makes on the CPU. By the array API standard, it first synchronizes."""
        capsule = producer.__dlpack__(max_version=_DLPACK_VERSION, dl_device=_DLPACK_CPU, copy=True)
        return cls._from_capsule(capsule)

    @classmethod
    def _from_capsule(cls, capsule: object) -> HostArray:
        import numpy as np

        exported = _native.Array.from_dlpack(capsule)
        return cls(np.asarray(_Interface(exported)), exported.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def is_long_double(self) -> bool:
        return dtype_named(self.dtype).is_long_double

    @property
    def needs_copy(self) -> bool:
        """Whether the kernel can read this only after `plain`."""
        return self.mask is not None or not (self.dtype in _native.DTYPES or self.is_long_double)

    def stride(self) -> tuple[float, ...]:
        """In elements, as torch counts. Those of a record's field need not be whole."""
        size = self.data.itemsize
        return tuple(stride / size if stride % size else stride // size for stride in self.data.strides)

    def mapped(self, view: Callable[[NDArray[Any]], NDArray[Any]]) -> HostArray:
        return HostArray(view(self.data), self.dtype, None if self.mask is None else view(self.mask))

    def __getitem__(self, box: tuple[slice, ...]) -> HostArray:
        # The ellipsis keeps a 0-d array from turning into a scalar.
        index: Any = (*box, ...)
        return self.mapped(lambda data: data[index])

    def __repr__(self) -> str:
        return repr(self.data)

    def plain(self) -> HostArray:
        """A copy with ones under the mask, and with integers of under a byte widened."""
        if self.dtype in _native.DTYPES or self.is_long_double:
            data, dtype = self.data.copy(), self.dtype
        else:
            data, dtype = self.data.astype("int8"), "int8"
        if self.mask is not None:
            # Not zero, which one float8 kind lacks.
            data[self.mask] = 1
        return HostArray(data, dtype)

    def bits(self) -> NDArray[Any]:
        """The data in a dtype that NumPy can export."""
        dtype = self.data.dtype
        # Long doubles, unsigned ints and unsigned longs vary by platform, so they are named by their size.
        if dtype_named(self.dtype).in_numpy and dtype.char not in "gGILQ":
            return self.data
        kind = dtype.kind if dtype_named(self.dtype).in_numpy else "u"
        return self.data.view(f"{dtype.byteorder}{kind}{dtype.itemsize}")


class _Interface:
    """Shows NumPy a DLPack export, which it cannot take itself in every dtype, and keeps that alive."""

    def __init__(self, exported: _native.Array) -> None:
        import numpy as np

        self._exported = exported
        dtype = exported.dtype if dtype_named(exported.dtype).in_numpy else f"u{exported.itemsize}"
        self.__array_interface__ = {
            "version": 3,
            "shape": exported.shape,
            "strides": exported.strides,
            "typestr": np.dtype(dtype).str,
            # An empty array may have no address, and NumPy wants one all the same.
            "data": (exported.address or exported.itemsize, True),
        }
