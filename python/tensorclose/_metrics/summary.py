"""The numbers of torch's message, which merge across chunks and ranks in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tensorclose._base.indices import Box, Index, boxes, in_whole


class Peak(NamedTuple):
    """The greatest difference, and the first index that has it. NaN is greater than any number."""

    value: float
    index: Index  # type: ignore[assignment]

    def sort_key(self) -> tuple[bool, float, Index]:
        """A key by which the greater peak sorts first."""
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


def merged_summary(pieces: Iterable[Summary | None]) -> Summary | None:
    found = [piece for piece in pieces if piece is not None]
    if not found:
        return None
    return Summary(
        sum(piece.mismatches for piece in found),
        min(piece.first for piece in found),
        min((piece.absolute for piece in found), key=Peak.sort_key),
        min((piece.relative for piece in found), key=Peak.sort_key),
    )


def summary_of_boxes(
    shape: Sequence[int], limit: int, summarize: Callable[[Box], Summary | None]
) -> Summary | None:
    """The summary of a whole array, from those of its boxes of at most `limit` elements."""
    whole = None
    for box in boxes(shape, limit):
        if piece := summarize(box):
            whole = merged_summary([whole, piece.moved(partial(in_whole, box))])
    return whole
