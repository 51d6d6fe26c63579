"""Leaves that are known by their dotted names."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tensorclose._base.paths import UNNAMED, KeyPath, dotted, subscripts
from tensorclose._base.text import printable_lines


class Named(NamedTuple):
    """A leaf. All fields after the value are for one from a file."""

    path: KeyPath
    value: object
    # The name of the file's format.
    format: str = ""
    # The same for all names of one tensor.
    tie: Hashable = None
    # The file's name, if its format can store a tensor under only one name.
    stored_once_in: str = ""
    # Why the leaf is left out if it has no partner. Without a reason, that is a failure.
    reason_to_leave_out: str = ""
    # Whether it needs a partner after all, when the other side has the same format.
    is_required_in_same_format: bool = False
    # Whether it is an item of the mapping. One that is not is still compared.
    is_listed: bool = True

    @property
    def name(self) -> str:
        return dotted(self.path) if self.path else UNNAMED


class NamedValues(Mapping[str, Any]):
    """What a checkpoint holds, read-only and by dotted name. `values["a"]["b"]` is `values["a.b"]` too."""

    def __init__(self, leaves: Mapping[str, Named], remarks: Sequence[str] = ()) -> None:
        self._leaves, self._remarks = leaves, remarks

    @cached_property
    def _listed(self) -> dict[str, object]:
        return {name: leaf.value for name, leaf in self._leaves.items() if leaf.is_listed}

    @cached_property
    def _groups(self) -> dict[str, dict[str, Named]]:
        """The leaves by the first part of their names."""
        groups: dict[str, dict[str, Named]] = {}
        for name, leaf in self._leaves.items():
            first, dot, rest = name.partition(".")
            if dot:
                groups.setdefault(first, {})[rest] = leaf._replace(path=(rest,))
        return groups

    def __getitem__(self, key: object) -> Any:
        name = dotted((key,))
        if name in self._listed:
            return self._listed[name]
        group = self
        for part in name.split("."):
            if part not in group._groups:
                raise KeyError(key)
            group = NamedValues(group._groups[part])
        return group

    def __contains__(self, key: object) -> bool:
        return key in self._listed

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __repr__(self) -> str:
        return repr(self._listed)


def leaves_by_name(
    side: str, leaves: Iterable[Named], renamed: Callable[[str], str] = str
) -> dict[str, Named]:
    """The leaves by name. Two with the same one are a `ValueError`, in which `side` says whose they are."""
    named: dict[str, Named] = {}
    for leaf in leaves:
        name = name if (name := leaf.name) == UNNAMED else renamed(name)
        if (first := named.setdefault(name, leaf)) is not leaf:
            paths = f"{subscripts(first.path)} and {subscripts(leaf.path)}"
            raise ValueError(printable_lines(f"In {side}, {paths} would both have the name {name!r}."))
    return named
