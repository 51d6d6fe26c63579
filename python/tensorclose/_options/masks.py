"""The `mask` option: its checks, and its form for one leaf."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of, has_values, hidden_in, is_nested, layout_of
from tensorclose._arrays.storage import check_storage
from tensorclose._arrays.transfer import is_out_of_memory, on_host
from tensorclose._arrays.views import broadcast, unrepeated_box
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.indices import boxes
from tensorclose._base.libraries import is_array, is_dtensor
from tensorclose._base.paths import KeyPath

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The search for a kept element nearly always ends in the first few. So few do not wake torch's threads,
# which would then spin on the cores that the kernel needs.
_SEARCHED_FIRST, _SEARCHED_AT_ONCE = 1 << 12, 1 << 22


def as_mask(name: str, value: Any) -> Array:
    import numpy as np

    if is_dtensor(value):
        raise ErrorMeta(TypeError, f"{name} must be the mask of the full tensor, not a DTensor.")
    try:
        mask = as_array(value if is_array(value) else np.asarray(value))
    except (UnsupportedInputs, ValueError):
        raise ErrorMeta(ValueError, f"{name} must be a boolean array, but got {type(value)}.") from None
    if dtype_of(mask).name != "bool" or layout_of(mask) != "strided" or hidden_in(mask):
        raise ErrorMeta(
            ValueError, f"{name} must be a plain, dense boolean array, but its dtype is {mask.dtype}."
        )
    if not has_values(mask):
        raise ErrorMeta(ValueError, f"{name} is on the meta device, and so has no values.")
    check_storage(mask)
    return mask


def fitted_mask(mask: Array, actual: Array, expected: Array, path: KeyPath) -> Array | None:
    """The mask in a leaf's shape. None if the shapes differ: it may have been made for either."""
    if is_nested(expected):
        raise ErrorMeta(ValueError, "A mask cannot be broadcast to a nested tensor.", id=path)
    shape = tuple(expected.shape)
    if is_nested(actual) or actual.shape != shape:
        return None
    try:
        fitted = broadcast(mask, shape)
    except ValueError:
        problem = f"The mask of shape {tuple(mask.shape)} cannot be broadcast to {shape}."
        raise ErrorMeta(ValueError, problem, id=path) from None
    if math.prod(shape) and not _keeps_anything(fitted, hidden_in(expected) if hidden_in(actual) else None):
        raise ErrorMeta(ValueError, "The mask leaves nothing to compare.", id=path)
    return fitted


def without_hidden(mask: Array | None, hidden: HostArray) -> HostArray:
    """The mask of the elements that `mask` keeps and that a masked array does not hide."""
    return HostArray(~hidden.data if mask is None else ~hidden.data & _as_ndarray(mask), "bool")


def _as_ndarray(mask: Array) -> NDArray[Any]:
    # A copy, since `numpy()` would leave the caller's storage unable to be resized.
    return mask.data if isinstance(mask, HostArray) else mask.to("cpu", copy=True).numpy()


def _keeps_anything(mask: Array, hidden: HostArray | None) -> bool:
    once = unrepeated_box(mask, hidden) if hidden else unrepeated_box(mask)
    mask, hidden = mask[once], hidden and hidden[once]
    for box in itertools.chain(
        [next(boxes(mask.shape, _SEARCHED_FIRST))], boxes(mask.shape, _SEARCHED_AT_ONCE)
    ):
        kept = without_hidden(mask[box], hidden[box]) if hidden else mask[box]
        if _has_true(kept):
            return True
    return False


def _has_true(mask: Array) -> bool:
    if isinstance(mask, HostArray):
        return bool(mask.data.any())
    try:
        return bool(mask.any())
    except RuntimeError as error:
        if mask.is_cpu or not is_out_of_memory(error):
            raise
    return _has_true(on_host(mask))
