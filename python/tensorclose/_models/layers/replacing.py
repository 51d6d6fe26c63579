"""Puts other tensors in the place of those in a submodule's inputs or output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch

from tensorclose._arrays.kinds import is_dense
from tensorclose._arrays.storage import is_transformed, is_wrapper
from tensorclose._base.contents import item_at
from tensorclose._base.paths import KeyPath
from tensorclose._models.inputs import Inputs

__tracebackhide__ = True


def is_replaceable(value: object) -> bool:
    """Whether a value is a tensor that a copy with other values can stand in for."""
    if not isinstance(value, torch.Tensor) or is_transformed(value):
        return False
    return is_dense(value) and not (value.is_quantized or value.is_meta or is_wrapper(value))


def copy_in_same_layout(tensor: torch.Tensor) -> torch.Tensor:
    """A copy that gradients flow through. It keeps gaps in the strides, since a bug may lie in those."""
    if tensor.is_contiguous() or 0 in tensor.stride():
        copy = tensor.clone()
    else:
        copy = tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
    vars(copy).update(vars(tensor))
    return copy


def with_tensors_replaced(inputs: Inputs, new: Callable[[KeyPath, torch.Tensor], torch.Tensor]) -> Inputs:
    """The arguments with new tensors, also inside tuples. A list or an object may be a cache, and stays."""

    def replaced(path: KeyPath, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return new(path, value)
        if not isinstance(value, tuple):
            return value
        return _tuple_like(value, [replaced((*path, index), item) for index, item in enumerate(value)])

    args, kwargs = inputs
    return replaced((), args), {name: replaced((name,), value) for name, value in kwargs.items()}


def with_item_at(value: Any, path: KeyPath, item: object, undo: ExitStack) -> Any:
    """The value with another item at a path.

    A tuple is built anew. Any other container is changed, since others may hold it as a cache, and `undo`
    changes it back.
    """
    if not path:
        return item
    key, old = path[0], item_at(value, path[:1])
    new = with_item_at(old, path[1:], item, undo)
    if new is old:
        return value
    if isinstance(value, tuple) and isinstance(key, int):
        return _tuple_like(value, [*value[:key], new, *value[key + 1 :]])
    _set(value, key, new)
    undo.callback(_set_back, value, key, new, old)
    return value


def _tuple_like(old: Any, items: list[Any]) -> Any:
    """A tuple of the same class, or the old one if nothing is new or its class cannot be built so."""
    if all(new is item for new, item in zip(items, old, strict=True)) or getattr(old, "__dict__", None):
        return old
    with suppress(TypeError):
        new = old._make(items) if hasattr(old, "_make") else type(old)(items)
        return new if len(new) == len(items) and new[-1] is items[-1] else old
    return old


def _set(container: Any, key: Any, item: object) -> None:
    """Set an item or an attribute. A container that is read-only stays as it is."""
    is_index = isinstance(container, Sequence) and isinstance(key, int)
    if not (is_index or (isinstance(container, Mapping) and key in container)):
        object.__setattr__(container, key, item)
    elif isinstance(container, MutableSequence | MutableMapping):
        with suppress(TypeError, NotImplementedError):
            container[key] = item


def _set_back(container: Any, key: Any, replacement: object, original: object) -> None:
    with suppress(LookupError):
        if item_at(container, (key,)) is replacement:
            _set(container, key, original)
