"""From a pickle's records to plain values, without loops.

A record of a known maker becomes what that would have made. Any other becomes a dict with all that it has:

    {"(class)": mypackage.Average, "(arguments)": [...], "(items)": [...], "shadow": [...], ...}

An object that refers back to one that holds it gets a symbol there, such as `(the same as ema)`.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tensorclose._base.lazy import LazyTensor
from tensorclose._base.text import shown
from tensorclose._checkpoints.flattening import MAX_FILE_DEPTH, MAX_REPEATED_ENTRIES, too_deep
from tensorclose._checkpoints.formats.pickled.opcodes import DAMAGED, Persistent, Pickled, Record
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, named_twice

# Gives the value of a record, or `NotImplemented` to leave it a dict of its parts.
Maker = Callable[[Record, "Rebuilder"], Any]

# A tensor's own records take a few levels more than the containers around it.
_MAX_LEVELS = MAX_FILE_DEPTH + 10
# A loop that runs through these alone is refused. Only objects have reason to point back.
_PLAIN_MAKERS = ("builtins.dict", "collections.OrderedDict")
# A value is written out, as a key or in a set, only up to so many items and characters.
_MOST_WRITTEN = 1000
# Integers beyond this can be made to collide in a hash table.
_LARGEST_HASHED = 2**60
_LONGEST_KEY_IN_A_SYMBOL = 100
_TABLE_OF_HOOKS = re.compile(r"_(forward|backward|(load_)?state_dict)\w*_hooks\w*")
# A loop is rebuilt for each way into it, until that has taken so many entries in all.
_MOST_REBUILT_IN_LOOPS = 200_000
_LOOP_REMARK = "objects that refer to each other, and each was compared only under its first name"


class _Opened(NamedTuple):
    """A value that is being rebuilt: its path, and how many objects stood round it."""

    path: tuple[object, ...]
    objects_round_it: int


class _Looped(NamedTuple):
    """A value that is rebuilt, and has a part in a loop."""

    node: object
    path: tuple[object, ...]
    # The depth of the outermost value that it leads back to.
    reach: float
    entries: int


class Rebuilder:
    def __init__(
        self, pickled: Pickled, makers: Mapping[str, Maker], persistent: Callable[[Persistent], object]
    ) -> None:
        self._makers, self.persistent = makers, persistent
        # An entry takes two bytes or more, and is copied up to four times on its way to its place.
        self._copies, self._most_copies = 0, 2 * (pickled.end + MAX_REPEATED_ENTRIES)
        # What a reader must know about the values.
        self.remarks: dict[str, None] = {}
        self._path: list[object] = []
        self._opened: dict[int, _Opened] = {}
        self._open_objects = self._rebuilt_in_loops = 0
        # The depth of the outermost value to which the one at hand has led back.
        self._reach = math.inf
        self._looped: dict[int, _Looped] = {}
        # Each node is kept with its value, or another could take its id.
        self._done: dict[int, tuple[object, object]] = {}

    def value(self, node: Any, key: object = None) -> Any:
        """The plain value of a node. `key` is its place in what holds it, if it has one."""
        if type(node) is Persistent:
            return self.persistent(node)
        if type(node) not in (list, tuple, Record):
            return node
        if id(node) in self._done:
            return self._done[id(node)][1]
        if opened := self._opened.get(id(node)):
            if opened.objects_round_it == self._open_objects:
                raise too_deep()
            self._reach = min(self._reach, len(opened.path))
            return _same_as(opened.path)
        # Within its loop a value is given only once. Or objects that all know each other would never end.
        if looped := self._looped.get(id(node)):
            self._reach = min(self._reach, looped.reach)
            self.remarks[_LOOP_REMARK] = None
            return _same_as(looped.path)
        if len(self._opened) > _MAX_LEVELS:
            raise too_deep()
        is_object = type(node) is Record and name_of(node.maker) not in _PLAIN_MAKERS
        self._path.append(key)
        self._opened[id(node)] = opened = _Opened(tuple(self._path), self._open_objects)
        self._open_objects += is_object
        outer_reach, self._reach, looped_before = self._reach, math.inf, len(self._looped)

        value = self._of_record(node) if type(node) is Record else type(node)(self.values(node))

        self._open_objects -= is_object
        del self._opened[id(node)], self._path[-1]
        if self._reach == math.inf:
            self._done[id(node)] = node, value
        else:
            entries = len(value) if isinstance(value, dict | list | tuple) else 0
            self._looped[id(node)] = _Looped(node, opened.path, self._reach, 1 + entries)
            if self._reach >= len(opened.path):
                self._close_loop(looped_before)
        self._reach = min(outer_reach, self._reach)
        return value

    def _close_loop(self, start: int) -> None:
        """Forget a loop's values, so that another name for one has all of it. The first may be ignored."""
        self._reach = math.inf
        while len(self._looped) > start and self._rebuilt_in_loops < _MOST_REBUILT_IN_LOOPS:
            self._rebuilt_in_loops += self._looped.popitem()[1].entries

    def values(self, nodes: Iterable[Any]) -> list[Any]:
        return [self.value(node, number) for number, node in enumerate(nodes)]

    def entries(self, record: Record) -> dict[Any, Any]:
        """The keys and values that a record was given. A key that cannot be a name is an entry of its own."""
        if len(nodes := record.keys_and_values) % 2:
            raise Refusal(DAMAGED)
        entries: dict[Any, Any] = {}
        for number, (key_node, node) in enumerate(zip(nodes[::2], nodes[1::2], strict=True)):
            key = self.value(key_node)
            name = key if is_atom(key) else written_out(key)
            if is_atom(key) or (name is not None and name not in entries):
                add_entry(entries, name, self.value(node, name))
            else:
                add_entry(entries, f"(key {number})", key)
                add_entry(entries, name := f"(value {number})", self.value(node, name))
        return entries

    def attributes(self, record: Record) -> dict[Any, Any]:
        """A record's state by name, if it is the usual one of an instance. Any other is called `(state)`."""
        states = [self.value(state) for state in record.states]
        match states:
            case []:
                return {}
            case [dict() as attributes] if "(class)" not in attributes:
                return self.joined(attributes)
            case [(None | dict() as attributes, dict() as slots)] if "(class)" not in {
                *(attributes or ()),
                *slots,
            }:
                return self.joined(attributes or {}, slots)
        return {"(state)": states[0] if len(states) == 1 else states}

    def joined(self, *parts: Mapping[Any, Any]) -> dict[Any, Any]:
        self.count_copied(sum(map(len, parts)))
        whole: dict[Any, Any] = {}
        for key, value in itertools.chain.from_iterable(part.items() for part in parts):
            add_entry(whole, key, value)
        return whole

    def count_copied(self, entries: int) -> None:
        """Count what a maker copies from a value that any number of records may share."""
        self._copies += entries
        if self._copies > self._most_copies:
            raise Refusal(f"its objects copy more entries than the limit of {self._most_copies:,}")

    def _of_record(self, record: Record) -> object:
        match record:
            # How protocol 1 makes an instance.
            case Record(
                maker=Symbol("copyreg._reconstructor"), arguments=(cls, Symbol("builtins.object"), None)
            ):
                record.maker, record.arguments = cls, ()
        self.count_copied(len(record.arguments))
        maker = self._makers.get(name_of(record.maker))
        value = maker(record, self) if maker else NotImplemented
        return self.parts(record) if value is NotImplemented else value

    def parts(self, record: Record) -> dict[Any, Any]:
        """The dict of all that a record has."""
        parts = {"(class)": self.value(record.maker)}
        if record.arguments:
            parts["(arguments)"] = self.value(record.arguments, "(arguments)")
        if record.items:
            parts["(items)"] = self.value(record.items, "(items)")
        entries, attributes = self.entries(record), self.attributes(record)
        if entries and attributes:
            attributes = {"(attributes)": attributes}
        return self.joined(parts, entries, _with_a_modules_names(attributes))


def _with_a_modules_names(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """The attributes, with a module's tensors and children under the names that its `state_dict` has."""
    tables = [attributes.get(name) for name in ("_parameters", "_buffers", "_modules")]
    if not all(isinstance(table, dict) for table in tables):
        return attributes
    # Each version of torch has other tables of hooks, nearly always empty.
    rest = {
        # Hooks are numbered by a counter of the whole process.
        name: list(value.values()) if type(value) is dict and _is_for_hooks(name) else value
        for name, value in attributes.items()
        if not any(value is table for table in tables) and not (type(value) in (dict, set) and not value)
    }
    for table in tables:
        for name, value in table.items():  # type: ignore[union-attr]
            add_entry(rest, name, value)
    return rest


def _is_for_hooks(name: object) -> bool:
    return type(name) is str and bool(_TABLE_OF_HOOKS.fullmatch(name))


def name_of(maker: object) -> str:
    return maker.text if isinstance(maker, Symbol) else ""


def nodes_by_name(record: object) -> dict[str, Any]:
    """The nodes of a dict's record, or of an instance's attributes, without rebuilding them."""
    match record:
        case Record(states=[Record(keys_and_values=nodes)]) | Record(states=[], keys_and_values=nodes):
            return {key: node for key, node in zip(nodes[::2], nodes[1::2], strict=False) if type(key) is str}
    return {}


def add_entry(entries: dict[Any, Any], key: object, value: object) -> None:
    if key in entries:
        raise named_twice(shown(key, str))
    entries[key] = value


def is_atom(value: object) -> bool:
    """Whether a value is safe to hash."""
    if type(value) is int:
        return abs(value) < _LARGEST_HASHED
    return value is None or type(value) in (str, bytes, bool, float, Symbol)


def written_out(value: object) -> str | None:
    """The text of a small value that holds no tensor; None for any other."""
    pending, room = [value], _MOST_WRITTEN
    while pending:
        each = pending.pop()
        is_container = isinstance(each, list | tuple | set | dict)
        room -= 1 + (len(each) if is_container or isinstance(each, str | bytes) else 0)  # type: ignore[arg-type]
        if room < 0 or isinstance(each, LazyTensor):
            return None
        if is_container:
            pending += [*each, *each.values()] if isinstance(each, dict) else each  # type: ignore[arg-type]
    return shown(value, str)


def _same_as(path: tuple[object, ...]) -> Symbol:
    keys = (shown(key, str)[:_LONGEST_KEY_IN_A_SYMBOL] for key in path if key is not None)
    return Symbol(f"(the same as {'.'.join(keys) or 'the whole'})")
