"""Turn what a caller passes into plain ints and tuples, or say why that cannot be done.

Each reader takes the argument's name, for the message, and tries the common case first.
"""

from contextlib import suppress
from math import prod
from numbers import Complex, Integral, Real
from operator import index
from typing import Any, Protocol, SupportsIndex, TypeAlias

from tensorclose.shapes._errors import ShapeError, describe


class HasShape(Protocol):
    @property
    def shape(self) -> Any: ...


Shape: TypeAlias = tuple[int, ...]
# `list` is invariant, so a list[int] would not pass for a list[SupportsIndex].
IntList: TypeAlias = tuple[SupportsIndex, ...] | list[Any]
Ints: TypeAlias = SupportsIndex | IntList
ShapeLike: TypeAlias = IntList | HasShape
Operand: TypeAlias = ShapeLike | complex

# torch holds sizes, element counts and integer arguments in signed 64 bits.
INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


def is_bool(value: object) -> bool:
    """Whether this is Python's bool or NumPy's, which is no subclass of it."""
    return type(value).__name__ in ("bool", "bool_")


def as_flag(value: Any, name: str) -> bool:
    if value is True or value is False:
        return value
    if is_bool(value) or (isinstance(value, Integral) and value in (0, 1)):
        return bool(value)
    raise ShapeError(f"{name} must be a bool, not {describe(value)}")


def as_int(value: Any, name: str, least: int = INT64_MIN) -> int:
    number = value if type(value) is int else _convert_to_int(value, name)
    if least <= number <= INT64_MAX:
        return number
    if INT64_MIN <= number < least:
        raise ShapeError(f"{name} must be at least {least}, not {number}")
    raise ShapeError(f"{name} does not fit in 64 bits: {describe(number)}")


def _convert_to_int(value: Any, name: str) -> int:
    with suppress(Exception):  # Each array library refuses with an exception of its own.
        # torch lets any tensor of one int or bool pass for an int, which would hide a misplaced argument.
        holds_bool = is_bool(value) or str(getattr(value, "dtype", "")) == "torch.bool"
        if not holds_bool and getattr(value, "shape", ()) == ():
            return index(value)
    raise ShapeError(f"{name} must be an int, not {type(value).__name__} {describe(value)}")


def as_ints(value: Any, name: str, least: int = INT64_MIN) -> Shape:
    """Read a list of ints, for which one int may stand."""
    if not isinstance(value, (tuple, list)):
        if not hasattr(value, "__index__"):
            raise ShapeError(f"{name} must be an int or a tuple or list of ints, not {type(value).__name__}")
        return (as_int(value, name, least),)
    for item in value:
        if type(item) is not int or not least <= item <= INT64_MAX:
            return tuple(as_int(item, f"{name}[{at}]", least) for at, item in enumerate(value))
    return tuple(value)


def as_ints_per_dim(value: Any, name: str, count: int, least: int) -> Shape:
    """Read one int for each of `count` spatial dims; a single int serves them all."""
    values = as_ints(value, name, least)
    if len(values) == count:
        return values
    if len(values) == 1:
        return values * count
    expected = "1 value" if count == 1 else f"1 or {count} values"
    raise ShapeError(f"{name} must have {expected}, not {len(values)}")


def as_real(value: Any, name: str) -> int | float:
    if isinstance(value, (int, Integral)) or is_bool(value):
        return as_int(int(value), name)
    if isinstance(value, (float, Real)):
        with suppress(OverflowError):
            return float(value)
    raise ShapeError(f"{name} must be a real number, not {type(value).__name__} {describe(value)}")


def as_shape(value: Any, name: str, *ranks: int) -> Shape:
    """Read a tensor argument: a shape, or anything with `.shape`. It must have one of `ranks`, if given."""
    sizes = value if isinstance(value, (tuple, list)) else _shape_attribute(value, name)
    shape = as_ints(sizes, name, 0)
    if prod(shape) > INT64_MAX:
        raise ShapeError(f"{name} has more elements than fit in 64 bits: {describe(shape)}")
    if ranks and len(shape) not in ranks:
        expected = " or ".join(f"{rank}-D" for rank in ranks)
        raise ShapeError(f"{name} must be {expected}, not {len(shape)}-D")
    return shape


def _shape_attribute(value: Any, name: str) -> tuple[object, ...]:
    try:
        return tuple(value.shape)
    except Exception as error:  # A nested tensor, for one, raises RuntimeError.
        raise ShapeError(
            f"{name} must be a tuple or list of sizes or have one as .shape, not {type(value).__name__}"
        ) from error


def as_shapes(values: object, name: str) -> list[Shape]:
    if not isinstance(values, (tuple, list)):
        raise ShapeError(f"{name} must be a tuple or list of shapes, not {type(values).__name__}")
    return [as_shape(value, f"{name}[{at}]") for at, value in enumerate(values)]


def as_operand(value: object, name: str) -> Shape:
    """Read an argument that is a tensor in one overload and a number in another."""
    if not isinstance(value, (tuple, list)) and isinstance(value, Complex):
        return ()
    return as_shape(value, name)
