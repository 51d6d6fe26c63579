"""Operators that rearrange dims and leave the elements alone."""

from math import prod

from tensorclose.shapes._arguments import Ints, Shape, ShapeLike, as_ints, as_shape
from tensorclose.shapes._dims import as_dim, as_distinct_dims, require_expandable, with_size
from tensorclose.shapes._errors import ShapeError, describe
from tensorclose.shapes._registry import rule_for


@rule_for("aten::squeeze", "aten::squeeze.dim", "aten::squeeze.dims")
def squeeze(input: ShapeLike, dim: Ints | None = None) -> Shape:
    """Drop the dims of size 1: all of them, or those in `dim`."""
    shape = as_shape(input, "input")
    dims = range(len(shape)) if dim is None else as_distinct_dims(dim, len(shape))
    return tuple(size for at, size in enumerate(shape) if size != 1 or at not in dims)


@rule_for("aten::unsqueeze")
def unsqueeze(input: ShapeLike, dim: int) -> Shape:
    """Insert a dim of size 1."""
    shape = as_shape(input, "input")
    dim = as_dim(dim, len(shape) + 1)
    return (*shape[:dim], 1, *shape[dim:])


@rule_for("aten::t")
def t(input: ShapeLike) -> Shape:
    """Transpose a matrix; a scalar or a vector stays as it is."""
    return as_shape(input, "input", 0, 1, 2)[::-1]


@rule_for("aten::transpose.int")
def transpose(input: ShapeLike, dim0: int, dim1: int) -> Shape:
    """Swap two dims."""
    sizes = list(as_shape(input, "input"))
    dim0, dim1 = as_dim(dim0, len(sizes), "dim0"), as_dim(dim1, len(sizes), "dim1")
    if sizes:
        sizes[dim0], sizes[dim1] = sizes[dim1], sizes[dim0]
    return tuple(sizes)


@rule_for("aten::permute")
def permute(input: ShapeLike, dims: Ints) -> Shape:
    """Put the dims in the order of `dims`."""
    shape = as_shape(input, "input")
    order = as_distinct_dims(dims, len(shape), "dims")
    if len(order) != len(shape):
        raise ShapeError(f"dims must name each of the input's {len(shape)} dims, but names {len(order)}")
    return tuple(shape[dim] for dim in order)


@rule_for("aten::movedim.intlist")
def movedim(input: ShapeLike, source: Ints, destination: Ints) -> Shape:
    """Move the dims in `source` to `destination`; the others keep their order."""
    shape = as_shape(input, "input")
    sources = as_distinct_dims(source, len(shape), "source")
    destinations = as_distinct_dims(destination, len(shape), "destination")
    if len(sources) != len(destinations):
        raise ShapeError(f"source names {len(sources)} dims, but destination names {len(destinations)}")
    moved_to = dict(zip(destinations, sources, strict=True))
    unmoved = (size for dim, size in enumerate(shape) if dim not in sources)
    return tuple(shape[moved_to[dim]] if dim in moved_to else next(unmoved) for dim in range(len(shape)))


@rule_for("aten::flatten.using_ints")
def flatten(input: ShapeLike, start_dim: int = 0, end_dim: int = -1) -> Shape:
    """Merge the dims from `start_dim` to `end_dim`, both included."""
    shape = as_shape(input, "input")
    first, last = as_dim(start_dim, len(shape), "start_dim"), as_dim(end_dim, len(shape), "end_dim")
    if first > last:
        raise ShapeError(f"start_dim is dim {first}, which comes after end_dim, dim {last}")
    return (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])


@rule_for("aten::view")
def view(input: ShapeLike, size: Ints) -> Shape:
    """`size`, with its -1 worked out. A shape has no strides, so this is also the rule of `reshape`."""
    count = prod(as_shape(input, "input"))
    sizes = as_ints(size, "size", -1)
    if -1 not in sizes:
        if prod(sizes) != count:
            raise ShapeError(f"size has room for {describe(prod(sizes))} elements, but input has {count}")
        return sizes
    free_dim = sizes.index(-1)
    if -1 in sizes[free_dim + 1 :]:
        raise ShapeError(
            f"only one size may be -1, but dims {free_dim} and {sizes.index(-1, free_dim + 1)} are"
        )
    fixed = -prod(sizes)
    if fixed == 0:
        raise ShapeError(f"the -1 in dim {free_dim} cannot be worked out beside a size of 0")
    if count % fixed:
        raise ShapeError(f"nothing fits dim {free_dim}: {count} elements do not divide by {describe(fixed)}")
    return with_size(sizes, free_dim, count // fixed)


@rule_for("aten::expand")
def expand(input: ShapeLike, size: Ints, *, implicit: bool = False) -> Shape:
    """`size`, in which -1 keeps the input's size."""
    shape, sizes = as_shape(input, "input"), as_ints(size, "size", -1)
    new_dims = len(sizes) - len(shape)
    if new_dims < 0:
        raise ShapeError(f"size must have at least the input's {len(shape)} dims, not {len(sizes)}")
    if -1 in sizes[:new_dims]:
        raise ShapeError(f"dim {sizes.index(-1)} is new, so it has no size for -1 to keep")
    target = tuple(shape[dim - new_dims] if size == -1 else size for dim, size in enumerate(sizes))
    require_expandable(shape, "input", target)
    return target


@rule_for("aten::expand_as")
def expand_as(input: ShapeLike, other: ShapeLike) -> Shape:
    """The shape of `other`."""
    target = as_shape(other, "other")
    require_expandable(as_shape(input, "input"), "input", target)
    return target
