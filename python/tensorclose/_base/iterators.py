"""Reads an iterator to its end, unless what it gives cannot be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorclose._base.libraries import is_array, loaded_types
from tensorclose._base.stamps import changeable_parts_of, stamp_of

# An iterator that goes past either limit may have no end.
MOST_ITEMS = 100_000
MOST_BYTES = 1 << 30


class Given(NamedTuple):
    """All items of an iterator, or none and the reason for that."""

    items: list[Any]
    problem: str = ""


def read_to_end(iterator: Iterator[Any]) -> Given:
    """All that an iterator gives, which uses it up. Each item must still be what it was when it was given."""
    items, stamps, size = [], [], 0
    unstamped: set[int] = set()
    for item in iterator:
        items.append(item)
        parts = list(changeable_parts_of(item))
        size += sum(map(_bytes_kept_for, parts))
        if len(items) > MOST_ITEMS or size > MOST_BYTES:
            limits = f"{MOST_ITEMS:,} items or {MOST_BYTES >> 30} GiB"
            return Given([], f"an iterator gives over {limits}, and may have no end. Pass a list.")
        for part in parts:
            if id(part) in unstamped:
                problem = f"an iterator gives one {type(part).__name__} twice, and may have changed it"
                return Given([], f"{problem}. Make it give copies.")
            stamps.append((part, stamp := stamp_of(part)))
            if not stamp.is_complete:
                unstamped.add(id(part))
    if not items:
        return Given([], "an iterator gives nothing, and may have been used up. Pass a list.")
    # Of a buffer that is filled anew for each item, only the last contents would be compared.
    if not all(stamp.matches(stamp_of(part)) for part, stamp in stamps):
        return Given([], "an iterator has changed an item after giving it. Make it give copies.")
    return Given(items)


def _bytes_kept_for(value: object) -> int:
    """The memory that keeping a value may cost. A parameter is kept by its module anyway."""
    if not is_array(value) or isinstance(value, loaded_types("torch.nn", "Parameter")):
        return 0
    try:
        return int(getattr(value, "nbytes", 0))
    except RuntimeError:
        # A sparse tensor does not say.
        return 0
