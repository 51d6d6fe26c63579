"""Finds the leaves of a value in memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorclose._base.containers import (
    DATACLASS,
    MAPPING,
    MAX_DEPTH,
    MODULE,
    OBJECT,
    container_of,
    foreign_kind,
)
from tensorclose._base.contents import ArraySearch, is_array_or_foreign, keyed_items
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named, NamedValues
from tensorclose._base.paths import KeyPath, subscripts
from tensorclose._base.unpacking import Unpacker


class Flattener:
    """Opens mappings and dataclasses, and whatever else holds an array. A list of numbers is one leaf.

    So is a table, a labelled or sparse array and a quantity, whose parts mean nothing apart.
    """

    def __init__(self, opens_objects: bool, unpacker: Unpacker | None = None) -> None:
        """Without an `unpacker`, views and iterators are leaves, and a module is an object like any other."""
        self._opens_objects, self._unpacker = opens_objects, unpacker
        self._arrays = ArraySearch(lambda value: is_array_or_foreign(value) or DATACLASS.recognises(value))
        # Those of the files that were met.
        self.remarks: list[str] = []

    def items_of(self, value: object) -> list[tuple[Any, Any]]:
        """The keys and items of a value that is opened; none for a leaf."""
        if is_array(value) or foreign_kind(value) not in (None, MODULE):
            return []
        if not (container_of(value) in (MAPPING, DATACLASS) or self._arrays.finds_in(value)):
            return []
        return keyed_items(value, self._arrays, self._opens_objects)

    def leaves(self, root: object) -> Iterator[Named]:
        root = self._unpacked(root, in_attributes=False)
        if container_of(root) is MAPPING and not (isinstance(root, NamedValues) or self.items_of(root)):
            return
        pending: list[tuple[KeyPath, object, bool]] = [((), root, False)]
        while pending:
            path, value, in_attributes = pending.pop()
            value = self._unpacked(value, in_attributes)
            if len(path) > MAX_DEPTH:
                problem = f"A container holds itself, or they are nested deeper than {MAX_DEPTH}"
                raise ValueError(f"{problem}, at item {subscripts(path[:2])}...")
            if isinstance(value, NamedValues):
                self.remarks += value._remarks
                for leaf in value._leaves.values():
                    yield (
                        leaf._replace(path=(*path, *leaf.path), tie=leaf.tie and (path, leaf.tie))
                        if path
                        else leaf
                    )
            elif items := self.items_of(value):
                in_attributes |= container_of(value) in (OBJECT, MODULE)
                pending += [((*path, key), item, in_attributes) for key, item in reversed(items)]
            else:
                yield Named(path, value)

    def _unpacked(self, value: object, in_attributes: bool) -> object:
        return self._unpacker.unpacked(value, may_use_up=not in_attributes) if self._unpacker else value
