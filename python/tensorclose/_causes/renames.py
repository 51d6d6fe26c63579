"""Values under the wrong key."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from tensorclose._causes.evidence import Cause
from tensorclose._contents import holds_arrays
from tensorclose._libraries import is_array
from tensorclose._option_walk import Unmatched
from tensorclose._paths import dotted, name_of

# Each missing key is tried against so many extra ones: those whose names end most like its own.
_CANDIDATES = 16


def renamed(
    unmatched: Sequence[Unmatched], agree: Callable[[object, object], bool]
) -> Iterator[tuple[Unmatched, Cause]]:
    """A cause for each missing key whose values an extra key holds, and one for that key."""
    extras: dict[object, list[tuple[str, int]]] = defaultdict(list)
    for number, key in enumerate(unmatched):
        if key.status == "extra" and holds_arrays(key.value):
            bisect.insort(extras[_outline(key.value)], (dotted(key.id)[::-1], number))
    for missing in unmatched:
        if missing.status != "missing":
            continue
        alike = extras[_outline(missing.value)]
        nearest = bisect.bisect_left(alike, (dotted(missing.id)[::-1], 0))
        window = range(max(0, nearest - _CANDIDATES), min(len(alike), nearest + _CANDIDATES))
        for place in sorted(window, key=lambda place: abs(place - nearest + 0.25))[:_CANDIDATES]:
            extra = unmatched[alike[place][1]]
            if agree(extra.value, missing.value):
                del alike[place]
                yield (
                    missing,
                    Cause("renamed", f"Renamed: actual has these values under {name_of(extra.id)}."),
                )
                yield (
                    extra,
                    Cause("renamed", f"Renamed: expected has these values under {name_of(missing.id)}."),
                )
                break


def _outline(value: object) -> object:
    """What two values must share to be worth comparing."""
    if is_array(value):
        return None if getattr(value, "is_nested", False) else tuple(getattr(value, "shape", ()))
    return len(value) if isinstance(value, Mapping | Sequence) else type(value)
