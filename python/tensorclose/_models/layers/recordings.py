"""The outputs of the side that is not running: those of an earlier run, or those in a mapping."""

from __future__ import annotations

import copy
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensorclose._base.contents import holds_arrays, holds_numbers, item_at
from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._base.named import Named, NamedValues, leaves_by_name
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._models.layers.calls import Call
from tensorclose._models.walk import OUTPUT
from tensorclose._options.names import Renaming

__tracebackhide__ = True

# In `block#1.0` the call's number marks an entry of that call's output, where `block.0` may be a submodule.
FIRST_CALL = "#1"
# A flat name that shows where the name of the call ends.
_MARKED_NAME = re.compile(rf"({re.escape(OUTPUT)}|.*?#\d+)(?:\.(.*))?", re.DOTALL)


class Partners(NamedTuple):
    """A part of a running model's output, and what was recorded for it."""

    live: Named
    recorded: Named


class Recording(ABC):
    def __init__(self) -> None:
        # What no call has taken yet, by name.
        self.untaken: dict[str, Named] = {}

    @abstractmethod
    def take(self, name: str, output: object) -> tuple[list[Partners], list[Named]]:
        """The partners for the output of the call of this name, and the parts of it that have none."""

    @abstractmethod
    def at(self, path: KeyPath) -> object:
        """The value that is left for a leaf, or a `LookupError`."""


class HeldOutputs(Recording):
    """The whole outputs of a run."""

    def add(self, call: Call, output: object) -> None:
        self.untaken[call.name] = Named((call.name,), output)

    def take(self, name: str, output: object) -> tuple[list[Partners], list[Named]]:
        live, recorded = Named((name,), output), self.untaken.pop(name, None)
        return ([Partners(live, recorded)], []) if recorded else ([], [live])

    def at(self, path: KeyPath) -> object:
        return item_at(self.untaken[path[0]].value, path[1:])


class MappedOutputs(Recording):
    """The leaves of a mapping, by dotted name. It may nest them or not, and may hold only some outputs."""

    def __init__(self, side: str, mapping: Mapping[Any, Any], renaming: Renaming) -> None:
        super().__init__()
        self._side, self._mapping = side, mapping
        flattener = Flattener(opens_objects=True)
        leaves = list(flattener.leaves(mapping))
        new_names = {leaf.name: renamed_path(renaming, leaf.path) for leaf in leaves}
        self.untaken = leaves_by_name(side, leaves, new_names.__getitem__)
        self.remarks = list(dict.fromkeys(flattener.remarks))
        # The names of the leaves that are known to be entries of each call's output.
        self._entries: dict[str, list[str]] = defaultdict(list)
        for name, leaf in self.untaken.items():
            if len(path := _path_of(name, leaf)) > 1:
                self._entries[path[0]].append(name)

    def untaken_copy(self) -> MappedOutputs:
        """A copy from which leaves can be taken, while this one keeps them."""
        copied = copy.copy(self)
        copied.untaken = dict(self.untaken)
        return copied

    def renamed(self, renaming: Renaming) -> MappedOutputs:
        """The same mapping under other rules."""
        return MappedOutputs(self._side, self._mapping, renaming)

    def take(self, name: str, output: object) -> tuple[list[Partners], list[Named]]:
        partners, unpaired = [], []
        for leaf in Flattener(opens_objects=True).leaves(output):
            live = Named((name, *leaf.path), leaf.value)
            if (key := self._key_for(live.path)) is not None:
                recorded = self.untaken.pop(key)
                # `record` leaves None where it could not keep a value, such as a dtype.
                if recorded.value is not None or live.value is None or holds_numbers(live.value):
                    partners.append(Partners(live, recorded))
            elif holds_values(live.value):
                unpaired.append(live)
        arrays = [leaf for leaf in unpaired if holds_arrays(leaf.value)]
        if arrays and not partners and (whole := self._nested_otherwise(name, output, arrays)):
            return [whole], []
        return partners, unpaired

    def _nested_otherwise(self, name: str, output: object, arrays: list[Named]) -> Partners | None:
        """The partners where one side has a bare array, and the other a container.

        A container with one array, such as `(values, None)`, stands for that array. Any other will fail.
        """
        keys = self._entries.get(name, ()) if is_array(output) else [name]
        recorded = [
            self.untaken.pop(key)
            for key in keys
            if key in self.untaken and holds_arrays(self.untaken[key].value)
        ]
        if not recorded:
            return None
        live = arrays[0] if len(arrays) == 1 else Named((name,), output)
        if len(recorded) == 1:
            return Partners(live, recorded[0])
        return Partners(live, Named((name,), tuple(leaf.value for leaf in recorded)))

    def at(self, path: KeyPath) -> object:
        # A sequence of numbers is one leaf, and a call may be recorded as its only array.
        for length in range(len(path), 0, -1):
            if (key := self._key_for(path[:length])) is not None:
                value = self.untaken[key].value
                return value if is_array(value) else item_at(value, path[length:])
        entries = (
            [self.untaken[key].value for key in self._entries.get(path[0], ())] if len(path) == 1 else []
        )
        if len(arrays := list(filter(is_array, entries))) != 1:
            raise LookupError(path)
        return arrays[0]

    def _key_for(self, path: KeyPath) -> str | None:
        names = dotted((path[0] + FIRST_CALL, *path[1:])), dotted(path)
        return next((name for name in names if name in self.untaken), None)

    def calls(self) -> Iterator[tuple[Call, object]]:
        """The mapping as the calls of a model, each with its output."""
        by_call: dict[str, list[Named]] = defaultdict(list)
        for name, leaf in self.untaken.items():
            path = _path_of(name, leaf)
            by_call[path[0]].append(Named(path[1:], leaf.value))
        for name, leaves in by_call.items():
            is_bare = len(leaves) == 1 and not leaves[0].path
            entries = NamedValues({leaf.name: leaf for leaf in leaves})
            yield Call.named(name), leaves[0].value if is_bare else entries


def holds_values(leaf: object) -> bool:
    """Whether a leaf has numbers or arrays, so that its absence on one side is worth a word."""
    return holds_numbers(leaf) or holds_arrays(leaf)


def _path_of(name: str, leaf: Named) -> KeyPath:
    """The name of a leaf's call, and then its path in that call's output, as far as either is known."""
    entry = leaf.path[1:]
    if entry and name.endswith(ending := f".{dotted(entry)}"):
        return name.removesuffix(ending).removesuffix(FIRST_CALL), *entry
    if marked := _MARKED_NAME.fullmatch(name):
        return marked[1].removesuffix(FIRST_CALL), *filter(None, [marked[2]])
    return (name,)


def renamed_path(renaming: Renaming, path: KeyPath) -> str:
    """The dotted name after `rename`. A rule sees neither "(output)" nor what follows a call's label.

    So a recording is renamed as its model would be. Where the path does not show the label, rules see it all.
    """
    name = dotted(path)
    if marked := _MARKED_NAME.fullmatch(name):
        label = Call.named(marked[1]).label
        return name if label == OUTPUT else renaming.applied_to(label) + name.removeprefix(label)
    if (new_name := renaming.applied_to(name)) != name or not path:
        return new_name
    return dotted((renaming.applied_to(dotted(path[:1])), *path[1:]))
