"""The record that every back end returns, and that merges across chunks and ranks in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

Index = tuple[int, ...]


class Peak(NamedTuple):
    """The greatest difference, and the first index that has it. NaN is greater than any number."""

    value: float
    index: Index  # type: ignore[assignment]

    def rank(self) -> tuple[bool, float, Index]:
        """The peak that sorts first wins."""
        is_nan = self.value != self.value
        return not is_nan, 0 if is_nan else -self.value, self.index

    def moved(self, move: Callable[[Index], Index]) -> Peak:
        # Close elements count as 0, so a peak of 0 stays on the first element of the whole.
        return self if self.value == 0 else Peak(self.value, move(self.index))


class Summary(NamedTuple):
    """The mismatches of two dense arrays. Where there are none, there is no summary."""

    mismatches: int
    first: Index
    absolute: Peak
    relative: Peak

    def moved(self, move: Callable[[Index], Index]) -> Summary:
        """The summary of a piece, in the indices of the whole. `move` must keep their order."""
        return Summary(
            self.mismatches, move(self.first), self.absolute.moved(move), self.relative.moved(move)
        )

    def repeated(self, count: int) -> Summary:
        """The summary of an array that broadcasts these elements so many times."""
        return self._replace(mismatches=self.mismatches * count)


def merged(pieces: Iterable[Summary | None]) -> Summary | None:
    found = [piece for piece in pieces if piece is not None]
    if not found:
        return None
    return Summary(
        sum(piece.mismatches for piece in found),
        min(piece.first for piece in found),
        min((piece.absolute for piece in found), key=Peak.rank),
        min((piece.relative for piece in found), key=Peak.rank),
    )


def unravel(position: int, shape: Iterable[int]) -> Index:
    """The index of the element at a row-major position."""
    index = []
    for size in reversed(tuple(shape)):
        position, coordinate = divmod(position, size)
        index.append(coordinate)
    return tuple(reversed(index))
