"""What a class shows of its instances: their attributes, and how they are compared."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType, MethodDescriptorType, SimpleNamespace, WrapperDescriptorType
from typing import Any, TypeVar

# `Py_TPFLAGS_HEAPTYPE`, which every class written in Python has.
_HEAP_TYPE = 1 << 9
_REMEMBERED_CLASSES = 256

T = TypeVar("T")


def remembered(question: Callable[[Any], T]) -> Callable[[type], T]:
    """A question about a class, whose answers are cached."""
    return lru_cache(_REMEMBERED_CLASSES)(question)


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


UNSET = _Unset()


def attributes_of(instance: object) -> dict[str, object]:
    """What an instance keeps in its `__dict__` and its slots."""
    slots = {name: getattr(instance, name, UNSET) for name in _slots_of(type(instance))}
    return {**getattr(instance, "__dict__", {}), **slots}


def compares_by_identity(cls: type) -> bool:
    return not any("__eq__" in vars(base) for base in cls.__mro__[:-1])


def has_own_eq(dataclass: type) -> bool:
    """Whether someone wrote the class's `__eq__`, or it inherits that of a class such as `str`."""
    eq: object = dataclass.__eq__
    compares_attributes = has_generated_eq(dataclass) or eq is SimpleNamespace.__eq__
    return not (compares_attributes or compares_by_identity(dataclass))


def has_generated_eq(dataclass: type) -> bool:
    """Whether `dataclasses` has compiled the class's `__eq__`, which it does inside `__create_fn__`."""
    code = getattr(dataclass.__eq__, "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__.")


def is_plain_object(value: object) -> bool:
    return _is_plain_class(type(value))


@remembered
def _is_plain_class(cls: type) -> bool:
    """Whether attributes show all state. An extension type may keep some where no attribute does."""
    return (
        cls is not object and not issubclass(cls, Enum) and all(map(_is_written_in_python, cls.__mro__[:-1]))
    )


def _is_written_in_python(cls: type) -> bool:
    from_c = any(
        isinstance(member, WrapperDescriptorType | MethodDescriptorType) for member in vars(cls).values()
    )
    return cls is SimpleNamespace or (bool(cls.__flags__ & _HEAP_TYPE) and not from_c)


@remembered
def _slots_of(cls: type) -> tuple[str, ...]:
    members = (vars(base).items() for base in cls.__mro__ if "__slots__" in vars(base))
    return tuple(name for each in members for name, member in each if type(member) is MemberDescriptorType)
