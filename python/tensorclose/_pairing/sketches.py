"""A tensor's values in a few numbers, which survive rounding and transposition.

For each axis, the values are summed over all other axes, and the sums are folded into 64 by their index
modulo 64. Every element counts in each axis's sketch:

    [[1, 2, 3],        axis 0: [6, 15, 0, ...]        together: [11, 22, 9, 0, ...]
     [4, 5, 6]]        axis 1: [5, 7, 9, 0, ...]

A transposition only exchanges the axes' sketches. Rows in another order leave that of the columns as it is.
"""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.densifying import densified, is_too_large_to_densify
from tensorclose._arrays.kinds import (
    Array,
    has_values,
    hidden_in,
    is_dense,
    is_nested,
    is_plain,
    is_quantized,
)
from tensorclose._arrays.storage import check_storage
from tensorclose._backends.host_values import host_values
from tensorclose._backends.interface import can_measure
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.indices import boxes

WIDTH = 64
# As doubles, so many elements stay in the cache.
_CHUNK_ELEMENTS = 1 << 16
# The squares of sums of such values cannot overflow.
_GREATEST_VALUE = 1e100
# An irrational weight, so that the two parts of a complex number do not cancel.
_WEIGHT_OF_IMAGINARY = 2**-0.5


class Sketch(NamedTuple):
    # Without the dimensions of size 1.
    shape: tuple[int, ...]
    # One row for each of those. A single value has one too.
    axes: NDArray[np.float64]
    # A checksum of all values in their order, whatever their dtype.
    checksum: int

    @property
    def together(self) -> NDArray[np.float64]:
        return np.asarray(self.axes.sum(0))


def sketch_of(value: object) -> Sketch | None:
    """None for an array whose values cannot be read here, such as a DTensor or one on the meta device."""
    try:
        array = _dense_values(value)
        return None if array is None else _of_dense(array)
    except (ErrorMeta, UnsupportedInputs):
        return None


def _dense_values(value: object) -> Array | None:
    array: Any = as_array(value)
    check_storage(array)
    if is_nested(array) or not has_values(array):
        return None
    if not is_dense(array):
        return None if is_too_large_to_densify(array, array) else densified(array, ())
    array = array.dequantize() if is_quantized(array) else array.plain() if hidden_in(array) else array
    return array if is_plain(array) and can_measure(array) else None


def _of_dense(array: Array) -> Sketch:
    shape = tuple(array.shape)
    dims = [dim for dim, size in enumerate(shape) if size != 1]
    axes, checksum = np.zeros((max(1, len(dims)), WIDTH)), 0
    for box in boxes(shape, _CHUNK_ELEMENTS):
        values = _as_real_and_finite(host_values(array[box]))
        checksum = zlib.crc32(values.data, checksum)
        if not dims:
            axes[0, 0] = values.sum()
        for row, dim in zip(axes, dims, strict=False):
            sums = values.sum(tuple(other for other in range(len(shape)) if other != dim))
            row += np.bincount(np.arange(box[dim].start, box[dim].stop) % WIDTH, sums, WIDTH)
    return Sketch(tuple(shape[dim] for dim in dims), axes, checksum)


def _as_real_and_finite(values: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            values = values.real + _WEIGHT_OF_IMAGINARY * values.imag
        values = np.ascontiguousarray(values, np.float64)
    if values.min() > -_GREATEST_VALUE and values.max() < _GREATEST_VALUE:
        return values
    return np.asarray(np.nan_to_num(values, posinf=0, neginf=0).clip(-_GREATEST_VALUE, _GREATEST_VALUE))
