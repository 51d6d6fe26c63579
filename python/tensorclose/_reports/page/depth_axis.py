"""The two axes of the chart of error against depth: a log scale, and the blocks of the model."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.markup import as_text, left_label, percent

_LOG_HEIGHT, _LANE_HEIGHT, _MARGIN = 168, 22, 10
_MOST_DECADES_LABELLED = 7
_MOST_BLOCKS = 34
_LONGEST_PREFIX = 8
# The lanes for what a log scale has no place for.
_UNMEASURED, _NONFINITE, _ZERO = "no value", "NaN, inf", "0"
# A name up to its first number, as in `layers.3.mlp`.
_BLOCK = re.compile(r"((?:[^.]*\.)*?)([0-9]+)(?:\.|$)")


def error_of(finding: Finding) -> float | None:
    """The relative L2 error. It is infinite if a mismatch is not finite, and None if nothing was measured."""
    return finding.metrics and finding.severity


def baseline_error_of(finding: Finding) -> float | None:
    return finding.metrics and finding.metrics.baseline_rel_l2


class ErrorAxis:
    """Heights in pixels from the top."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        errors = [error_of(each) for each in findings if each.metrics or not each.is_close]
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


class Block(NamedTuple):
    """Successive outputs whose names agree up to their first number. Outputs with no number have neither."""

    prefix: str
    number: str
    outputs: int


def blocks_of(findings: Iterable[Finding]) -> list[Block]:
    def block_name(finding: Finding) -> tuple[str, ...]:
        found = _BLOCK.match(name_of(finding.path))
        return found.groups() if found else ("", "")

    blocks = [Block(name[0], name[1], len(list(run))) for name, run in groupby(findings, block_name)]
    if len(blocks) <= _MOST_BLOCKS:
        return blocks
    step = -(-2 * len(blocks) // _MOST_BLOCKS)
    return [_joined(blocks[start : start + step]) for start in range(0, len(blocks), step)]


def _joined(blocks: Sequence[Block]) -> Block:
    """One block for several, which is labelled with the first number among them."""
    labels = ((block.prefix, f"{block.number}\u2026") for block in blocks if block.number)
    return Block(*next(labels, ("", "")), outputs=sum(block.outputs for block in blocks))


def bands(blocks: Sequence[Block]) -> str:
    """A shade behind every other block."""
    total, start, shades = sum(block.outputs for block in blocks), 0, []
    for number, block in enumerate(blocks):
        if number % 2:
            place = f'x="{percent(start / total)}" width="{percent(block.outputs / total)}"'
            shades.append(f'<rect class="tc-wash" {place} height="100%"/>')
        start += block.outputs
    return "".join(shades)


def block_labels(blocks: Sequence[Block]) -> str:
    """The name under each block. The style sheet shortens it to the number where there is little room."""
    labels = (
        f'<span style="flex:{outputs}"><bdi><i>{as_text(_last_part(prefix))}</i>{number}</bdi></span>'
        for prefix, number, outputs in blocks
    )
    return f'<div class="tc-blocks">{"".join(labels)}</div>'


def _last_part(prefix: str) -> str:
    """`layers.` for `model.layers.`, if that is short enough to stand under a block."""
    part = prefix[prefix.rfind(".", 0, -1) + 1 :]
    return part if len(part) <= _LONGEST_PREFIX else ""
