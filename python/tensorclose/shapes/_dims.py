"""What many rules ask of dims and sizes: negative dims, equal shapes, broadcasting."""

from tensorclose.shapes._arguments import Shape, as_int, as_ints, as_shape
from tensorclose.shapes._errors import ShapeError


def as_dim(value: object, rank: int, name: str = "dim") -> int:
    """Read a dim that may count from the end. A scalar takes 0 and -1, as if it were 1-D."""
    dim = as_int(value, name)
    count = rank or 1
    if not -count <= dim < count:
        raise ShapeError(f"{name} {dim} is out of range: it must lie between {-count} and {count - 1}")
    return dim % count


def as_distinct_dims(value: object, rank: int, name: str = "dim") -> list[int]:
    dims = [as_dim(dim, rank, name) for dim in as_ints(value, name)]
    if len(set(dims)) < len(dims):
        repeated = next(dim for dim in dims if dims.count(dim) > 1)
        raise ShapeError(f"dim {repeated} appears more than once in {name}")
    return dims


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


def require_min_rank(shape: Shape, name: str, rank: int) -> None:
    if len(shape) < rank:
        raise ShapeError(f"{name} must be at least {rank}-D, not {len(shape)}-D")


def require_nonempty(shape: Shape, name: str, first_dim: int = 0) -> None:
    if 0 in shape[first_dim:]:
        raise ShapeError(f"{name} must not be empty in dim {shape.index(0, first_dim)}")


def require_shape(shape: Shape, name: str, expected: Shape) -> None:
    if shape == expected:
        return
    if len(shape) != len(expected):
        raise ShapeError(f"{name} must have shape {expected}, but is {len(shape)}-D")
    dim = next(dim for dim, size in enumerate(shape) if size != expected[dim])
    raise ShapeError(f"{name} must have shape {expected}, but has size {shape[dim]} in dim {dim}")


def check_optional(value: object, name: str, expected: Shape) -> None:
    """Check a tensor argument, such as a bias, that may be None."""
    if value is not None:
        require_shape(as_shape(value, name), name, expected)


def broadcast_pair(left: Shape, right: Shape) -> Shape:
    if left == right:
        return left
    longer, shorter = (left, right) if len(left) >= len(right) else (right, left)
    sizes = list(longer)
    for dim, size in enumerate(shorter, -len(shorter)):
        if sizes[dim] == 1:
            sizes[dim] = size
        elif size not in (1, sizes[dim]):
            raise ShapeError(
                f"{left} and {right} do not broadcast: their sizes in dim {dim} are "
                f"{left[dim]} and {right[dim]}"
            )
    return tuple(sizes)


def require_expandable(shape: Shape, name: str, target: Shape) -> None:
    """Check that `shape` broadcasts to `target` without making it any larger."""
    if len(shape) > len(target):
        raise ShapeError(f"{name} cannot expand to {target}, which has fewer dims")
    for dim, size in enumerate(shape, -len(shape)):
        if size not in (1, target[dim]):
            raise ShapeError(
                f"{name} cannot expand to {target}: its size in dim {dim} is {size}, "
                f"neither 1 nor {target[dim]}"
            )
