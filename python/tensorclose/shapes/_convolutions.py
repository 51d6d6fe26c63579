"""The convolution operators, each a way to call one of the rules in `_convolving`."""

from collections.abc import Sequence

from tensorclose.shapes._arguments import Ints, Shape, ShapeLike, as_flag, as_ints, as_ints_per_dim, as_shape
from tensorclose.shapes._convolving import convolve, convolve_transposed
from tensorclose.shapes._dims import require_shape
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for


def _as_operands(input: ShapeLike, weight: ShapeLike, spatial_rank: int) -> tuple[Shape, Shape]:
    rank = spatial_rank + 2
    return as_shape(input, "input", rank - 1, rank), as_shape(weight, "weight", rank)


@rule_for("aten::conv1d")
def conv1d(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Shape:
    """Convolve ([batch,] channels, length)."""
    return convolve(*_as_operands(input, weight, 1), bias, stride, padding, dilation, groups)


@rule_for("aten::conv2d")
def conv2d(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Shape:
    """Convolve ([batch,] channels, height, width)."""
    return convolve(*_as_operands(input, weight, 2), bias, stride, padding, dilation, groups)


@rule_for("aten::conv3d")
def conv3d(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Shape:
    """Convolve ([batch,] channels, depth, height, width)."""
    return convolve(*_as_operands(input, weight, 3), bias, stride, padding, dilation, groups)


@rule_for("aten::conv_transpose2d.input")
def conv_transpose2d(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Shape:
    """The shape that `conv2d` would turn into ([batch,] channels, height, width)."""
    operands = _as_operands(input, weight, 2)
    return convolve_transposed(*operands, bias, stride, padding, dilation, output_padding, groups)


def _general(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Shape:
    weight = as_shape(weight, "weight", 3, 4, 5)
    shape = as_shape(input, "input", len(weight))
    if as_flag(transposed, "transposed"):
        return convolve_transposed(shape, weight, bias, stride, padding, dilation, output_padding, groups)
    # torch checks output_padding even where it has no use for it.
    as_ints_per_dim(output_padding, "output_padding", len(weight) - 2, 0)
    return convolve(shape, weight, bias, stride, as_ints(padding, "padding"), dilation, groups)


@rule_for("aten::convolution")
def convolution(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    transposed: bool = False,
    output_padding: Ints = 0,
    groups: int = 1,
) -> Shape:
    """Any convolution of a batch, in one to three spatial dims."""
    return _general(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@rule_for("aten::_convolution")
def _convolution(
    input: ShapeLike,
    weight: ShapeLike,
    bias: ShapeLike | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    transposed: bool = False,
    output_padding: Ints = 0,
    groups: int = 1,
    benchmark: bool = False,
    deterministic: bool = False,
    cudnn_enabled: bool = True,
    allow_tf32: bool = True,
) -> Shape:
    """`convolution`, with switches for the back end."""
    return _general(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@rule_for("aten::convolution_backward")
def convolution_backward(
    grad_output: ShapeLike,
    input: ShapeLike,
    weight: ShapeLike,
    bias_sizes: Ints | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    transposed: bool = False,
    output_padding: Ints = 0,
    groups: int = 1,
    output_mask: Sequence[bool] = (True, True, True),
) -> tuple[Shape | None, ...]:
    """The shapes of the gradients of (input, weight, bias), with None for one that the mask leaves out."""
    output = _general(input, weight, None, stride, padding, dilation, transposed, output_padding, groups)
    require_shape(as_shape(grad_output, "grad_output"), "grad_output", output)
    if not isinstance(output_mask, (tuple, list)) or len(output_mask) != 3:
        raise ShapeError("output_mask must be a tuple or list of 3 bools")
    wanted = [as_flag(flag, f"output_mask[{at}]") for at, flag in enumerate(output_mask)]
    if not transposed and any(as_ints(output_padding, "output_padding")):
        raise ShapeError("output_padding must be 0 unless the convolution is transposed")
    weight = as_shape(weight, "weight")
    gradients = as_shape(input, "input"), weight, output[1:2] if transposed else weight[:1]
    return tuple(shape if flag else None for shape, flag in zip(gradients, wanted, strict=True))
