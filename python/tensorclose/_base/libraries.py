"""Recognises other libraries' values through `sys.modules`, without importing anything."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

from tensorclose._base.lazy import LazyTensor

if TYPE_CHECKING:
    import torch
    from torch.distributed.tensor import DTensor


# The ways in which a class says that it is an array or a table, other than by DLPack.
NUMPY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_ARRAY_PROTOCOLS = (
    *NUMPY_PROTOCOLS,
    *("__array_function__", "__array_namespace__", "__cuda_array_interface__"),
    *("__dataframe__", "__arrow_c_array__", "__arrow_c_stream__"),
)


def loaded_types(module: str, *names: str) -> tuple[type, ...]:
    """The named classes, for `isinstance`. A module that nobody has imported has no instances."""
    loaded = sys.modules.get(module)
    if loaded is None:
        return ()
    return tuple([getattr(loaded, name) for name in names if hasattr(loaded, name)])


def is_among(cls: type, classes: Mapping[str, tuple[str, ...]]) -> bool:
    """Whether a class derives from one of those that are named, by module."""
    bases = (base for module, names in classes.items() for base in loaded_types(module, *names))
    # A test may have put a mock in a library's place.
    return any(isinstance(base, type) and issubclass(cls, base) for base in bases)


def is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_ordinary_tensor(value: object) -> bool:
    """Whether a value is a tensor of no subclass but `Parameter`, so that its operators are torch's own."""
    return type(value) in (*loaded_types("torch", "Tensor"), *loaded_types("torch.nn", "Parameter"))


def is_dtensor(value: object) -> TypeGuard[DTensor]:
    return isinstance(value, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def is_ndarray(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_array(value: object) -> bool:
    """A torch tensor, a NumPy array, any other DLPack producer, or a tensor in a file."""
    if hasattr(type(value), "__dlpack__"):
        # The newest NumPy's scalars are producers too, and are still compared as numbers.
        return not isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    return isinstance(value, LazyTensor)


def has_array_protocol(cls: type) -> bool:
    return any(hasattr(cls, name) for name in _ARRAY_PROTOCOLS)


def is_from_ml_dtypes(scalar_type: type) -> bool:
    return scalar_type.__module__.partition(".")[0] == "ml_dtypes"


def torch_is_loaded() -> bool:
    return bool(loaded_types("torch", "Tensor"))
