"""Looks up an attribute without running the user's code."""

from __future__ import annotations

import contextlib
import inspect
from collections import OrderedDict
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

from tensorclose._base.libraries import is_ordinary_tensor, loaded_types

# Stands for a value that cannot be known.
LOST: Any = object()


def attribute_of(owner: Any, name: str) -> Any:
    """A stored attribute or a method. What a property or `__getattr__` would compute is LOST."""
    if owner is LOST:
        return LOST
    if type(inspect.getattr_static(type(owner), "__getattribute__")) is not WrapperDescriptorType:
        return LOST
    found: Any = inspect.getattr_static(owner, name, LOST)
    if found is LOST:
        return _kept_by_torch(owner, name)
    if name == "grad" and is_ordinary_tensor(owner):
        return owner.grad
    is_class = issubclass(type(owner), type)
    if not is_class and found is not inspect.getattr_static(type(owner), name, LOST):
        # The instance's own, which is never bound.
        return found
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return MethodType(found.__func__, owner if is_class else type(owner))
    if type(found) in (FunctionType, MethodDescriptorType):
        return found if is_class else MethodType(found, owner)
    if type(found) is MemberDescriptorType and not is_class:
        with contextlib.suppress(AttributeError):
            return found.__get__(owner)
    return found if inspect.getattr_static(type(found), "__get__", None) is None else LOST


def _kept_by_torch(owner: Any, name: str) -> Any:
    """What torch's own `__getattr__` would find: a member of a module, or a function of `torch.backends`."""
    lookup = inspect.getattr_static(type(owner), "__getattr__", None)
    if any(lookup is vars(kind)["__getattr__"] for kind in loaded_types("torch.nn", "Module")):
        tables = (vars(owner).get(table, {}) for table in ("_parameters", "_buffers", "_modules"))
        return next(
            (table[name] for table in tables if type(table) in (dict, OrderedDict) and name in table), LOST
        )
    if any(lookup is vars(kind)["__getattr__"] for kind in loaded_types("torch.backends", "PropModule")):
        return attribute_of(vars(owner).get("m", LOST), name)
    return LOST
