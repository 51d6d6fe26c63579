"""Nested containers from a file, as one list of values under dotted names."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from tensorclose._base.containers import SEQUENCE
from tensorclose._base.contents import ArraySearch, keyed_items
from tensorclose._checkpoints.checkpoint import UNNAMED
from tensorclose._checkpoints.trouble import Refusal

# A few containers that share their items can stand for any number of names.
_MAX_REPEATED_ENTRIES = 1_000_000
_MAX_DEPTH = 100


def flattened(content: object) -> list[tuple[str, object]]:
    """Each value with its name. A sequence that holds no array stays one value."""
    arrays = ArraySearch()
    _check_limits(content, arrays)
    return list(_entries(content, (), arrays))


def _entries(value: object, path: tuple[str, ...], arrays: ArraySearch) -> Iterator[tuple[str, object]]:
    items = _items_of(value, arrays)
    if items and (not SEQUENCE.recognises(value) or arrays.finds_in(value)):
        for key, item in items:
            yield from _entries(item, (*path, str(key)), arrays)
    else:
        yield ".".join(path) if path else UNNAMED, vars(value) if isinstance(value, Namespace) else value


def _items_of(value: object, arrays: ArraySearch) -> list[tuple[Any, Any]]:
    # The other objects that a file can hold are torch's own, such as a storage.
    return keyed_items(value, arrays, opens_objects=isinstance(value, Namespace))


def _check_limits(content: object, arrays: ArraySearch) -> None:
    seen: set[int] = set()
    repeated, pending = 0, [(content, 0)]
    while pending:
        value, depth = pending.pop()
        if depth > _MAX_DEPTH:
            raise Refusal(f"its containers are nested deeper than the limit of {_MAX_DEPTH}")
        if items := _items_of(value, arrays):
            repeated += len(items) if id(value) in seen else 0
            if repeated > _MAX_REPEATED_ENTRIES:
                raise Refusal(f"it repeats more entries than the limit of {_MAX_REPEATED_ENTRIES:,}")
            seen.add(id(value))
            pending += [(item, depth + 1) for _, item in items]
