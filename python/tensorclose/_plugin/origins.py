"""Tells whose code a function or a frame is, by the object and not by the name that it was imported under."""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

_RUNNERS = frozenset({"_pytest", "pytest", "pluggy"})
_ARRAY_LIBRARIES = {"chex", "jax", "jaxlib", "numpy", "tensorclose", "torch"}
_LIBRARIES = _RUNNERS | _ARRAY_LIBRARIES | sys.stdlib_module_names | {"absl", "hypothesis"}


def is_library(module: str) -> bool:
    """Whether a module is Python's, a test runner's or an array library's, so that we know what it does."""
    return module.partition(".")[0] in _LIBRARIES


def is_runner(module: str) -> bool:
    return module.partition(".")[0] in _RUNNERS


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def function_of(value: Any) -> Any:
    """The function of a bound method, or else the value."""
    return value.__func__ if type(value) is MethodType else value


def home_of(value: Any) -> str:
    """The module that defines a function or a class, or else the class of the value."""
    kind = type(value)
    if kind is MethodType:
        return home_of(value.__func__)
    if kind is FunctionType:
        # Not `__module__`, which `functools.wraps` copies.
        return str(value.__globals__.get("__name__"))
    if kind is BuiltinFunctionType:
        return value.__module__ or home_of(value.__self__)
    if kind is MethodDescriptorType:
        return home_of(value.__objclass__)
    home = str((value if issubclass(kind, type) else kind).__module__)
    # Cython gives its functions a class of its own, and NumPy's `random` is written in it.
    return str(value.__module__) if home.startswith("_cython_") else home


def is_function(value: object, module: str, name: str) -> bool:
    """Whether a value is that function of a library, and not one that a suite has put in its place."""
    loaded = sys.modules.get(module)
    return loaded is not None and vars(loaded).get(name) is value and is_library(home_of(value))
