"""Nested containers from a file, as one list of values under dotted names."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorclose._base.contents import ArraySearch
from tensorclose._base.paths import UNNAMED
from tensorclose._base.text import shown
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal

# A few containers that share their items can stand for any number of entries.
MAX_REPEATED_ENTRIES = 1_000_000
# A long text or number counts as one entry for so many of its bytes.
_BYTES_PER_REPEATED_ENTRY = 1024
MAX_FILE_DEPTH = 100
# One long key can be a part of any number of names, and many times a part of one.
MAX_CHARACTERS_IN_NAMES = 100_000_000

# The key of a tensor in the dict that holds it and its attributes. It adds nothing to the name.
ITSELF = object()


class Aside(str):
    """The key of something that only describes what it stands beside."""


class Entry(NamedTuple):
    name: str
    value: object
    is_aside: bool


def too_deep() -> Refusal:
    return Refusal(f"its containers are nested deeper than the limit of {MAX_FILE_DEPTH}")


def too_repeated() -> Refusal:
    return Refusal(f"it repeats more entries than the limit of {MAX_REPEATED_ENTRIES:,}")


def names_too_long() -> Refusal:
    return Refusal(f"its names are longer in all than the limit of {MAX_CHARACTERS_IN_NAMES:,} characters")


def flattened(content: object) -> Iterator[Entry]:
    """Each value in dicts, lists and tuples, with its name. A sequence without arrays is one value."""
    _Limits().measure(content, 0)
    return iter(()) if type(content) is dict and not content else _entries(content, (), False, ArraySearch())


def _entries(value: Any, path: tuple[str, ...], is_aside: bool, arrays: ArraySearch) -> Iterator[Entry]:
    if (type(value) is dict and value) or (type(value) in (list, tuple) and arrays.finds_in(value)):
        for key, item in _items_of(value):
            inner = path if key is ITSELF else (*path, shown(key, str))
            yield from _entries(item, inner, is_aside or type(key) is Aside, arrays)
    elif sum(map(len, path)) > MAX_CHARACTERS_IN_NAMES:
        raise names_too_long()
    else:
        yield Entry(".".join(path) if path else UNNAMED, value, is_aside)


def _items_of(value: Any) -> Any:
    return value.items() if type(value) is dict else enumerate(value)


class _Extent(NamedTuple):
    """What a value stands for, once all that it shares is written out."""

    entries: int
    depth: int


class _Limits:
    """Holds content to the limits, in a time that depends on what is stored and not on what it stands for."""

    def __init__(self) -> None:
        self._extents: dict[int, _Extent] = {}
        self._repeated = 0

    def measure(self, value: object, depth: int) -> _Extent:
        is_container = type(value) in (dict, list, tuple, set) and bool(value)
        if not is_container and not (entries := _entries_in_atom(value)):
            return _Extent(0, 0)
        if extent := self._extents.get(id(value)):
            self._repeated += extent.entries
        elif not is_container:
            extent = self._extents[id(value)] = _Extent(entries, 0)
        elif depth < MAX_FILE_DEPTH:
            extent = self._extents[id(value)] = self._measure_items(value, depth)
        if extent is None or depth + extent.depth > MAX_FILE_DEPTH:
            raise too_deep()
        if self._repeated > MAX_REPEATED_ENTRIES:
            raise too_repeated()
        return extent

    def _measure_items(self, container: object, depth: int) -> _Extent:
        entries = deepest = 0
        for key, item in _items_of(container):
            inner = self.measure(item, depth + 1)
            entries += 1 + inner.entries + (self.measure(key, 0).entries if type(container) is dict else 0)
            deepest = max(deepest, inner.depth)
        return _Extent(entries, deepest + 1)


def _entries_in_atom(value: object) -> int:
    content = value.text if type(value) is Symbol else value
    if type(content) not in (str, bytes, bytearray, int):
        return 0
    return sys.getsizeof(content) // _BYTES_PER_REPEATED_ENTRY
