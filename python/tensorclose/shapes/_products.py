"""Products of vectors and matrices. All are `matmul`, most of them held to certain ranks."""

from tensorclose.shapes._arguments import Shape, ShapeLike, as_shape
from tensorclose.shapes._dims import broadcast_pair, require_expandable, require_min_rank
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for


def _product(left: Shape, right: Shape) -> Shape:
    inner_dim = max(len(right) - 2, 0)
    if left[-1] != right[inner_dim]:
        raise ShapeError(
            f"the inner sizes differ: {left[-1]} in dim {len(left) - 1} of {left}, "
            f"{right[inner_dim]} in dim {inner_dim} of {right}"
        )
    try:
        batch = broadcast_pair(left[:-2], right[:-2])
    except ShapeError as error:
        raise ShapeError(f"the batch shapes {error}") from None
    # A vector has no rows on the left and no columns on the right: these slices are empty.
    return batch + left[-2:-1] + right[inner_dim + 1 :]


@rule_for("aten::matmul")
def matmul(input: ShapeLike, other: ShapeLike) -> Shape:
    """The product of the last two dims, over batch dims that broadcast."""
    left, right = as_shape(input, "input"), as_shape(other, "other")
    require_min_rank(left, "input", 1)
    require_min_rank(right, "other", 1)
    return _product(left, right)


@rule_for("aten::dot")
def dot(input: ShapeLike, tensor: ShapeLike) -> Shape:
    """(k,) by (k,) gives ()."""
    return _product(as_shape(input, "input", 1), as_shape(tensor, "tensor", 1))


@rule_for("aten::mv")
def mv(input: ShapeLike, vec: ShapeLike) -> Shape:
    """(n, k) by (k,) gives (n,)."""
    return _product(as_shape(input, "input", 2), as_shape(vec, "vec", 1))


@rule_for("aten::mm")
def mm(input: ShapeLike, mat2: ShapeLike) -> Shape:
    """(n, k) by (k, m) gives (n, m)."""
    return _product(as_shape(input, "input", 2), as_shape(mat2, "mat2", 2))


@rule_for("aten::bmm")
def bmm(input: ShapeLike, mat2: ShapeLike) -> Shape:
    """(b, n, k) by (b, k, m) gives (b, n, m). The batch does not broadcast."""
    left, right = as_shape(input, "input", 3), as_shape(mat2, "mat2", 3)
    if left[0] != right[0]:
        raise ShapeError(f"the batch sizes in dim 0 differ: {left[0]} and {right[0]}")
    return _product(left, right)


@rule_for("aten::addmm")
def addmm(
    input: ShapeLike, mat1: ShapeLike, mat2: ShapeLike, *, beta: complex = 1, alpha: complex = 1
) -> Shape:
    """The product of `mat1` and `mat2`, to which `input` must broadcast."""
    shape = _product(as_shape(mat1, "mat1", 2), as_shape(mat2, "mat2", 2))
    require_expandable(as_shape(input, "input"), "input", shape)
    return shape


@rule_for("aten::linear")
def linear(input: ShapeLike, weight: ShapeLike, bias: ShapeLike | None = None) -> Shape:
    """(*, k) with a weight of (m, k) gives (*, m), to which `bias` must broadcast."""
    shape, weight_shape = as_shape(input, "input"), as_shape(weight, "weight", 1, 2)
    require_min_rank(shape, "input", 1)
    if shape[-1] != weight_shape[-1]:
        raise ShapeError(
            f"input has {shape[-1]} features in dim {len(shape) - 1}, but weight expects {weight_shape[-1]}"
        )
    result = shape[:-1] + weight_shape[:-1]
    if bias is not None:
        require_expandable(as_shape(bias, "bias"), "bias", result)
    return result
