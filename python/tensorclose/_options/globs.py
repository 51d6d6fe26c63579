"""Globs of paths, indexed so that a thousand of them cost a name about as much as a few do."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from tensorclose._base.errors import ErrorMeta

# Trying each of so few globs is quicker than asking the index.
_TRIED_IN_TURN = 16
# What `fnmatch` does not take literally: a star, a question mark, or a set in brackets.
_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")


class Globs:
    """Globs in the caller's order.

    A name can match a glob only if it contains the glob's literal pieces. So each glob is filed under
    its rarest piece: of `layers.*.w12` and `layers.*.w13`, under `.w12` and `.w13`.
    """

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        self._exact: dict[str, list[int]] = {}
        self._by_piece: dict[str, list[int]] = {}
        if len(self.patterns) > _TRIED_IN_TURN:
            self._index()
        self._piece_lengths = {len(piece) for piece in self._by_piece}

    def _index(self) -> None:
        pieces = [_WILDCARD.split(pattern) for pattern in self.patterns]
        uses = Counter(itertools.chain.from_iterable(pieces))
        for number, own in enumerate(pieces):
            if len(own) == 1:
                self._exact.setdefault(own[0], []).append(number)
            else:
                rarest = min(own, key=lambda piece: (not piece, uses[piece], -len(piece)))
                self._by_piece.setdefault(rarest, []).append(number)

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def matching(self, name: str) -> list[str]:
        """The globs that match a dotted path, in order."""
        if len(self.patterns) <= _TRIED_IN_TURN:
            return [pattern for pattern in self.patterns if fnmatchcase(name, pattern)]
        pieces = {name[at : at + size] for size in self._piece_lengths for at in range(len(name) - size + 1)}
        candidates = (number for piece in pieces for number in self._by_piece.get(piece, ()))
        found = [number for number in candidates if fnmatchcase(name, self.patterns[number])]
        return [self.patterns[number] for number in sorted([*found, *self._exact.get(name, ())])]


def as_globs(name: str, value: Any) -> Globs:
    patterns = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ErrorMeta(TypeError, f"{name} must be a glob or several, but got {value!r}.")
    return Globs(patterns)
