"""Finds the leaves of a value in memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorclose._base.containers import DATACLASS, MAPPING, MAX_DEPTH, container_of
from tensorclose._base.contents import ArraySearch, keyed_items
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named, NamedValues
from tensorclose._base.paths import KeyPath, subscripts


class Flattener:
    """Opens mappings and dataclasses, and whatever else holds an array. A list of numbers is one leaf."""

    def __init__(self, opens_objects: bool) -> None:
        self._opens_objects = opens_objects
        self._arrays = ArraySearch(lambda value: is_array(value) or DATACLASS.recognises(value))
        # Those of the files that were met.
        self.remarks: list[str] = []

    def items_of(self, value: object) -> list[tuple[Any, Any]]:
        """The keys and items of a value that is opened; none for a leaf."""
        if is_array(value) or not (
            container_of(value) in (MAPPING, DATACLASS) or self._arrays.finds_in(value)
        ):
            return []
        return keyed_items(value, self._arrays, self._opens_objects)

    def leaves(self, root: object) -> Iterator[Named]:
        if MAPPING.recognises(root) and not (isinstance(root, NamedValues) or self.items_of(root)):
            return
        pending: list[tuple[KeyPath, object]] = [((), root)]
        while pending:
            path, value = pending.pop()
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
                pending += [((*path, key), item) for key, item in reversed(items)]
            else:
                yield Named(path, value)
