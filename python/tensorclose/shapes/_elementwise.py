"""Operators that keep their input's shape, or broadcast several."""

from functools import reduce
from math import prod

from tensorclose.shapes._arguments import Operand, Shape, ShapeLike, as_operand, as_real, as_shape, as_shapes
from tensorclose.shapes._dims import as_dim, broadcast_pair, require_expandable
from tensorclose.shapes._errors import ShapeError, describe
from tensorclose.shapes._registry import rule_for


@rule_for()
def broadcast(*shapes: ShapeLike) -> Shape:
    """The shape to which all of `shapes` broadcast; a scalar's if there are none."""
    return reduce(broadcast_pair, as_shapes(shapes, "shapes"), ())


@rule_for("aten::contiguous")
def contiguous(input: ShapeLike, *, memory_format: object = None) -> Shape:
    """The input's shape."""
    return _as_shape_in_format(input, memory_format)


@rule_for("aten::to.dtype")
def to(
    input: ShapeLike,
    dtype: object = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: object = None,
) -> Shape:
    """The input's shape."""
    return _as_shape_in_format(input, memory_format)


_RANKS_OF_FORMAT = {"channels_last": (4,), "channels_last_3d": (5,)}


def _as_shape_in_format(input: ShapeLike, memory_format: object) -> Shape:
    if memory_format is None:
        return as_shape(input, "input")
    format_name = describe(memory_format).removeprefix("torch.")
    return as_shape(input, "input", *_RANKS_OF_FORMAT.get(format_name, ()))


@rule_for("aten::dropout")
def dropout(input: ShapeLike, p: float = 0.5, train: bool = True) -> Shape:
    """The input's shape."""
    if not 0 <= as_real(p, "p") <= 1:
        raise ShapeError(f"p must lie between 0 and 1, not {p}")
    return as_shape(input, "input")


@rule_for("aten::softmax.int")
def softmax(input: ShapeLike, dim: int = -1, dtype: object = None) -> Shape:
    """The input's shape."""
    shape = as_shape(input, "input")
    as_dim(dim, len(shape))
    return shape


@rule_for("aten::rsub.Tensor")
def rsub(input: ShapeLike, other: Operand, alpha: complex = 1) -> Shape:
    """Both operands, broadcast."""
    return broadcast_pair(as_shape(input, "input"), as_operand(other, "other"))


@rule_for("aten::add_.Tensor")
def add_(input: ShapeLike, other: Operand, alpha: complex = 1) -> Shape:
    """The input's shape: an operator that works in place cannot make it grow."""
    shape = as_shape(input, "input")
    require_expandable(as_operand(other, "other"), "other", shape)
    return shape


@rule_for("aten::lerp.Tensor")
def lerp(input: ShapeLike, end: ShapeLike, weight: Operand) -> Shape:
    """All three operands, broadcast."""
    ends = broadcast_pair(as_shape(input, "input"), as_shape(end, "end"))
    return broadcast_pair(ends, as_operand(weight, "weight"))


@rule_for("aten::where.ScalarSelf")
def where(condition: ShapeLike, input: Operand, other: Operand) -> Shape:
    """All three operands, broadcast."""
    choices = broadcast_pair(as_operand(input, "input"), as_operand(other, "other"))
    return broadcast_pair(as_shape(condition, "condition"), choices)


@rule_for("aten::quantize_per_tensor", "aten::quantize_per_tensor.tensor_qparams")
def quantize_per_tensor(
    input: ShapeLike, scale: Operand = 1.0, zero_point: Operand = 0, dtype: object = None
) -> Shape:
    """The input's shape. `scale` and `zero_point` are numbers, or tensors of one element."""
    for name, value in (("scale", scale), ("zero_point", zero_point)):
        count = prod(as_operand(value, name))
        if count != 1:
            raise ShapeError(f"{name} must have one element, not {count}")
    return as_shape(input, "input")


@rule_for("aten::dequantize.self")
def dequantize(input: ShapeLike) -> Shape:
    """The input's shape."""
    return as_shape(input, "input")


@rule_for("quantized::add")
def quantized_add(qa: ShapeLike, qb: ShapeLike, scale: float = 1.0, zero_point: int = 0) -> Shape:
    """Both operands, broadcast."""
    return broadcast_pair(as_shape(qa, "qa"), as_shape(qb, "qb"))
