"""Everything about two arrays that must match before their values are looked at."""

from __future__ import annotations

from collections.abc import Container, Iterator

from tensorclose._arrays import Array, dtype_of, layout_of
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.nested import comparable_shapes, comparable_strides, is_nested

# Dtypes of NumPy and ml_dtypes for which a "torch." in front would name nothing.
_NOT_IN_TORCH = (
    "float96",
    "float128",
    "complex192",
    "complex256",
    "float6_",
    "float8_e3m4",
    "float8_e4m3b11",
)


def first_difference(actual: Array, expected: Array, skip: Container[str] = ()) -> tuple[str, str] | None:
    """The name of the first attribute that differs, and the message about it."""
    if "stride()" in skip and _are_plainly_alike(actual, expected):
        return None
    for name, one, other in _attributes(actual, expected, skip):
        if name not in skip and one != other:
            return name, describe_attribute(name, one, other)
    return None


def _are_plainly_alike(actual: Array, expected: Array) -> bool:
    """The usual case, without the work of wording each attribute."""
    if isinstance(actual, HostArray) or isinstance(expected, HostArray):
        return False
    return (
        not (actual.is_nested or expected.is_nested or actual.is_quantized or expected.is_quantized)
        and actual.dtype is expected.dtype
        and actual.layout is expected.layout
        and actual.shape == expected.shape
        and actual.device == expected.device
    )


def describe_attribute(name: str, actual: object, expected: object) -> str:
    return f"The values for attribute '{name}' do not match: {actual} != {expected}."


def _attributes(actual: Array, expected: Array, skip: Container[str]) -> Iterator[tuple[str, object, object]]:
    """In torch's order. Each is computed only once those before it have matched."""
    nested = is_nested(actual) or is_nested(expected)
    if nested:
        yield "shape", *comparable_shapes(actual, expected)
    elif actual.shape != expected.shape:
        yield "shape", f"torch.Size({list(actual.shape)})", f"torch.Size({list(expected.shape)})"

    schemes = _qscheme(actual), _qscheme(expected)
    yield "is_quantized", schemes[0] is not None, schemes[1] is not None
    yield "qscheme()", *schemes

    layouts = layout_of(actual), layout_of(expected)
    yield "layout", f"torch.{layouts[0]}", f"torch.{layouts[1]}"
    if layouts == ("strided", "strided") and "stride()" not in skip:
        yield (
            "stride()",
            *(comparable_strides(actual, expected) if nested else (actual.stride(), expected.stride())),
        )

    yield "device", _device(actual), _device(expected)
    yield "dtype", _dtype(actual), _dtype(expected)


def _qscheme(array: Array) -> object:
    return None if isinstance(array, HostArray) or not array.is_quantized else array.qscheme()


def _device(array: Array) -> str:
    return "cpu" if isinstance(array, HostArray) else str(array.device)


def _dtype(array: Array) -> str:
    name = dtype_of(array)
    foreign = name.startswith(_NOT_IN_TORCH) or name in ("float8_e4m3", "float4_e2m1fn")
    return name if foreign else f"torch.{name}"
