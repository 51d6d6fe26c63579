"""Turns whatever the caller passed into a tensor or a host array, without copying where it can."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from tensorclose._arrays.host import HostArray, Origin
from tensorclose._arrays.kinds import Array, dtype_of, layout_of
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_array, is_ndarray, is_tensor, torch_is_loaded
from tensorclose._base.paths import KeyPath
from tensorclose._base.torch_release import supported_torch_is_loaded

# DLPack's numbers for the CPU, and for host memory pinned by CUDA or ROCm.
_HOST_DEVICES = (1, 3, 11)
# torch's names for the others. It calls ROCm "cuda" too.
_DEVICE_NAMES = {2: "cuda", 8: "mps", 10: "cuda", 13: "cuda", 14: "xpu"}
# Where a dictionary or run-end type of Arrow's, an extension type, and pandas keep the type of the values.
_INNER_TYPES = ("value_type", "storage_type", "pyarrow_dtype")


def as_array(value: Any) -> Array:
    if isinstance(value, LazyTensor):
        value = value.load()
    if is_tensor(value) or isinstance(value, HostArray):
        return value
    if is_ndarray(value):
        return HostArray.from_numpy(value)
    if is_array(value):
        try:
            return _from_producer(value)
        except UnsupportedInputs:
            raise
        except Exception as error:
            raise UnsupportedInputs(f"The data of {type(value)} cannot be read: {error}") from None
    if not torch_is_loaded():
        raise UnsupportedInputs
    import torch

    try:
        # On the CPU, whatever the default device: on "meta" the values would be lost.
        tensor = torch.as_tensor(value, device=None if hasattr(value, "__cuda_array_interface__") else "cpu")
    except Exception:
        raise UnsupportedInputs from None
    return _without_lost_integers(value, tensor)


def _from_producer(producer: Any) -> Array:
    kind, number = _HOST_DEVICES[0], 0
    try:
        if hasattr(producer, "__dlpack_device__"):
            kind, number = producer.__dlpack_device__()
        if kind in _HOST_DEVICES:
            return HostArray.from_dlpack(producer)
        array = _from_device(producer)
    except Exception:
        # JAX exports neither a sharded array nor every dtype, but it hands both to NumPy.
        if not hasattr(producer, "__array__"):
            raise
        array = through_numpy(producer, producer.__array__())
    if isinstance(array, HostArray) and kind not in _HOST_DEVICES:
        array.origin = Origin(device=f"{_DEVICE_NAMES.get(kind, f'dlpack{kind:d}')}:{number}")
    return array


def through_numpy(source: object, values: object) -> Array:
    """The array for the `values` that a source has handed to NumPy."""
    return _without_lost_integers(source, HostArray.from_numpy(values))


def _from_device(producer: Any) -> Array:
    """A tensor on the producer's device, if torch is loaded and has that device. Otherwise a copy."""
    if supported_torch_is_loaded():
        from torch.utils.dlpack import from_dlpack

        with contextlib.suppress(Exception):
            return from_dlpack(producer)
    return HostArray.from_device(producer)


def _without_lost_integers(source: Any, converted: Array) -> Array:
    """The converted array, unless it has floats where the source has integers, as Arrow's with a null do.

    Those would be rounded, and then get a float's tolerance.
    """
    if dtype_of(converted).is_integer:
        return converted
    declared = _declared_type(source)
    if _rounds_integers(source, converted) if declared is None else re.match(r"(?i)u?int\d", str(declared)):
        raise UnsupportedInputs(
            f"The integers in {type(source)} can be read only as floats, which would round them. "
            "Fill or drop any missing values, and pass an array."
        )
    return converted


def _declared_type(source: Any) -> object:
    """The type that a source gives its values, under any encoding of Arrow's; None if it gives none."""
    declared = getattr(source, "dtype", getattr(source, "type", None))
    while inner := [getattr(declared, name) for name in _INNER_TYPES if hasattr(declared, name)]:
        declared = inner[0]
    return declared


def _rounds_integers(source: Any, converted: Array) -> bool:
    """Whether a source without a dtype holds a Python integer that the conversion has changed."""
    import numpy as np

    if isinstance(converted, HostArray) or hasattr(source, "__cuda_array_interface__"):
        return False
    try:
        items = np.asarray(source, object).reshape(-1).tolist()
    except Exception:
        return False
    return any(
        isinstance(item, int) and item != number
        for item, number in zip(items, converted.reshape(-1).tolist(), strict=False)
    )


def are_related(actual: object, expected: object) -> bool:
    """Whether the type of one value is that of the other, or a subclass of it."""
    return isinstance(actual, type(expected)) or isinstance(expected, type(actual))


def check_layout(array: Array, path: KeyPath) -> None:
    if layout_of(array) not in ("strided", "jagged", *SPARSE_LAYOUTS):
        raise ErrorMeta(ValueError, f"Unsupported tensor layout torch.{layout_of(array)}", id=path)
