"""Everything about two arrays that must match before their values are looked at."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorclose._arrays.host import HostArray, Origin
from tensorclose._arrays.kinds import Array, device_of, dtype_of, is_nested, layout_of
from tensorclose._arrays.nested import comparable_shapes, comparable_strides
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import Status


class Checks(NamedTuple):
    """The attributes that a caller may leave unchecked."""

    layout: bool = True
    stride: bool = False
    device: bool = True
    dtype: bool = True


class Attribute(NamedTuple):
    """One attribute of both arrays, under the name that torch's message gives it."""

    name: str
    status: Status
    actual: object
    expected: object

    def failure(self, path: KeyPath) -> ErrorMeta:
        problem = f"The values for attribute '{self.name}' do not match: {self.actual} != {self.expected}."
        return ErrorMeta(AssertionError, problem, id=path, status=self.status)


def differing_attribute(actual: Array, expected: Array, checks: Checks) -> Attribute | None:
    """The first checked attribute that differs."""
    if not checks.stride and _are_plainly_alike(actual, expected):
        return None
    return next(
        (each for each in _attributes(actual, expected, checks) if each.actual != each.expected), None
    )


def _are_plainly_alike(actual: Array, expected: Array) -> bool:
    """Whether two tensors match in all but strides. This usual case needs no attribute to be worded."""
    if isinstance(actual, HostArray) or isinstance(expected, HostArray):
        return False
    return (
        not (actual.is_nested or expected.is_nested or actual.is_quantized or expected.is_quantized)
        and actual.dtype is expected.dtype
        and actual.layout is expected.layout
        and actual.shape == expected.shape
        and actual.device == expected.device
    )


def _attributes(actual: Any, expected: Any, checks: Checks) -> Iterator[Attribute]:
    """The checked attributes in torch's order. Each is computed only once those before it have matched."""
    nested = is_nested(actual) or is_nested(expected)
    if nested:
        yield Attribute("shape", Status.SHAPE, *comparable_shapes(actual, expected))
    elif actual.shape != expected.shape:
        yield Attribute(
            "shape", Status.SHAPE, *(f"torch.Size({list(side.shape)})" for side in (actual, expected))
        )
    one, other = _origin_of(actual), _origin_of(expected)
    yield Attribute("is_quantized", Status.DTYPE, bool(one.scheme), bool(other.scheme))
    yield Attribute("qscheme()", Status.DTYPE, one.scheme, other.scheme)
    if checks.layout:
        yield Attribute("layout", Status.LAYOUT, f"torch.{one.layout}", f"torch.{other.layout}")
    if checks.stride and layout_of(actual) == layout_of(expected) == "strided":
        strides = comparable_strides(actual, expected) if nested else (actual.stride(), expected.stride())
        yield Attribute("stride()", Status.STRIDE, *strides)
    if checks.device:
        yield Attribute("device", Status.DEVICE, one.device, other.device)
    if checks.dtype:
        yield Attribute("dtype", Status.DTYPE, one.dtype, other.dtype)


def _origin_of(array: Array) -> Origin:
    label = dtype_of(array).label
    if isinstance(array, HostArray):
        return array.origin._replace(dtype=array.origin.dtype or label)
    return Origin(
        device_of(array), layout_of(array), str(array.qscheme()) if array.is_quantized else "", label
    )
