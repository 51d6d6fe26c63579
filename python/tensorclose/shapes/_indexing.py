"""Operators that pick elements out of a tensor."""

from math import prod

from tensorclose.shapes._arguments import Shape, ShapeLike, as_int, as_shape
from tensorclose.shapes._dims import as_dim, require_min_rank, with_size
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for


@rule_for("aten::slice.Tensor")
def slice(
    input: ShapeLike, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Shape:
    """`[start:end:step]` in one dim, with a positive step."""
    shape = as_shape(input, "input")
    require_min_rank(shape, "input", 1)
    dim = as_dim(dim, len(shape))
    start = None if start is None else as_int(start, "start")
    end = None if end is None else as_int(end, "end")
    return with_size(shape, dim, len(range(shape[dim])[start : end : as_int(step, "step", 1)]))


@rule_for("aten::select.int")
def select(input: ShapeLike, dim: int, index: int = 0) -> Shape:
    """Drop `dim`, in which `index` must lie."""
    shape = as_shape(input, "input")
    require_min_rank(shape, "input", 1)
    dim, index = as_dim(dim, len(shape)), as_int(index, "index")
    if not -shape[dim] <= index < shape[dim]:
        raise ShapeError(f"index {index} is out of range for dim {dim}, of size {shape[dim]}")
    return shape[:dim] + shape[dim + 1 :]


def _require_something_to_pick(shape: Shape, name: str, dim: int, picks: int) -> None:
    """Indices are invisible to a rule, but in an empty dim every one of them is out of range."""
    if picks and not shape[dim]:
        raise ShapeError(f"{name} is empty in dim {dim}, so no index is in range")


@rule_for("aten::index_select")
def index_select(input: ShapeLike, dim: int, index: ShapeLike) -> Shape:
    """Give `dim` one element for each in the tensor `index`."""
    shape, picks = as_shape(input, "input"), prod(as_shape(index, "index", 0, 1))
    dim = as_dim(dim, len(shape))
    if not shape:
        if picks != 1:
            raise ShapeError(f"an index into a scalar must have one element, not {picks}")
        return ()
    _require_something_to_pick(shape, "input", dim, picks)
    return with_size(shape, dim, picks)


def _as_lookup(table: ShapeLike, table_name: str, indices: ShapeLike, name: str) -> tuple[Shape, Shape]:
    table_shape, index_shape = as_shape(table, table_name, 2), as_shape(indices, name)
    _require_something_to_pick(table_shape, table_name, 0, prod(index_shape))
    return table_shape, index_shape


@rule_for("aten::embedding")
def embedding(
    weight: ShapeLike,
    indices: ShapeLike,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Shape:
    """One row of `weight` for each index."""
    (_, width), index_shape = _as_lookup(weight, "weight", indices, "indices")
    return (*index_shape, width)


@rule_for("aten::embedding_renorm_")
def embedding_renorm_(
    input: ShapeLike, indices: ShapeLike = (0,), max_norm: float = 1.0, norm_type: float = 2.0
) -> Shape:
    """The shape of the table, `input`."""
    return _as_lookup(input, "input", indices, "indices")[0]


@rule_for("aten::_no_grad_embedding_renorm_")
def _no_grad_embedding_renorm_(
    weight: ShapeLike, input: ShapeLike = (0,), max_norm: float = 1.0, norm_type: float = 2.0
) -> Shape:
    """The shape of the table, `weight`."""
    return _as_lookup(weight, "weight", input, "input")[0]


@rule_for("aten::nonzero", bounded=True)
def nonzero(input: ShapeLike) -> tuple[Shape, Shape]:
    """A row of coordinates for none of the elements at least, and for all of them at most."""
    shape = as_shape(input, "input")
    return (0, len(shape)), (prod(shape), len(shape))
