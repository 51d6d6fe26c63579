"""Operators that make a tensor out of numbers."""

from math import ceil, isfinite
from numbers import Complex

from tensorclose.shapes._arguments import (
    INT64_MAX,
    Ints,
    Shape,
    ShapeLike,
    as_ints,
    as_real,
    as_shape,
    is_bool,
)
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._registry import rule_for

_INT64_NAMES = ("int64", "torch.int64", "<class 'int'>", "<class 'numpy.int64'>")


@rule_for("aten::zeros")
def zeros(
    size: Ints,
    *,
    dtype: object = None,
    layout: object = None,
    device: object = None,
    pin_memory: bool | None = None,
) -> Shape:
    """`size` itself."""
    return as_ints(size, "size", 0)


@rule_for("aten::arange", "aten::arange.start", "aten::arange.start_step")
def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: object = None,
    layout: object = None,
    device: object = None,
    pin_memory: bool | None = None,
) -> Shape:
    """The number of steps from `start` up to `end`. As with `range`, a lone argument is the end."""
    if end is None:
        start, end = None, start
    start = 0 if start is None else _as_finite(start, "start")
    end, step = _as_finite(end, "end"), _as_finite(step, "step")
    if step == 0:
        raise ShapeError("step must not be zero")
    exact = type(start) is type(end) is type(step) is int and (dtype is None or str(dtype) in _INT64_NAMES)
    if not exact:  # torch counts in doubles then, so their rounding is part of the answer.
        start, end = float(start), float(end)
    if (end < start) if step > 0 else (end > start):
        raise ShapeError(f"a step of {step} leads away from the end")
    steps = -((start - end) // step) if exact else (end - start) / step
    if steps > INT64_MAX:
        raise ShapeError("the number of steps does not fit in 64 bits")
    return (ceil(steps),)


def _as_finite(value: object, name: str) -> float:
    number = as_real(value, name)
    if not isfinite(number):
        raise ShapeError(f"{name} must be finite, not {number}")
    return number


@rule_for("prim::NumToTensor.Scalar", "prim::NumToTensor.bool")
def NumToTensor(a: complex) -> Shape:
    """A scalar."""
    if not (isinstance(a, Complex) or is_bool(a)):
        raise ShapeError(f"a must be a number, not {type(a).__name__}")
    return ()


@rule_for("aten::_shape_as_tensor")
def _shape_as_tensor(input: ShapeLike) -> Shape:
    """One element for each dim."""
    return (len(as_shape(input, "input")),)
