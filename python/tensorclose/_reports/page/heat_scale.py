"""Which errors get which colour, in a leaf's heat map and in its histogram alike."""

from __future__ import annotations

from typing import NamedTuple

from tensorclose._metrics.error_map import NONFINITE_BIN
from tensorclose._metrics.metrics import Metrics, bin_edges
from tensorclose._reports.page.style import HEAT
from tensorclose._reports.wording import brief

# With more powers of two in a colour, one stray tiny error would flatten the rest of the map.
_MOST_BINS_IN_A_LEVEL = 3


class HeatScale(NamedTuple):
    """A log scale of colours. The hottest ends with the histogram's bin `top`; the palest has no floor."""

    top: int
    bins_in_a_level: int

    @classmethod
    def of(cls, metrics: Metrics) -> HeatScale:
        top = max(metrics.histogram, default=0)
        least = min(set(metrics.error_map.bins) - {0, NONFINITE_BIN}, default=top)
        return cls(top, min((top - least) // len(HEAT) + 1, _MOST_BINS_IN_A_LEVEL))

    def class_of(self, number: int) -> str:
        """The style sheet's class for a bin."""
        if number == NONFINITE_BIN:
            return "tc-nonfinite"
        return f"tc-heat{max(0, len(HEAT) - 1 - (self.top - number) // self.bins_in_a_level)}"

    def ramp(self) -> str:
        """The colours in a row, each with the error at which it ends."""
        last_bins = range(self.top, 0, -self.bins_in_a_level)[: len(HEAT)]
        steps = (
            f'<span class="{self.class_of(number)}"><i>{brief(bin_edges(number)[1])}</i></span>'
            for number in reversed(last_bins)
        )
        return f'<div class="tc-ramp">{"".join(steps)}</div>' if last_bins else ""
