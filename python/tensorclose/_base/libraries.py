"""Recognises other libraries' values through `sys.modules`, without importing anything."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, TypeGuard

from tensorclose._base.lazy import LazyTensor

if TYPE_CHECKING:
    import torch
    from torch.distributed.tensor import DTensor


def loaded_types(module: str, *names: str) -> tuple[type, ...]:
    """The named classes, for `isinstance`. A module that nobody has imported has no instances."""
    loaded = sys.modules.get(module)
    if loaded is None:
        return ()
    return tuple([getattr(loaded, name) for name in names if hasattr(loaded, name)])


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
    return hasattr(type(value), "__dlpack__") or isinstance(value, LazyTensor)


def is_from_ml_dtypes(scalar_type: type) -> bool:
    return scalar_type.__module__.partition(".")[0] == "ml_dtypes"


def torch_is_loaded() -> bool:
    return bool(loaded_types("torch", "Tensor"))
