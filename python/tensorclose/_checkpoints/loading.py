"""`load`, which opens a checkpoint as a mapping."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_tensor
from tensorclose._base.named import NamedValues
from tensorclose._checkpoints.components import components_of
from tensorclose._checkpoints.naming import leaves_of
from tensorclose._checkpoints.trouble import Trouble

__tracebackhide__ = True

_DLPACK_CPU = (1, 0)


def load(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    """Open any checkpoint that the command reads, without running anything that it holds.

    The result is read-only, and has each value under its dotted name, in the file's order. It can stand on
    either side of any comparison, against flat or nested values of any library.

    A tensor is read each time that it is needed. `numpy.asarray` or `torch.from_dlpack` gives a copy of one.
    Beside a folder's model, a component that is foreign or needs an extra is left out with a warning.

    Raises:
        OSError: If there is nothing at the path.
        ValueError: If the checkpoint is damaged, foreign or ambiguous, or needs an extra.
    """
    # Absolute, since the working directory may change before a tensor is read.
    (path := Path(path)).stat()
    try:
        side = components_of(path.absolute())
        leaves = leaves_of(side.components)
    except Trouble as trouble:
        raise ValueError(str(trouble)) from None
    # A passing assertion shows no remark.
    for unread in side.unread:
        warnings.warn(f"Left out {unread}", stacklevel=2)
    for name, leaf in leaves.items():
        if isinstance(tensor := leaf.value, LazyTensor):
            leaves[name] = leaf._replace(value=FileTensor(tensor.shape, tensor.nbytes, tensor.load))
    return NamedValues(leaves, side.remarks)


class FileTensor(LazyTensor):
    """A tensor in a file, which other libraries can take. They get a copy, since the file is read-only."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = self._read()
        if not isinstance(array, HostArray):
            return np.array((array.dequantize() if array.is_quantized else array.to_dense()).numpy(), dtype)
        try:
            own = np.dtype(array.dtype)
        except TypeError:
            raise TypeError(f"NumPy has {array.dtype} only once ml_dtypes is imported.") from None
        return np.array(array.data if dtype_of(array).in_numpy else array.data.view(own), dtype or own)

    def __dlpack__(self, **keywords: Any) -> object:
        if is_tensor(tensor := as_tensor_if_faithful(self._read())):
            return tensor.clone().__dlpack__(**keywords)
        return self.__array__().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def _read(self) -> Array:
        try:
            array: Array = self.load()
        except ErrorMeta as failure:
            raise failure.to_error() from None
        return array
