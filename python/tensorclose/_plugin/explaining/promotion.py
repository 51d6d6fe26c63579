"""What each library makes of two operands before it compares them: one dtype, and one shape."""

from __future__ import annotations

import sys
from typing import Any

from tensorclose._arrays.kinds import is_plain
from tensorclose._base.libraries import is_ordinary_tensor
from tensorclose._plugin.explaining.operands import (
    NUMBERS,
    is_jax_array,
    is_number,
    is_plain_array,
    is_plain_tree,
)


def library_of(one: object, other: object) -> str | None:
    """The library whose `==` compares these two."""
    if is_ordinary_tensor(one) or is_ordinary_tensor(other):
        return "torch"
    if is_jax_array(one) or is_jax_array(other):
        return "jax"
    return "numpy" if is_plain_array(one) or is_plain_array(other) else None


def promoted(library: str, one: Any, other: Any, *, inexact: bool) -> tuple[Any, Any] | None:
    """Two arrays with the values that the library compares, or None if those cannot be told.

    Args:
        inexact: Whether the function turns integers into floats, as `isclose` does.
    """
    if not (is_plain_tree(one) and is_plain_tree(other)):
        return None
    return _in_torch(one, other) if library == "torch" else _on_host(library, one, other, inexact)


def _in_torch(one: Any, other: Any) -> tuple[Any, Any] | None:
    import torch

    if not all(is_number(side) or (is_ordinary_tensor(side) and is_plain(side)) for side in (one, other)):
        return None
    one, other = (
        side.item() if is_number(side) and type(side) not in NUMBERS else side for side in (one, other)
    )
    dtype, device = torch.result_type(one, other), (one if is_ordinary_tensor(one) else other).device
    tensors = [side for side in (one, other) if is_ordinary_tensor(side)]
    is_default = dtype.is_floating_point and not any(side.is_floating_point() for side in tensors)
    widest = {float: torch.float64, complex: torch.complex128}
    one, other = (
        side.detach()
        if is_ordinary_tensor(side)
        else torch.tensor(side, dtype=widest.get(type(side)), device="cpu")
        for side in (one, other)
    )
    # The default dtype may have been another at the failure, so it must not matter.
    if is_default and not all(side.float().to(side.dtype).equal(side) for side in (one, other)):
        return None
    if _widens_exactly(one, other, dtype, one.is_floating_point() and other.is_floating_point()):
        return one, other
    return one.to(device, dtype), other.to(device, dtype)


def _on_host(library: str, one: Any, other: Any, inexact: bool) -> tuple[Any, Any] | None:
    import numpy as np

    arrays = [as_ndarray(side) for side in (one, other)]
    if arrays[0] is None or arrays[1] is None:
        return None
    # A Python number takes on the dtype of the other side, and so does a weakly typed array of JAX's.
    typed = [
        side if type(side) in NUMBERS or (library == "jax" and is_jax_array(side)) else array
        for side, array in zip((one, other), arrays, strict=True)
    ]
    kinds = {array.dtype.kind for array in arrays}
    if library == "jax":
        result_type = sys.modules["jax.numpy"].result_type
        if any(is_jax_array(side) and result_type(side) != side.dtype for side in typed):
            # It was made with 64 bits enabled, which they no longer are.
            return None
        dtype = result_type(*typed)
    elif kinds <= set("biu"):
        return arrays[0], arrays[1]
    else:
        dtype = np.result_type(*typed, *[1.0] * inexact)
    if _widens_exactly(arrays[0], arrays[1], dtype, kinds == {"f"}):
        return arrays[0], arrays[1]
    return arrays[0].astype(dtype, copy=False), arrays[1].astype(dtype, copy=False)


def _widens_exactly(one: Any, other: Any, dtype: Any, are_floats: bool) -> bool:
    """Whether two floats meet in the wider one. The judge does that too, and its causes name their dtypes."""
    return are_floats and dtype == max(one.dtype, other.dtype, key=lambda each: each.itemsize)


def as_ndarray(value: Any) -> Any:
    """What NumPy makes of a value, or None if that is no array of numbers."""
    import numpy as np

    if not is_plain_tree(value):
        return None
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        # A ragged list, or a tensor that NumPy cannot take.
        return None
    # The kind of bfloat16 is that of a record.
    return array if array.dtype.kind in "biufcV" and not issubclass(array.dtype.type, np.void) else None


def broadcast(one: Any, other: Any) -> tuple[Any, Any]:
    """Both arrays in one shape, or as they are if there is none."""
    library = sys.modules["torch" if is_ordinary_tensor(one) else "numpy"]
    try:
        shape = library.broadcast_shapes(one.shape, other.shape)
    except (ValueError, RuntimeError):
        return one, other
    return library.broadcast_to(one, shape), library.broadcast_to(other, shape)
