"""Modules, views and iterators as the plain dicts and lists that they stand for."""

from __future__ import annotations

from collections.abc import Iterator, KeysView
from typing import Any

from tensorclose._base.containers import ITERATOR, MODULE, VIEW, foreign_kind
from tensorclose._base.contents import contents_of_view, everything_in
from tensorclose._base.libraries import is_array, loaded_types

# An iterator that goes past either limit may have no end.
MOST_ITEMS = 100_000
MOST_BYTES = 1 << 30


class Unpacker:
    """Remembers what each iterator has given, so that one walk may look at it any number of times."""

    def __init__(self, opens_modules: bool) -> None:
        self.opens_modules = opens_modules
        # Each iterator is kept with its items, or another could take its id. None stands for too many.
        self._given: dict[int, tuple[object, list[Any] | None]] = {}

    def unpacked(self, value: Any, may_use_up: bool) -> Any:
        """The dict or list that a value stands for, or else the value itself."""
        kind = foreign_kind(value)
        if kind is MODULE and self.opens_modules:
            return state_of(value)
        if kind is VIEW and not isinstance(value, KeysView):
            return contents_of_view(value)
        if kind is ITERATOR and (may_use_up or self.has_read(value)) and (items := self.items_of(value)):
            return by_name(items) or items
        return value

    def has_read(self, iterator: object) -> bool:
        return id(iterator) in self._given

    def items_of(self, iterator: Iterator[Any]) -> list[Any] | None:
        """All that an iterator gives, or None if that is more than the limits."""
        if not self.has_read(iterator):
            self._given[id(iterator)] = iterator, _used_up(iterator)
        return self._given[id(iterator)][1]


def state_of(module: Any) -> dict[str, object]:
    # Detaching would fail on a parameter that is not initialized, for which the storage check has words.
    return dict(module.state_dict(keep_vars=True))


def by_name(items: list[Any]) -> dict[str, object] | None:
    """The items as a dict, if they are pairs with distinct names, as those of `named_parameters()` are."""
    if not all(type(item) is tuple and len(item) == 2 and type(item[0]) is str for item in items):
        return None
    named = dict(items)
    return named if len(named) == len(items) else None


def _used_up(iterator: Iterator[Any]) -> list[Any] | None:
    items, size = [], 0
    for item in iterator:
        items.append(item)
        size += sum(map(_bytes_kept_for, everything_in(item)))
        if len(items) > MOST_ITEMS or size > MOST_BYTES:
            return None
    return items


def _bytes_kept_for(value: object) -> int:
    """The memory that keeping a value may cost. A parameter is kept by its module anyway."""
    if not is_array(value) or isinstance(value, loaded_types("torch.nn", "Parameter")):
        return 0
    try:
        return int(getattr(value, "nbytes", 0))
    except RuntimeError:
        # A sparse tensor does not say.
        return 0
