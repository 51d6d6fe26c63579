"""Layer norm and batch norm. The `native` variants also return the statistics that they used."""

from math import prod

from tensorclose.shapes._arguments import Ints, Shape, ShapeLike, as_flag, as_ints, as_shape, is_bool
from tensorclose.shapes._dims import check_optional, require_min_rank, require_nonempty, require_shape
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for

# On the CPU, an output that an operator has no use for is an empty vector.
_UNUSED = (0,)


def _layer_norm(
    input: ShapeLike, normalized_shape: Ints, weight: ShapeLike | None, bias: ShapeLike | None
) -> tuple[Shape, Shape, Shape]:
    shape, normalized = as_shape(input, "input"), as_ints(normalized_shape, "normalized_shape", 0)
    if not normalized:
        raise ShapeError("normalized_shape must not be empty")
    require_min_rank(shape, "input", len(normalized))
    leading = shape[: -len(normalized)]
    require_shape(shape, "input", leading + normalized)
    check_optional(weight, "weight", normalized)
    check_optional(bias, "bias", normalized)
    statistics = leading + (1,) * len(normalized)
    return shape, statistics, statistics


@rule_for("aten::layer_norm")
def layer_norm(
    input: ShapeLike,
    normalized_shape: Ints,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Shape:
    """The input's shape, which must end in `normalized_shape`."""
    return _layer_norm(input, normalized_shape, weight, bias)[0]


@rule_for("aten::native_layer_norm")
def native_layer_norm(
    input: ShapeLike,
    normalized_shape: Ints,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    eps: float = 1e-5,
) -> tuple[Shape, Shape, Shape]:
    """The shapes of (output, mean, reciprocal of the standard deviation)."""
    return _layer_norm(input, normalized_shape, weight, bias)


def _batch_norm(
    input: ShapeLike, weight: object, bias: object, running_mean: object, running_var: object, training: bool
) -> Shape:
    shape = as_shape(input, "input")
    require_min_rank(shape, "input", 2)
    for name, value in (("weight", weight), ("bias", bias)):
        # Only the count matters: torch also takes one of shape (1, channels, 1, 1).
        if value is not None and (count := prod(as_shape(value, name))) != shape[1]:
            raise ShapeError(f"{name} has {count} elements, but input has {shape[1]} channels in dim 1")
    check_optional(running_mean, "running_mean", shape[1:2])
    check_optional(running_var, "running_var", shape[1:2])
    if (running_mean is None) != (running_var is None):
        raise ShapeError("running_mean and running_var must be given together")
    if not as_flag(training, "training") and running_mean is None:
        raise ShapeError("running_mean and running_var are needed when not training")
    return shape


def _native_batch_norm(
    input: ShapeLike, weight: object, bias: object, running_mean: object, running_var: object, training: bool
) -> tuple[Shape, Shape, Shape]:
    shape = _batch_norm(input, weight, bias, running_mean, running_var, training)
    if not training:
        return shape, _UNUSED, _UNUSED
    require_nonempty(shape, "input")
    return shape, shape[1:2], shape[1:2]


@rule_for("aten::batch_norm")
def batch_norm(
    input: ShapeLike,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    running_mean: ShapeLike | None = None,
    running_var: ShapeLike | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Shape:
    """The input's shape, (batch, channels, *). Each parameter has one element for each channel."""
    return _batch_norm(input, weight, bias, running_mean, running_var, training)


@rule_for("aten::native_batch_norm")
def native_batch_norm(
    input: ShapeLike,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    running_mean: ShapeLike | None = None,
    running_var: ShapeLike | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Shape, Shape, Shape]:
    """The shapes of (output, saved mean, saved reciprocal of the standard deviation)."""
    return _native_batch_norm(input, weight, bias, running_mean, running_var, training)


@rule_for("aten::_native_batch_norm_legit", "aten::_native_batch_norm_legit.no_stats")
def _native_batch_norm_legit(
    input: ShapeLike,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    running_mean: ShapeLike | bool | None = None,
    running_var: ShapeLike | float | None = None,
    training: bool | float = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Shape, Shape, Shape]:
    """As `native_batch_norm`. The overload `no_stats` has `training, momentum, eps` right after `bias`."""
    if is_bool(running_mean):
        return _native_batch_norm(input, weight, bias, None, None, bool(running_mean))
    return _native_batch_norm(input, weight, bias, running_mean, running_var, as_flag(training, "training"))


@rule_for("aten::_batch_norm_with_update")
def _batch_norm_with_update(
    input: ShapeLike,
    weight: ShapeLike | None = None,
    bias: ShapeLike | None = None,
    running_mean: ShapeLike | None = None,
    running_var: ShapeLike | None = None,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[Shape, Shape, Shape, Shape]:
    """The outputs of `native_batch_norm` in training, and a reserve buffer."""
    return (*_native_batch_norm(input, weight, bias, running_mean, running_var, True), _UNUSED)
