"""What a value holds: the questions that are asked of one side alone."""

import gc
from collections import UserString
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from types import (
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

from tensorclose._libraries import is_array, is_tensor, loaded_types

MAX_DEPTH = 1000
_HEAP_TYPE = 1 << 9
# From these, the whole program can be reached.
_CODE = (type, ModuleType, FunctionType, FrameType)
# Sequences whose items are sequences of the same kind, without end.
TEXT = (str, UserString)


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


_UNSET = _Unset()


def is_dataclass_instance(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__") and not is_array(value)


def compared_fields(instance: Any) -> dict[str, object]:
    import dataclasses

    fields = dataclasses.fields(instance)
    compared = {field.name: getattr(instance, field.name, _UNSET) for field in fields if field.compare}
    if not compares_by_identity(instance):
        return compared
    # No `__eq__` says that the fields are all that matters, and a subclass may hold much else.
    declared = {field.name for field in fields}
    return compared | {
        name: value for name, value in (attributes_of(instance) or {}).items() if name not in declared
    }


def compares_by_identity(value: object) -> bool:
    return not any("__eq__" in vars(cls) for cls in type(value).__mro__[:-1])


def has_own_eq(instance: object) -> bool:
    """The generated `__eq__` ignores tolerances. `dataclasses` compiles it inside this function."""
    code = getattr(type(instance).__eq__, "__code__", None)
    return code is not None and not code.co_qualname.startswith("__create_fn__.")


def own_eq_decides(actual: object, expected: object) -> bool:
    try:
        verdict = type(actual).__eq__(actual, expected)
    except Exception:
        return False
    return isinstance(verdict, (bool, *loaded_types("numpy", "bool_")))


def attributes_of(value: object) -> dict[str, object] | None:
    """All the state of a plain object: one whose classes are written in Python."""
    *classes, _ = type(value).__mro__
    if not classes or not all(_is_written_in_python(cls) for cls in classes) or isinstance(value, Enum):
        return None
    slots = {
        name: slot
        for cls in classes
        for name, slot in vars(cls).items()
        if type(slot) is MemberDescriptorType and name != "__dict__"
    }
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name, _UNSET) for name in slots}}


def _is_written_in_python(cls: type) -> bool:
    # An extension type may keep state where no attribute shows it.
    from_c = any(
        isinstance(member, WrapperDescriptorType | MethodDescriptorType) for member in vars(cls).values()
    )
    return cls is SimpleNamespace or (bool(cls.__flags__ & _HEAP_TYPE) and not from_c)


def everything_in(value: object, *, in_objects: bool = False) -> Iterator[object]:
    """The value and all that it holds, each once; with `in_objects`, in plain objects' attributes too."""
    seen = {id(value): value}
    pending = [(value, 0)]
    while pending:
        value, depth = pending.pop()
        yield value
        for item in _items(value, in_objects) if depth < MAX_DEPTH else ():
            if id(item) not in seen:
                seen[id(item)] = item
                pending.append((item, depth + 1))


def _items(value: object, in_objects: bool) -> Sequence[object]:
    if isinstance(value, Mapping):
        return list(value.values())
    if is_dataclass_instance(value):
        return list(compared_fields(value).values())
    if isinstance(value, Sequence):
        return () if isinstance(value, (*TEXT, bytes, bytearray, range)) else value
    return list((attributes_of(value) or {}).values()) if in_objects else ()


def holds_arrays(value: object) -> bool:
    return any(map(is_array, everything_in(value, in_objects=True)))


def holds_numbers(value: object) -> bool:
    """Whether `==` could ignore a tolerance somewhere inside. A dataclass always could."""
    return any(_is_numeric(item) or is_dataclass_instance(item) for item in everything_in(value))


def _is_numeric(value: Any) -> bool:
    if isinstance(value, loaded_types("numpy", "generic", "ndarray")):
        return value.dtype.kind not in "OSUTM"  # type: ignore[attr-defined]
    return isinstance(value, int | float | complex) or is_array(value)


def tensors_reachable_from(value: object) -> Iterator[object]:
    """Whatever `repr` or `==` might read, in containers and objects of any kind."""
    seen, pending = {id(value)}, [value]
    while pending:
        value = pending.pop()
        if is_tensor(value):
            yield value
        elif not isinstance(value, _CODE):
            unseen = {id(item): item for item in gc.get_referents(value) if id(item) not in seen}
            seen.update(unseen)
            pending += unseen.values()
