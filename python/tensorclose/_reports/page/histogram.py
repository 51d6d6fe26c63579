"""The histogram of a leaf's absolute errors, in the colours of its heat map."""

from __future__ import annotations

import math
from collections import Counter

from tensorclose._metrics.metrics import Metrics, bin_edges
from tensorclose._reports.page.heat_scale import HeatScale
from tensorclose._reports.page.markup import bottom_label, figure, left_label, percent, plot
from tensorclose._reports.wording import brief

_HEIGHT = 96
_FEWEST_BARS, _MOST_BARS = 12, 48


def histogram(metrics: Metrics, scale: HeatScale) -> str:
    counts = {number: count for number, count in metrics.histogram.items() if number}
    if not counts:
        return ""
    top = max(counts)
    bins_in_a_bar = (top - min(counts)) // _MOST_BARS + 1
    # Bars are numbered from the right, where the greatest errors are.
    bars: Counter[int] = Counter()
    for number, count in counts.items():
        bars[(top - number) // bins_in_a_bar] += count
    slots, tallest = max(max(bars) + 1, min(_FEWEST_BARS, top)), max(bars.values())

    def edge(bar: int) -> str:
        """The error at which a bar ends."""
        return brief(bin_edges(max(0, top - bar * bins_in_a_bar))[1])

    drawing = [
        '<line class="tc-grid" x2="100%"/><line class="tc-grid" x2="100%" y1="100%" y2="100%"/>',
        left_label("0", f"{tallest:,}"),
        bottom_label("0", edge(slots), "start"),
        bottom_label(percent(1 - slots // 2 / slots), edge(slots // 2)),
        bottom_label("100%", edge(0), "end"),
    ]
    for bar, count in bars.items():
        height = math.log1p(count) / math.log1p(tallest)
        drawing.append(
            f'<rect class="tc-bar {scale.class_of(top - bar * bins_in_a_bar)}" '
            f'x="{percent(1 - (bar + 0.9) / slots)}" y="{percent(1 - height)}" '
            f'width="{percent(0.8 / slots)}" height="{percent(height)}">'
            f"<title>{count:,} from {edge(bar + 1)} to {edge(bar)}</title></rect>"
        )
    equal = metrics.histogram.get(0, 0)
    drawn = plot("Histogram of the absolute errors", "".join(drawing), _HEIGHT, len(f"{tallest:,}"))
    return figure("Elements by error", "log scales" + f"; {equal:,} are equal" * bool(equal), drawn)
