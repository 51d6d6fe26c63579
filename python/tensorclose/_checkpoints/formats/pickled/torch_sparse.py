"""A sparse tensor of a torch file: torch's own where that is installed, and otherwise a dense copy."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.copies import as_tensor_if_faithful
from tensorclose._arrays.host import HostArray, Origin
from tensorclose._arrays.kinds import Array
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.formats.extras import supported_torch_or_none
from tensorclose._checkpoints.formats.pickled.plain_values import is_shape
from tensorclose._checkpoints.formats.sizes import MOST_DENSE_ELEMENTS
from tensorclose._checkpoints.trouble import Refusal, parsing

_DAMAGED = "damaged: a sparse tensor's indices do not fit its values or its shape"


def sparse(layout: str, parts: tuple[Any, ...]) -> LazyTensor:
    """`parts` has one tensor of indices or two, then the values and the shape."""
    count = 2 if layout == "sparse_coo" else 3
    tensors, shape = parts[:count], parts[count] if len(parts) > count else None
    if (
        layout not in SPARSE_LAYOUTS
        or not is_shape(shape)
        or not all(isinstance(each, LazyTensor) for each in tensors)
    ):
        raise Refusal(_DAMAGED)
    assert shape is not None
    is_coalesced = parts[count + 1 :] == (True,)
    return LazyTensor(
        shape, sum(each.nbytes for each in tensors), partial(_load, layout, tensors, shape, is_coalesced)
    )


def _load(layout: str, tensors: tuple[LazyTensor, ...], shape: tuple[int, ...], is_coalesced: bool) -> Array:
    arrays, torch = [each.load() for each in tensors], supported_torch_or_none()
    with parsing(_DAMAGED):
        if torch is None:
            return _densified(layout, arrays, shape)
        parts = [as_tensor_if_faithful(array).contiguous() for array in arrays]  # type: ignore[union-attr]
        # torch trusts indices unless it is told to check them.
        keywords = {"check_invariants": True, "device": "cpu"}
        if layout == "sparse_coo":
            tensor = torch.sparse_coo_tensor(*parts, shape, is_coalesced=is_coalesced, **keywords)
        else:
            tensor = torch.sparse_compressed_tensor(*parts, shape, layout=getattr(torch, layout), **keywords)
        return cast("Array", tensor)


def _densified(layout: str, arrays: list[HostArray], shape: tuple[int, ...]) -> HostArray:
    *indices, values = (array.data for array in arrays)
    is_batched = layout != "sparse_coo" and indices[0].ndim > 1
    if is_batched or values.dtype.name != arrays[-1].dtype or math.prod(shape) > MOST_DENSE_ELEMENTS:
        raise Refusal(
            f"a sparse tensor needs torch if it has over {MOST_DENSE_ELEMENTS:,} elements, batches, "
            "or a dtype that NumPy lacks"
        )
    if any((each < 0).any() for each in indices):
        raise ValueError
    dense = np.zeros(shape, values.dtype)
    cells, places = (
        (dense, tuple(indices[0]))
        if layout == "sparse_coo"
        else _cells(layout, dense, indices[0], indices[1], values)
    )
    if any(len(place) != len(values) for place in places):
        raise ValueError
    if places:
        np.add.at(cells, places, values)
    else:
        cells += values.sum(0, cells.dtype)
    return HostArray(dense, arrays[-1].dtype, origin=Origin(layout=layout))


def _cells(
    layout: str, dense: NDArray[Any], compressed: NDArray[Any], plain: NDArray[Any], values: NDArray[Any]
) -> tuple[NDArray[Any], tuple[NDArray[Any], ...]]:
    """A view of the dense array by row and column of values or blocks, and the place of each in it."""
    if layout in ("sparse_bsr", "sparse_bsc"):
        (rows, columns, *rest), (height, width) = dense.shape, values.shape[1:3]
        dense = dense.reshape(rows // height, height, columns // width, width, *rest).swapaxes(1, 2)
    if compressed[0] != 0 or compressed[-1] != len(plain):
        raise ValueError
    expanded = np.repeat(np.arange(len(compressed) - 1), np.diff(compressed))
    return dense, (expanded, plain) if layout.endswith("r") else (plain, expanded)
