"""The tests of logits along the last dimension: `max_kl` and `min_top1`.

A position is left out of its row if the mask drops it, or if a side is not finite. Whether such values
match is for the rule on single elements to say.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tensorclose._backends.interface import Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Index
from tensorclose._objections.rows import Rows, as_cuts, rows_of
from tensorclose._options.criteria import Criteria

Matrix = NDArray[np.float64]


def objections_to_logits(operands: Operands, criteria: Criteria) -> tuple[str, ...]:
    tally = _Tally(criteria)
    with np.errstate(all="ignore"):
        for rows in rows_of(operands._replace(baseline=None).arrays):
            tally.add(rows)
    if not tally.has_a_choice and 0 not in operands.shape:
        raise ErrorMeta(ValueError, "The mask leaves no row with two logits to compare.")
    return tuple(tally.objections())


class _Tally:
    def __init__(self, criteria: Criteria) -> None:
        self._max_kl, self._min_top1 = criteria.max_kl, criteria.min_top1
        self._rows = self._divergent_rows = self._missed_rows = 0
        self._greatest: tuple[float, Index] = 0.0, ()
        self._first_miss: Index = ()
        # Whether the mask keeps two positions of any row. Rows of one always agree.
        self.has_a_choice = False

    def add(self, rows: Rows) -> None:
        actual, expected, *mask = rows.matrices
        self.has_a_choice |= not mask or bool(mask[0].sum(-1).max() > 1)
        kept = np.isfinite(actual) & np.isfinite(expected) & (mask[0] if mask else True)
        [places] = kept.any(-1).nonzero()
        actual, expected = (
            np.where(kept, side, -np.inf)[places].astype(float) for side in (actual, expected)
        )
        self._rows += len(places)
        if self._max_kl is not None and len(places):
            divergences = _divergences(actual, expected)
            self._divergent_rows += int((divergences > self._max_kl).sum())
            if (greatest := float(divergences.max())) > self._greatest[0]:
                self._greatest = greatest, rows.index_of(int(places[divergences.argmax()]))
        if self._min_top1 is not None:
            # A tie counts in expected alone. In actual, it would let constant logits pass.
            chosen = np.take_along_axis(expected, actual.argmax(-1, keepdims=True), -1)[:, 0]
            misses = places[chosen < expected.max(-1)]
            if len(misses) and not self._missed_rows:
                self._first_miss = rows.index_of(int(misses[0]))
            self._missed_rows += len(misses)

    def objections(self) -> Iterator[str]:
        if self._divergent_rows:
            greatest, index = self._greatest
            yield (
                f"Greatest KL divergence: {greatest:.3g} in {as_cuts(index, len(index))} "
                f"(up to {self._max_kl} allowed, "
                f"which {self._divergent_rows:,} of {self._rows:,} rows exceed)."
            )
        agreeing = self._rows - self._missed_rows
        if self._min_top1 is not None and self._missed_rows and agreeing / self._rows < self._min_top1:
            yield (
                f"Rows with the same top 1: {agreeing:,} of {self._rows:,} "
                f"(a share of {self._min_top1} needed). "
                f"The first other is {as_cuts(self._first_miss, len(self._first_miss))}."
            )


def _divergences(actual: Matrix, expected: Matrix) -> NDArray[np.float64]:
    """KL(expected ‖ actual) of each row, in nats."""
    ours, theirs = _log_softmax(actual), _log_softmax(expected)
    probabilities = np.exp(theirs)
    return np.asarray(np.where(probabilities > 0, probabilities * (theirs - ours), 0).sum(-1))


def _log_softmax(logits: Matrix) -> Matrix:
    shifted: Matrix = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted
