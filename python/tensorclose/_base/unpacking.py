"""Modules, views and iterators as the plain dicts and lists that they stand for."""

from __future__ import annotations

from collections.abc import Iterator, KeysView
from typing import Any

from tensorclose._base.containers import ITERATOR, MODULE, VIEW, foreign_kind
from tensorclose._base.contents import contents_of_view
from tensorclose._base.iterators import Given, read_to_end
from tensorclose._base.libraries import loaded_types


class Unpacker:
    """Remembers what each iterator has given, so that one walk may look at it any number of times."""

    def __init__(self, opens_modules: bool) -> None:
        self._opens_modules = opens_modules
        # Each iterator is kept with its items, or another could take its id.
        self._given: dict[int, tuple[object, Given]] = {}

    def unpacked(self, value: Any, may_use_up: bool) -> Any:
        """The dict or list that a value stands for, or else the value itself."""
        kind = foreign_kind(value)
        if kind is MODULE and self._opens_modules:
            return state_of(value)
        if kind is VIEW and not isinstance(value, KeysView):
            return contents_of_view(value)
        if (
            kind is ITERATOR
            and (may_use_up or self.has_read(value))
            and (items := self.given_by(value).items)
        ):
            return by_name(items) or items
        return value

    def has_read(self, iterator: object) -> bool:
        return id(iterator) in self._given

    def given_by(self, iterator: Iterator[Any]) -> Given:
        if not self.has_read(iterator):
            self._given[id(iterator)] = iterator, read_to_end(iterator)
        return self._given[id(iterator)][1]


def state_of(module: Any) -> dict[str, object]:
    # Detaching would fail on a parameter that is not initialized, for which the storage check has words.
    return {name: _opened(each) for name, each in module.state_dict(keep_vars=True).items()}


def _opened(state: Any) -> object:
    """An entry of a state dict. A quantized layer packs its weights in objects that show only their state."""
    if type(state) in loaded_types("torch", "ScriptObject"):
        return _opened(state.__getstate__())
    return type(state)(map(_opened, state)) if type(state) in (list, tuple) else state


def by_name(items: list[Any]) -> dict[str, object] | None:
    """The items as a dict, if they are pairs with distinct names, as those of `named_parameters()` are."""
    if not all(type(item) is tuple and len(item) == 2 and type(item[0]) is str for item in items):
        return None
    named = dict(items)
    return named if len(named) == len(items) else None
