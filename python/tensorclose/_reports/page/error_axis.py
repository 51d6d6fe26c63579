"""The vertical axis of the chart of error against depth: a log scale, and lanes for what lies off it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorclose._reports.finding import Finding
from tensorclose._reports.page.markup import left_label

_LOG_HEIGHT, _LANE_HEIGHT, _MARGIN = 168, 22, 10
_MOST_DECADES_LABELLED = 7
# The lanes for what a log scale has no place for.
_UNMEASURED, _NONFINITE, _ZERO = "no value", "NaN, inf", "0"


def charted_error(finding: Finding) -> float | None:
    """The relative L2 error. It is infinite if a mismatch is not finite, and None if nothing was measured."""
    return finding.metrics and finding.severity


def baseline_error_of(finding: Finding) -> float | None:
    return finding.metrics and finding.metrics.baseline_rel_l2


class ErrorAxis:
    """Heights in pixels from the top."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        errors = list(map(charted_error, findings))
        errors += [error for error in map(baseline_error_of, findings) if error is not None]
        lanes = set(map(_lane_of, errors))
        powers = [math.log10(error) for error in errors if error and math.isfinite(error)]
        self._lowest = math.floor(min(powers, default=0))
        self._highest = max(math.ceil(max(powers, default=0)), self._lowest + 1)

        above = [lane for lane in (_UNMEASURED, _NONFINITE) if lane in lanes]
        self._lanes = {lane: _MARGIN + number * _LANE_HEIGHT for number, lane in enumerate(above)}
        self._top = _MARGIN + len(above) * _LANE_HEIGHT
        self._log_height = _LOG_HEIGHT if powers else 0
        bottom = self._top + self._log_height
        if _ZERO in lanes:
            bottom = self._lanes[_ZERO] = bottom + _LANE_HEIGHT
        self.height = bottom + _MARGIN

    def y(self, error: float | None) -> float:
        if error and math.isfinite(error):
            return self._y_of_power(math.log10(error))
        return self._lanes[_lane_of(error)]

    @property
    def labels(self) -> dict[str, float]:
        step = -(-(self._highest - self._lowest) // _MOST_DECADES_LABELLED)
        powers = range(self._highest, self._lowest - 1, -step) if self._log_height else ()
        return {f"1e{power}" if power else "1": self._y_of_power(power) for power in powers} | self._lanes

    def grid(self) -> str:
        return "".join(
            f'<line class="tc-grid" x2="100%" y1="{y}" y2="{y}"'
            + ' stroke-dasharray="2 4"' * (label in self._lanes)
            + f"/>{left_label(str(y), label)}"
            for label, y in self.labels.items()
        )

    def _y_of_power(self, power: float) -> float:
        share = (self._highest - power) / (self._highest - self._lowest)
        return round(self._top + share * self._log_height, 1)


def _lane_of(error: float | None) -> str:
    """The lane of an error. It is empty for one that lies on the log scale."""
    if error is None:
        return _UNMEASURED
    return _ZERO if error == 0 else "" if math.isfinite(error) else _NONFINITE
