"""What the code that has run since a failure may have changed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tensorclose._plugin.explaining.mappings import may_map_a_file
from tensorclose._plugin.explaining.operands import is_immutable, is_plain_array

MUTABLE_BUILTINS = (list, dict, OrderedDict)
# To bind one of these attributes changes the array itself.
_PARTS_OF_ARRAYS = frozenset({"data", "dtype", "flat", "imag", "real", "shape", "strides"})


@dataclass
class Changes:
    # What the code binds or deletes by name. A global is an attribute of its module.
    variables: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    # Whether it may have bound any global, attribute or item at all.
    may_rebind: bool = False
    may_write_arrays: bool = False
    # Any call may. An array that maps a file changes with it, and a read past the file's end is a crash.
    may_write_files: bool = False
    # An `assert` takes over the temporaries of the one that failed.
    overwrites_temporaries: bool = False

    def assume_anything(self) -> None:
        self.may_rebind = self.may_write_arrays = self.may_write_files = True

    def add_attributes(self, names: Iterable[str]) -> None:
        self.attributes.update(names)
        self.may_write_arrays |= not self.attributes.isdisjoint(_PARTS_OF_ARRAYS)

    def leaves_intact(self, value: Any) -> bool:
        """Whether an object, and all that it contains, is certain to hold what it held before."""
        if not (self.may_rebind or self.may_write_arrays or self.may_write_files):
            return True
        parts = list(_parts_of(value))
        if (self.may_rebind or self.may_write_arrays) and any(
            type(part) in MUTABLE_BUILTINS for part in parts
        ):
            return False
        arrays = list(filter(is_plain_array, parts))
        if self.may_write_arrays and not all(map(is_immutable, arrays)):
            return False
        return not (self.may_write_files and may_map_a_file(arrays))


def _parts_of(value: Any) -> Iterator[Any]:
    """The value, and all that is inside Python's own containers, which may hold themselves."""
    pending, seen = [value], set()
    while pending:
        if id(part := pending.pop()) in seen:
            continue
        seen.add(id(part))
        yield part
        if issubclass(type(part), tuple):
            pending += tuple.__iter__(part)
        elif type(part) in MUTABLE_BUILTINS:
            pending += part if type(part) is list else part.values()
