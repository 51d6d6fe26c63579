"""Operators that change the height and width of an image: pooling and upsampling."""

from collections.abc import Sequence

from tensorclose.shapes._arguments import (
    INT64_MAX,
    Ints,
    Shape,
    ShapeLike,
    as_flag,
    as_ints,
    as_ints_per_dim,
    as_real,
    as_shape,
)
from tensorclose.shapes._dims import require_min_rank, require_nonempty
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for
from tensorclose.shapes._window import as_windows, slide, spatial_dims


def _max_pool2d(
    input: ShapeLike, kernel_size: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Shape:
    shape = as_shape(input, "input", 3, 4)
    require_nonempty(shape, "input", first_dim=len(shape) - 3)
    kernel = as_ints_per_dim(kernel_size, "kernel_size", 2, 1)
    strides = () if stride is None else as_ints(stride, "stride", 1)
    windows = as_windows(kernel, strides or kernel, padding, dilation)
    for dim, window in spatial_dims(shape, windows):
        if window.padding > window.kernel // 2:
            raise ShapeError(
                f"padding {window.padding} in dim {dim} is more than half of kernel_size {window.kernel}"
            )
    return shape[:-2] + slide(shape, windows, as_flag(ceil_mode, "ceil_mode"))


@rule_for("aten::max_pool2d")
def max_pool2d(
    input: ShapeLike,
    kernel_size: Ints,
    stride: Ints | None = (),
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Shape:
    """Slide a window over ([batch,] channels, height, width). The stride defaults to the kernel's size."""
    return _max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


@rule_for("aten::max_pool2d_with_indices")
def max_pool2d_with_indices(
    input: ShapeLike,
    kernel_size: Ints,
    stride: Ints | None = (),
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> tuple[Shape, Shape]:
    """The shapes of (values, indices), each that of `max_pool2d`."""
    shape = _max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)
    return shape, shape


def _as_height_and_width(output_size: Ints, least: int) -> Shape:
    sizes = as_ints(output_size, "output_size", least)
    if not isinstance(output_size, (tuple, list)):
        return sizes * 2
    # Unlike a stride, a list of one is not repeated.
    if len(sizes) != 2:
        raise ShapeError(f"output_size must have 2 values, not {len(sizes)}")
    return sizes


@rule_for("aten::adaptive_avg_pool2d")
def adaptive_avg_pool2d(input: ShapeLike, output_size: Ints) -> Shape:
    """Give the last two dims `output_size`."""
    sizes = _as_height_and_width(output_size, 0)
    if sizes == (1, 1):
        # torch takes a plain mean here, which suits any rank and an empty image too.
        shape = as_shape(input, "input")
        require_min_rank(shape, "input", 2)
    else:
        shape = as_shape(input, "input", 3, 4)
        require_nonempty(shape, "input", first_dim=len(shape) - 2)
    return shape[:-2] + sizes


@rule_for("aten::upsample_nearest2d.vec")
def upsample_nearest2d(
    input: ShapeLike, output_size: Ints | None = None, scale_factors: float | Sequence[float] | None = None
) -> Shape:
    """Give (batch, channels, height, width) a new size: either `output_size`, or the old one scaled."""
    shape = as_shape(input, "input", 4)
    require_nonempty(shape, "input", first_dim=1)
    if (output_size is None) == (scale_factors is None):
        raise ShapeError("exactly one of output_size and scale_factors must be given")
    if output_size is not None:
        return shape[:2] + _as_height_and_width(output_size, 1)
    factors = scale_factors if isinstance(scale_factors, (tuple, list)) else (scale_factors,) * 2
    if len(factors) != 2:
        raise ShapeError(f"scale_factors must have 2 values, not {len(factors)}")
    return (*shape[:2], _scale(shape, 2, factors[0]), _scale(shape, 3, factors[1]))


def _scale(shape: Shape, dim: int, factor: object) -> int:
    scaled = shape[dim] * float(as_real(factor, "a scale factor"))
    if not 1 <= scaled <= INT64_MAX:
        raise ShapeError(f"dim {dim} scales to {scaled}, but must come to at least 1 and fit in 64 bits")
    return int(scaled)
