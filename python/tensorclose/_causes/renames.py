"""Values under the wrong key."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tensorclose._base.cause import Cause
from tensorclose._base.contents import holds_arrays
from tensorclose._base.libraries import is_array
from tensorclose._base.paths import KeyPath, dotted, name_of
from tensorclose._base.vocabulary import CauseKind

# Each missing key is tried against so many extra ones: those whose names end most like its own.
_CANDIDATES = 16


class Entry(NamedTuple):
    """A key that only one side has, with its value."""

    path: KeyPath
    value: object
    # Whether actual lacks it. Otherwise expected does.
    is_missing: bool


def renamed(entries: Sequence[Entry], agree: Callable[[object, object], bool]) -> Iterator[tuple[int, Cause]]:
    """The number and the cause of each entry whose values the other side has under another key."""
    # For each outline, the extra keys in the order of their names read backwards.
    extras: dict[object, list[tuple[str, int]]] = defaultdict(list)
    for number, entry in enumerate(entries):
        if not entry.is_missing and holds_arrays(entry.value):
            bisect.insort(extras[_outline(entry.value)], (dotted(entry.path)[::-1], number))
    for number, missing in enumerate(entries):
        alike = extras[_outline(missing.value)] if missing.is_missing else []
        for place in _nearest(alike, dotted(missing.path)[::-1]):
            _, extra_number = alike[place]
            extra = entries[extra_number]
            if agree(extra.value, missing.value):
                del alike[place]
                yield number, _cause("actual", extra)
                yield extra_number, _cause("expected", missing)
                break


def _nearest(names: list[tuple[str, int]], name: str) -> list[int]:
    """The places in a sorted list that lie nearest to where a name would stand."""
    nearest = bisect.bisect_left(names, (name, 0))
    window = range(max(0, nearest - _CANDIDATES), min(len(names), nearest + _CANDIDATES))
    # The quarter breaks ties: the place itself comes first, and then the one before it.
    return sorted(window, key=lambda place: abs(place - nearest + 0.25))[:_CANDIDATES]


def _cause(side: str, entry: Entry) -> Cause:
    return Cause(CauseKind.RENAMED, f"Renamed: {side} has these values under {name_of(entry.path)}.")


def _outline(value: object) -> object:
    """What two values must share to be worth comparing."""
    if is_array(value):
        return None if getattr(value, "is_nested", False) else tuple(getattr(value, "shape", ()))
    return len(value) if isinstance(value, Mapping | Sequence) else type(value)
