"""Operators that join a list of tensors."""

from collections.abc import Sequence

from tensorclose.shapes._arguments import Shape, ShapeLike, as_int, as_shapes
from tensorclose.shapes._dims import as_dim, require_min_rank, require_shape, with_size
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for


def _as_parts(tensors: object) -> list[Shape]:
    shapes = as_shapes(tensors, "tensors")
    if not shapes:
        raise ShapeError("tensors must not be empty")
    return shapes


@rule_for("aten::cat")
def cat(tensors: Sequence[ShapeLike], dim: int = 0) -> Shape:
    """Add up the sizes in `dim`. As in torch, a tensor of shape (0,) joins anything and adds nothing."""
    parts = {f"tensors[{at}]": shape for at, shape in enumerate(_as_parts(tensors)) if shape != (0,)}
    dim = as_int(dim, "dim")
    if not parts:
        return (0,)
    first = next(iter(parts.values()))
    dim = as_dim(dim, len(first))
    for name, shape in parts.items():
        require_min_rank(shape, name, 1)
        if len(shape) != len(first):
            raise ShapeError(f"{name} is {len(shape)}-D, but those before it are {len(first)}-D")
        require_shape(shape, name, with_size(first, dim, shape[dim]))
    return with_size(first, dim, sum(shape[dim] for shape in parts.values()))


@rule_for("aten::stack")
def stack(tensors: Sequence[ShapeLike], dim: int = 0) -> Shape:
    """Insert a dim that counts the tensors, which all have one shape."""
    shapes = _as_parts(tensors)
    first = shapes[0]
    for at, shape in enumerate(shapes):
        require_shape(shape, f"tensors[{at}]", first)
    dim = as_dim(dim, len(first) + 1)
    return (*first[:dim], len(shapes), *first[dim:])
