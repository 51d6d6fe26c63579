"""The values that a sparse tensor stands for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tensorclose._arrays.copies import promoted_copies
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of, layout_of
from tensorclose._arrays.sparse import SPARSE_LAYOUTS, check_indices
from tensorclose._base.libraries import is_tensor
from tensorclose._base.paths import KeyPath

if TYPE_CHECKING:
    import torch

# A dense float32 copy of this size takes 64 MiB. Of larger tensors only the stored values are compared.
_DENSIFIED_ELEMENTS = 1 << 24


def densified(array: Array, path: KeyPath, keep_bits: bool = False) -> Array:
    if isinstance(array, HostArray) or layout_of(array) not in SPARSE_LAYOUTS:
        return array
    check_indices(array, path)
    dense = _addable(array).to_dense().to(array.dtype)
    return _with_stored_bits(dense, array) if keep_bits else dense


def in_one_layout(actual: Array, expected: Array, path: KeyPath) -> tuple[Array, Array]:
    """Both arrays as they are, or dense where their layouts differ."""
    if layout_of(actual) == layout_of(expected):
        return actual, expected
    if is_tensor(actual) and is_tensor(expected) and not actual.is_nested:
        # First, since densifying adds up duplicates, which could wrap in the narrower dtype.
        actual, expected = promoted_copies(actual, expected)
    return densified(actual, path), densified(expected, path)


def is_too_large_to_densify(actual: torch.Tensor, expected: torch.Tensor) -> bool:
    return actual.numel() > _DENSIFIED_ELEMENTS and actual.dense_dim() == expected.dense_dim()


def by_value(actual: torch.Tensor, expected: torch.Tensor, path: KeyPath) -> tuple[Array, Array]:
    """Dense copies; of large tensors, only the values wherever either stores one."""
    import torch

    if not is_too_large_to_densify(actual, expected):
        return densified(actual, path), densified(expected, path)
    check_indices(actual, path)
    check_indices(expected, path)
    one, other = (_addable(tensor.detach()).to_sparse() for tensor in (actual, expected))

    def at_both(tensor: torch.Tensor) -> torch.Tensor:
        indices = torch.cat([side._indices().to(tensor.device) for side in (one, other)], 1)
        values = tensor._values()
        pieces = [
            values if side is tensor else values.new_zeros(side._values().shape) for side in (one, other)
        ]
        return (
            torch.sparse_coo_tensor(indices, torch.cat(pieces), tensor.shape, check_invariants=False)
            .coalesce()
            .values()
        )

    return at_both(one).to(actual.dtype), at_both(other).to(expected.dtype)


def _addable(tensor: torch.Tensor) -> torch.Tensor:
    import torch

    wider = dtype_of(tensor).added_as
    return tensor.to(getattr(torch, wider)) if wider else tensor


def _with_stored_bits(dense: torch.Tensor, sparse: torch.Tensor) -> torch.Tensor:
    """`to_dense` adds the values to zeros, which turns -0 into +0 and may change a NaN."""
    import torch

    def as_bytes(values: torch.Tensor, rows: int) -> torch.Tensor:
        packed = values.detach().clone(memory_format=torch.contiguous_format)
        return packed.view(-1).view(torch.uint8).view(rows, -1)

    entries = sparse.detach().to_sparse()
    indices, values = entries._indices(), entries._values()
    if not values.numel():
        return dense
    positions = indices.new_zeros(len(values))
    for coordinates, size in zip(indices, dense.shape, strict=False):
        positions = positions * size + coordinates
    _, groups, counts = torch.unique(positions, return_inverse=True, return_counts=True)
    # Duplicates stand for their sum.
    alone = counts[groups] == 1
    rows = as_bytes(dense, math.prod(dense.shape[: len(indices)]))
    rows[positions[alone]] = as_bytes(values, len(values))[alone]
    return rows.view(dense.dtype).view(dense.shape)
