"""Searches through all that one value holds."""

from __future__ import annotations

import gc
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Collection, ItemsView, Iterator
from operator import attrgetter
from types import FrameType, FunctionType, ModuleType
from typing import Any

from tensorclose._base.classes import attributes_of
from tensorclose._base.containers import (
    DATACLASS,
    ITERATOR,
    LABELLED,
    MAPPING,
    MAX_DEPTH,
    MODULE,
    QUANTITY,
    SEQUENCE,
    SPARSE,
    VIEW,
    container_of,
    foreign_kind,
    have_attributes,
    is_bytes,
    is_read_by_attribute,
)
from tensorclose._base.libraries import is_array, is_ndarray, is_tensor, loaded_types
from tensorclose._base.paths import KeyPath

# From these, the whole program can be reached.
_CODE = (type, ModuleType, FunctionType, FrameType)
_ATOMS = frozenset([str, int, float, bool, complex, type(None), range])
# A search that gets this deep may have no end. It says "found", so that the walk refuses the value.
_LONGEST_WAY = 100 * MAX_DEPTH
# The attribute in which each of these classes keeps its items.
_STORES = {UserDict: "data", UserList: "data", ChainMap: "maps"}


def everything_in(
    value: object, *, in_objects: bool = False, skips: Collection[int] = ()
) -> Iterator[object]:
    """The value and all that it holds, each once. With `in_objects`, attributes are searched too.

    `skips` has the ids of values to leave out, and may grow on the way.
    """
    seen = {id(value): value}
    pending = [(value, 0)]
    while pending:
        value, depth = pending.pop()
        if id(value) in skips:
            continue
        yield value
        for item in held_by(value, in_objects) if depth < MAX_DEPTH else ():
            if id(item) not in seen:
                seen[id(item)] = item
                pending.append((item, depth + 1))


def held_by(value: object, in_objects: bool = True) -> list[object]:
    container = None if type(value) in _ATOMS else container_of(value)
    if container is None or (not in_objects and is_read_by_attribute(container)):
        return []
    items = [] if is_bytes(value) else [item for _, item in container.items(value)]
    return (
        [*items, *attributes_of(value).values()] if in_objects and container in (SEQUENCE, MAPPING) else items
    )


class ArraySearch:
    """Tells whether a value holds an array. It remembers, so that asking at every level stays linear."""

    def __init__(self, counts: Callable[[object], object] = is_array) -> None:
        """`counts` says which values are sought."""
        self._counts = counts
        # Each value is kept with its answer, or another could take its id.
        self._answers: dict[int, tuple[object, bool]] = {}

    def finds_in(self, value: object) -> bool:
        seen: dict[int, object] = {}
        # The way from `value` to the item at hand, and what is left to search at each step of it.
        way: list[object] = []
        unsearched = [iter([value])]
        while unsearched:
            for item in unsearched[-1]:
                _, holds = self._answers.get(id(item), (item, None))
                if holds or self._counts(item) or len(way) == _LONGEST_WAY:
                    self._answers |= {id(holder): (holder, True) for holder in way}
                    return True
                if holds is None and id(item) not in seen and (held := held_by(item)):
                    seen[id(item)] = item
                    way.append(item)
                    unsearched.append(iter(held))
                    break
            else:
                unsearched.pop()
                del way[-1:]
        self._answers |= {identity: (item, False) for identity, item in seen.items()}
        return False


def keyed_items(value: object, arrays: ArraySearch, opens_objects: bool) -> list[tuple[Any, Any]]:
    """The keys and items of a container, with those of its attributes that hold arrays."""
    container = None if is_array(value) or is_bytes(value) else container_of(value)
    if container is None or (not opens_objects and is_read_by_attribute(container)):
        return []
    attached = attached_to(value).items() if container in (SEQUENCE, MAPPING) else ()
    return [*container.items(value), *((name, each) for name, each in attached if arrays.finds_in(each))]


def item_at(value: Any, path: KeyPath) -> Any:
    """What stands at a path that the walk has found in a value of this structure; or a `LookupError`.

    A path that leads into a table or an iterator gives all of that, since a part would lose its labels.
    """
    for key in path:
        container = container_of(value)
        if container is None:
            raise LookupError(key)
        if container in (LABELLED, ITERATOR):
            return value
        if container is VIEW:
            container, value = container_of(plain := contents_of_view(value)), plain
        if container is MODULE and key not in vars(value):
            value = _state_at(value, key)
            continue
        is_item = isinstance(key, int) if container is SEQUENCE else container is MAPPING and key in value
        fields = dict(DATACLASS.items(value)) if container is DATACLASS else {}
        value = value[key] if is_item else (attributes_of(value) | fields)[key]
    return value


def _state_at(module: object, name: object) -> object:
    try:
        return attrgetter(str(name))(module)
    except AttributeError:
        raise LookupError(name) from None


def contents_of_view(view: Any) -> dict[Any, Any] | list[Any]:
    """The mapping that `items()` shows, or a list of what `keys()` or `values()` does."""
    return dict(view) if isinstance(view, ItemsView) else list(view)


def holds_arrays(value: object) -> bool:
    return ArraySearch().finds_in(value)


def is_array_or_foreign(value: object) -> bool:
    """Whether `==` must not decide on a value that holds this one."""
    return is_array(value) or foreign_kind(value) is not None


def is_numeric_data(value: object) -> bool:
    """Whether a value is an array of numbers, bare or with labels or units, dense or sparse."""
    return is_numeric_array(value) or foreign_kind(value) in (LABELLED, QUANTITY, SPARSE)


def holds_numbers(value: object) -> bool:
    """Whether `==` could ignore a tolerance somewhere in the value. In a dataclass it always could."""
    return any(
        _is_numeric(item) or foreign_kind(item) or DATACLASS.recognises(item) or _has_attached_numbers(item)
        for item in everything_in(value)
    )


def _has_attached_numbers(value: object) -> bool:
    has_attributes = have_attributes(value, value)
    return has_attributes and ArraySearch(is_numeric_data).finds_in(attached_to(value))


def is_numeric_array(value: Any) -> bool:
    """False for an array of strings, dates, objects or records, which no pair compares."""
    return is_array(value) and _is_numeric(value) and not (is_ndarray(value) and value.dtype.names)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, loaded_types("numpy", "generic", "ndarray")):
        return value.dtype.kind not in "OSUTM"  # type: ignore[attr-defined]
    return isinstance(value, int | float | complex) or is_array(value)


def attached_to(container: Any) -> dict[str, object]:
    """The attributes of a sequence or mapping, without those that only mirror or store its items."""
    attributes = attributes_of(container)
    if isinstance(container, dict):
        by_key = dict(dict.items(container)) if attributes else {}
        return {
            name: each for name, each in attributes.items() if not (name in by_key and by_key[name] is each)
        }
    if isinstance(container, list | tuple | deque | bytes | bytearray):
        return attributes
    if stores := [store for cls, store in _STORES.items() if isinstance(container, cls)]:
        return {name: each for name, each in attributes.items() if name not in stores}
    # Any other class keeps its items in attributes. Which those are shows only if it gives the same
    # objects each time, and does not compute them.
    public = {name: each for name, each in attributes.items() if not name.startswith("_")}
    items = held_by(container, in_objects=False) if public else []
    if not public or not all(map(_is_stored, items, held_by(container, in_objects=False))):
        return {}
    return {name: each for name, each in public.items() if not _only_stores(each, items)}


def _is_stored(item: object, again: object) -> bool:
    return item is again or type(item) in _ATOMS


def _only_stores(attribute: object, items: list[object]) -> bool:
    """Whether an attribute holds no array but those among a container's items."""
    if is_array(attribute):
        return False
    identities = set(map(id, items))
    others = [held for held in held_by(attribute) if id(held) not in identities]
    arrays = {id(each) for each in everything_in(others, in_objects=True) if is_array(each)}
    return not arrays or arrays <= set(map(id, everything_in(items, in_objects=True)))


def tensors_reachable_from(value: object) -> Iterator[object]:
    """Every tensor that `repr` or `==` might read. Those follow any reference, and so does this."""
    return reachable_from(value, is_tensor)


def reachable_from(value: object, is_sought: Callable[[object], bool]) -> Iterator[object]:
    """The sought values to which references of any kind lead, short of classes and functions."""
    seen, pending = {id(value)}, [value]
    while pending:
        value = pending.pop()
        if is_sought(value):
            yield value
        elif not isinstance(value, _CODE):
            unseen = {id(item): item for item in gc.get_referents(value) if id(item) not in seen}
            seen.update(unseen)
            pending += unseen.values()
