"""The names of partners that are called differently, folded where they follow one pattern."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tensorclose._base.text import printable

_NUMBER = re.compile(r"[0-9]+")
_FOLDED_FROM = 3
_MOST_LINES = 24

Names = tuple[str, str]


def folded_pairs(pairs: Sequence[Names]) -> Iterator[str]:
    """Lines that give actual's name and then expected's. Layers that are paired crosswise do not fold in."""
    by_pattern: dict[tuple[Names, tuple[str, ...]], list[Names]] = defaultdict(list)
    for names in pairs:
        # The text between the numbers, since a name may have a `*` of its own.
        by_pattern[_pattern_of(*names), tuple(_NUMBER.split("\0".join(names)))].append(names)
    lines: list[tuple[Names, int]] = []
    for (pattern, _), members in by_pattern.items():
        lines += (
            [(_with_constants(pattern, members), len(members))]
            if len(members) >= _FOLDED_FROM
            else [(each, 1) for each in members]
        )
    if lines:
        yield "Paired under other names, actual -> expected:"
    for (one, other), count in lines[:_MOST_LINES]:
        yield f"    {printable(one)} -> {printable(other)}" + f" ({count:,} pairs)" * (count > 1)
    if left_out := sum(count for _, count in lines[_MOST_LINES:]):
        yield f"    ... and {left_out:,} more."


def _pattern_of(one: str, other: str) -> Names:
    """Both names, with `{n}` for the first number of each if that is the same, and `*` for any other."""
    firsts = [_NUMBER.search(name) for name in (one, other)]
    if firsts[0] and firsts[1] and firsts[0][0] == firsts[1][0]:
        one, other = (_NUMBER.sub("{n}", name, count=1) for name in (one, other))
    return _NUMBER.sub("*", one), _NUMBER.sub("*", other)


def _with_constants(pattern: Names, members: list[Names]) -> Names:
    """The pattern, with the numbers that all its members share."""

    def of_side(side: int) -> str:
        first = members[0][side]
        numbers = zip(*(_NUMBER.findall(names[side]) for names in members), strict=True)
        fillings = [each[0] if len(set(each)) == 1 else "*" for each in numbers]
        if fillings[:1] == ["*"] and "{n}" in pattern[side]:
            fillings[0] = "{n}"
        return _NUMBER.sub(lambda _: fillings.pop(0), first)

    return of_side(0), of_side(1)
