"""Turns whatever the caller passed into a tensor or a host array, without copying where it can."""

from __future__ import annotations

from typing import Any

from tensorclose._arrays import Array
from tensorclose._arrays.host import HostArray
from tensorclose._errors import UnsupportedInputs
from tensorclose._libraries import is_array, is_ndarray, is_tensor, torch_is_loaded
from tensorclose._stored import StoredTensor

# DLPack's numbers for the CPU, and for host memory pinned by CUDA or ROCm.
_HOST_DEVICES = (1, 3, 11)


def as_array(value: Any) -> Array:
    if type(value) is StoredTensor:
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
        return torch.as_tensor(value, device=None if hasattr(value, "__cuda_array_interface__") else "cpu")
    except Exception:
        raise UnsupportedInputs from None


def _from_producer(producer: Any) -> Array:
    try:
        if not hasattr(producer, "__dlpack_device__") or producer.__dlpack_device__()[0] in _HOST_DEVICES:
            return HostArray.from_dlpack(producer)
    except Exception:
        # JAX exports neither a sharded array nor every dtype, but it hands both to NumPy.
        if not hasattr(producer, "__array__"):
            raise
        return HostArray.from_numpy(producer.__array__())
    if not torch_is_loaded():
        raise BufferError("it is not on the CPU. Import torch, which compares it on its device.")
    from torch.utils.dlpack import from_dlpack

    return from_dlpack(producer)
