"""The values that can be read without running the user's code.

Types are matched exactly. A subclass may have rules of its own, and `isinstance` may call a property.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from tensorclose._base.libraries import is_ordinary_tensor, loaded_types

NUMBERS = (bool, int, float, complex)
_CONSTANTS = (*NUMBERS, str, bytes, type(None))
# Past this, a container holds itself or is no result of a test.
_DEEPEST = 32


def is_number(value: object) -> bool:
    return type(value) in NUMBERS or issubclass(type(value), loaded_types("numpy", "number", "bool_"))


def is_jax_array(value: Any) -> bool:
    """Whether this is a JAX array with values: neither a tracer, nor one that was donated."""
    return type(value) in loaded_types("jax._src.array", "ArrayImpl") and not value.is_deleted()


def is_plain_array(value: Any) -> bool:
    if type(value) in loaded_types("numpy", "ndarray"):
        return not value.dtype.hasobject
    return is_ordinary_tensor(value) or is_jax_array(value)


def is_immutable(value: object) -> bool:
    return type(value) in _CONSTANTS or is_number(value) or is_jax_array(value)


def is_plain_tree(value: Any, depth: int = 0) -> bool:
    """Whether this is an array or a constant, or holds only those in Python's own containers."""
    items: Iterable[object]
    if type(value) in (dict, OrderedDict):
        items = [*value, *value.values()]
    elif type(value) in (list, tuple, range) or is_plain_record(value):
        items = value
    else:
        return is_immutable(value) or is_plain_array(value)
    return depth < _DEEPEST and all(is_plain_tree(item, depth + 1) for item in items)


def is_plain_record(value: object) -> bool:
    """Whether this is a named tuple, a `torch.Size`, or the result of a function such as `torch.sort`."""
    kind = type(value)
    return issubclass(kind, tuple) and (
        "_fields" in vars(kind) or kind.__module__ in ("torch", "torch.return_types")
    )


def as_tolerance(value: Any) -> float | None:
    """The number, or None for what the judge does not take, such as a tolerance for each element."""
    if not (is_number(value) or (is_plain_array(value) and not value.shape)):
        return None
    number = value if type(value) in NUMBERS else value.item()
    return number if type(number) is not complex and number >= 0 else None
