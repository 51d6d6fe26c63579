"""The heat map of a leaf: where its errors lie, and how large they are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from tensorclose._base.indices import Index, unravel
from tensorclose._metrics.error_map import NONFINITE_BIN
from tensorclose._metrics.metrics import MAP_CELLS, Metrics, cell_size
from tensorclose._reports.page.heat_scale import HeatScale
from tensorclose._reports.page.markup import (
    bottom_label,
    figure,
    left_label,
    legend,
    percent,
    plot,
    stretched,
)
from tensorclose._reports.wording import counted

_GREATEST_HEIGHT, _TALLEST_CELL = 256, 32
_ROW_LABELS, _COLUMN_LABELS = 8, 4
# Dots mark the cells that have a mismatch. More than this would hide the colours.
_MOST_DOTS = 256


def heat_map(metrics: Metrics, shape: Index, scale: HeatScale) -> str:
    bins = metrics.error_map.bins
    coloured = {cell for cell, number in enumerate(bins) if number}
    # Under `bitwise`, two zeros can mismatch with no error.
    if not (coloured or metrics.cells):
        return ""
    cell_rows, cell_columns = cell_size(shape)
    rows, columns = -(-math.prod(shape[:-1]) // cell_rows), -(-shape[-1] // cell_columns)
    has_dots = 0 < len(metrics.cells) <= _MOST_DOTS and set(metrics.cells) != coloured
    cells = _cells(bins, scale) + (_dots(metrics.cells) if has_dots else "")
    drawing = ['<rect class="tc-wash" width="100%" height="100%"/>', stretched(columns, rows, cells)]

    row_labels = {
        share: _row_name(row, shape) for row, share in _ticks(rows, cell_rows, _ROW_LABELS) if len(shape) > 1
    }
    drawing += [left_label(percent(share), name) for share, name in row_labels.items()]
    drawing += [
        bottom_label(percent(share), str(column), "middle" if share else "start")
        for column, share in _ticks(columns, cell_columns, _COLUMN_LABELS)
    ]
    keys = {}
    if has_dots:
        keys["mismatch"] = "has a mismatch"
    if NONFINITE_BIN in bins:
        keys["nonfinite"] = "NaN or infinite"
    if len(coloured) < rows * columns:
        keys["equal"] = "no error" + ", or masked" * (metrics.numel < math.prod(shape))

    notes = []
    if cell_rows * cell_columns > 1:
        notes.append("greatest in each " + f"{cell_rows:,} by " * (len(shape) > 1) + f"{cell_columns:,}")
    if metrics.cells and not has_dots:
        notes.append(f"mismatches in {counted(len(metrics.cells), 'cell')}")
    height = rows * min(_TALLEST_CELL, _GREATEST_HEIGHT // rows)
    left = max(map(len, row_labels.values()), default=-1)
    drawn = plot("Heat map of the absolute error", "".join(drawing), height, left)
    return figure("Absolute error", "; ".join(notes), drawn + scale.ramp() + legend(keys))


def _cells(bins: Sequence[int], scale: HeatScale) -> str:
    """One path for each colour, with a stroke for each run of cells: a tenth of the size of rectangles."""
    strokes = defaultdict(list)
    for row, start in enumerate(range(0, len(bins), MAP_CELLS)):
        column = 0
        colours = [scale.class_of(number) if number else "" for number in bins[start : start + MAP_CELLS]]
        for colour, run in groupby(colours):
            length = len(list(run))
            if colour:
                strokes[colour].append(f"M{column} {row}h{length}")
            column += length
    paths = (f'<path class="tc-cells {colour}" d="{"".join(runs)}"/>' for colour, runs in strokes.items())
    return f'<g transform="translate(0 .5)">{"".join(paths)}</g>'


def _dots(cells: Iterable[int]) -> str:
    """White on black, which shows on any colour."""
    dots = "".join(f"M{cell % MAP_CELLS} {cell // MAP_CELLS}h0" for cell in cells)
    paths = (
        f'<path class="tc-dots" stroke="{colour}" stroke-width="{width}" d="{dots}"/>'
        for colour, width in (("#000a", 4.5), ("#fff", 2.5))
    )
    return f'<g transform="translate(.5 .5)">{"".join(paths)}</g>'


def _ticks(cells: int, size: int, most: int) -> Iterator[tuple[int, float]]:
    """The first index of some cells along an axis, and where along the axis its label goes."""
    for cell in range(0, cells, -(-cells // most)):
        yield cell * size, (cell + 0.5 * (size == 1)) / cells


def _row_name(row: int, shape: Index) -> str:
    index = unravel(row, shape[:-1])
    return str(row) if len(index) == 1 else f"[{', '.join(map(str, index))}, :]"
