"""Operators that reduce dims. `sum` and `max` hide the built-ins here."""

from collections.abc import Container
from numbers import Integral
from typing import overload

from tensorclose.shapes._arguments import Ints, Shape, ShapeLike, as_flag, as_int, as_shape
from tensorclose.shapes._dims import as_dim, as_distinct_dims, require_nonempty, with_size
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for


def _reduce(shape: Shape, dims: Container[int], keepdim: bool) -> Shape:
    if as_flag(keepdim, "keepdim"):
        return tuple(1 if dim in dims else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in dims)


def _accumulate(input: ShapeLike, dim: Ints | None, keepdim: bool) -> Shape:
    shape = as_shape(input, "input")
    dims = [] if dim is None else as_distinct_dims(dim, len(shape))
    # To torch, an empty list of dims means all of them.
    return _reduce(shape, dims or range(len(shape)), keepdim)


def _pick_one(input: ShapeLike, dim: int | None, keepdim: bool) -> Shape:
    """Unlike a sum, the largest of no elements does not exist."""
    shape = as_shape(input, "input")
    if dim is None:
        require_nonempty(shape, "input")
        return _reduce(shape, range(len(shape)), keepdim)
    dim = as_dim(dim, len(shape))
    if shape and shape[dim] == 0:
        raise ShapeError(f"input must not be empty in dim {dim}")
    return _reduce(shape, (dim,), keepdim)


@rule_for("aten::sum", "aten::sum.dim_IntList")
def sum(input: ShapeLike, dim: Ints | None = None, keepdim: bool = False, *, dtype: object = None) -> Shape:
    """Reduce the dims in `dim`, or all of them."""
    return _accumulate(input, dim, keepdim)


@rule_for("aten::mean", "aten::mean.dim")
def mean(input: ShapeLike, dim: Ints | None = None, keepdim: bool = False, *, dtype: object = None) -> Shape:
    """Reduce the dims in `dim`, or all of them."""
    return _accumulate(input, dim, keepdim)


@rule_for("aten::argmax")
def argmax(input: ShapeLike, dim: int | None = None, keepdim: bool = False) -> Shape:
    """Reduce `dim`, or all dims."""
    return _pick_one(input, dim, keepdim)


@overload
def max(input: ShapeLike) -> Shape: ...
@overload
def max(input: ShapeLike, dim: int, keepdim: bool = False) -> tuple[Shape, Shape]: ...
@rule_for("aten::max.dim")
def max(input: ShapeLike, dim: int | None = None, keepdim: bool = False) -> Shape | tuple[Shape, Shape]:
    """The shapes of (values, indices) along `dim`. With no dim there is one output, a scalar."""
    # torch would take a tensor here for a second operand, even one of no dimensions.
    if hasattr(dim, "__dlpack__") and not isinstance(dim, Integral):
        raise ShapeError(
            "dim must be an int; the elementwise maximum of two tensors has their broadcast shape"
        )
    shape = _pick_one(input, dim, keepdim)
    if dim is None and keepdim:
        raise ShapeError("keepdim needs a dim")
    return shape if dim is None else (shape, shape)


@rule_for("aten::topk")
def topk(
    input: ShapeLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Shape, Shape]:
    """The shapes of (values, indices), with `k` elements in `dim`."""
    shape = as_shape(input, "input")
    k, dim = as_int(k, "k", 0), as_dim(dim, len(shape))
    available = shape[dim] if shape else 1
    if k > available:
        raise ShapeError(f"k is {k}, but dim {dim} has size {available}")
    result = with_size(shape, dim, k) if shape else ()
    return result, result
