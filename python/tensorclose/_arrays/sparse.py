"""Sparse tensors, which are compared by what they store."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tensorclose._arrays.kinds import Part, layout_of
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath

if TYPE_CHECKING:
    import torch

_BY_ROW, _BY_COLUMN = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")

# The methods that give each layout's indices. Those of COO work without coalescing.
SPARSE_LAYOUTS = {
    "sparse_coo": ("_indices",),
    "sparse_csr": _BY_ROW,
    "sparse_bsr": _BY_ROW,
    "sparse_csc": _BY_COLUMN,
    "sparse_bsc": _BY_COLUMN,
}


def stored_values(tensor: torch.Tensor) -> torch.Tensor:
    if layout_of(tensor) not in SPARSE_LAYOUTS:
        return tensor
    return tensor._values() if tensor.is_sparse else tensor.values()


def stored_tensors(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    indices = {name.lstrip("_"): getattr(tensor, name)() for name in SPARSE_LAYOUTS[layout_of(tensor)]}
    return {**indices, "values": stored_values(tensor)}


def sparse_parts(actual: torch.Tensor, expected: torch.Tensor) -> Iterator[Part]:
    kind = layout_of(actual).removeprefix("sparse_").upper()

    def require_same(quantity: str, one: object, other: object) -> None:
        if one != other:
            raise ErrorMeta(
                AssertionError, f"The {quantity} in sparse {kind} tensors does not match: {one} != {other}"
            )

    if actual.is_sparse:
        require_same("number of sparse dimensions", actual.sparse_dim(), expected.sparse_dim())
    require_same("number of specified values", actual._nnz(), expected._nnz())
    for (name, one), other in zip(
        stored_tensors(actual).items(), stored_tensors(expected).values(), strict=True
    ):
        # Block sizes and the number of dense dimensions show here.
        require_same(f"shape of the {name}", tuple(one.shape), tuple(other.shape))
        yield Part(one, other, f"Sparse {kind} {name}", exact=name != "values")


def check_indices(tensor: torch.Tensor, path: KeyPath) -> None:
    # torch checks them only on request, and its conversions write wherever they point.
    if not _indices_are_in_range(tensor):
        raise ErrorMeta(ValueError, f"A {tensor.layout} tensor has indices outside its shape.", id=path)


def _indices_are_in_range(tensor: torch.Tensor) -> bool:
    def within(indices: torch.Tensor, size: int) -> bool:
        return bool(((indices >= 0) & (indices < size)).all())

    if tensor.is_sparse:
        return all(map(within, tensor._indices(), tensor.shape))
    compressed, plain, values = stored_tensors(tensor).values()
    batch = compressed.dim() - 1
    block = values.shape[batch + 1 : batch + 3] if layout_of(tensor).startswith("sparse_b") else (1, 1)
    counts = [size // max(side, 1) for size, side in zip(tensor.shape[batch:], block, strict=False)]
    lines, length = counts if SPARSE_LAYOUTS[layout_of(tensor)] is _BY_ROW else reversed(counts)
    return (
        compressed.shape[-1] == lines + 1
        and plain.shape == values.shape[: batch + 1]
        and bool((compressed[..., 0] == 0).all() & (compressed[..., -1] == plain.shape[-1]).all())
        and bool((compressed.diff() >= 0).all())
        and within(plain, length)
    )
