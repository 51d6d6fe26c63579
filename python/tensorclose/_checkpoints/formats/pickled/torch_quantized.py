"""A quantized tensor of a torch file: torch's own where that is installed, or else its float32 values."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray, Origin
from tensorclose._arrays.kinds import Array
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.formats.elements import unpacked
from tensorclose._checkpoints.formats.extras import supported_torch_or_none
from tensorclose._checkpoints.formats.pickled.torch_views import View
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, parsing

_INTEGERS = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "quint4x2": "uint8", "quint2x4": "uint8"}
_DAMAGED = "damaged: a quantized tensor's scales do not fit it"


def quantized(view: View, parameters: object = None) -> LazyTensor:
    """`parameters` has the scheme, the scales, the zero points, and their axis if there are several."""
    match parameters:
        case (Symbol(scheme), scales, zero_points, *axis) if view.dtype in _INTEGERS and len(axis) <= 1:
            integers = _as_integers(view).checked()
            if DTYPES[view.dtype].values_per_byte > 1 and not _is_in_stored_order(view):
                raise Refusal(f"a view into packed {view.dtype} values is ambiguous: save a copy of it")
            load = partial(_load, integers, scheme, scales, zero_points, axis)
            return LazyTensor(view.shape, math.prod(view.shape), load)
    raise Refusal(_DAMAGED)


def _as_integers(view: View) -> View:
    """The view of the stored integers. Where several share a byte, each gets one of its own."""
    storage, count = view.storage, DTYPES[view.dtype].values_per_byte

    def read(start: int, length: int) -> memoryview:
        packed = np.frombuffer(view.storage.read(0, view.storage.nbytes), "u1")
        return unpacked(packed, count).reshape(-1)[start : start + length].data

    if count > 1:
        storage = storage._replace(nbytes=storage.nbytes * count, read=read)
    return view._replace(storage=storage, dtype=_INTEGERS[view.dtype])


def _is_in_stored_order(view: View) -> bool:
    """Whether a view starts with its storage and skips nothing. For any other, torch counts in bytes."""
    steps = (math.prod(view.shape[dim + 1 :]) for dim in range(len(view.shape)))
    return not view.offset and all(
        size <= 1 or stride == step
        for size, stride, step in zip(view.shape, view.strides, steps, strict=True)
    )


def _load(view: View, scheme: str, scales: Any, zero_points: Any, axis: list[Any]) -> Array:
    integers, dtype = view.elements(), view.storage.dtype
    scales, zero_points = (
        each.load().data if isinstance(each, LazyTensor) else each for each in (scales, zero_points)
    )
    with parsing(_DAMAGED):
        # This is the check that the parameters fit, for torch too.
        shaped = [_along(np.asarray(each), integers.shape, *axis) for each in (scales, zero_points)]
        _check_zero_points(shaped[1], integers.dtype)
        if (torch := supported_torch_or_none()) and DTYPES[dtype].values_per_byte == 1:
            return _of_torch(torch, integers, scales, zero_points, axis)
        values = ((integers - shaped[1].astype(float)) * shaped[0].astype(np.float32)).astype(np.float32)
    # The file does not tell these two schemes apart by name.
    if scheme == "torch.per_channel_affine" and shaped[1].dtype.kind == "f":
        scheme += "_float_qparams"
    return HostArray(np.asarray(values), "float32", origin=Origin(scheme=scheme, dtype=f"torch.{dtype}"))


def _check_zero_points(zero_points: NDArray[Any], stored: np.dtype[Any]) -> None:
    """Refuse zero points that do not suit the dtype. torch takes them, and fails or crashes later."""
    if zero_points.dtype.kind == "f":
        fit = stored.itemsize == 1
    else:
        fit = np.array_equal(zero_points.astype(stored), zero_points)
    if not fit:
        raise Refusal("damaged: a quantized tensor's zero points do not fit its dtype")


def _along(parameter: NDArray[Any], shape: tuple[int, ...], axis: int | None = None) -> NDArray[Any]:
    if axis is None:
        return parameter.reshape(())
    return parameter.reshape(shape[axis], *[1] * (len(shape) - 1 - range(len(shape)).index(axis)))


def _of_torch(torch: Any, integers: NDArray[Any], scales: Any, zero_points: Any, axis: list[int]) -> Array:
    stored = torch.from_numpy(np.array(integers))
    if axis:
        parameters = (torch.from_numpy(np.array(each)) for each in (scales, zero_points))
        tensor = torch._make_per_channel_quantized_tensor(stored, *parameters, *axis)
    else:
        tensor = torch._make_per_tensor_quantized_tensor(stored, scales, zero_points)
    return cast("Array", tensor)
