"""A report for a notebook. It takes its colours from the page, and so suits light and dark."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from tensorclose._base.indices import Index
from tensorclose._metrics.metrics import MAP_CELLS, Metrics, bin_edges, cell_size
from tensorclose._reports.text import ALIGNMENTS, Row, Table
from tensorclose._reports.wording import brief

_CHARTED_ROWS = 6
_RED, _BLUE = "#e5484d", "#3e8ed0"
_WIDTH, _HEIGHT = 224, 96
_HEADING = "border-top:1px solid #8886;font-weight:600;background:none"
_CHARTS = "display:flex;flex-wrap:wrap;gap:24px;margin:6px 0"
_CELL = "padding:2px 12px;text-align:{};background:none;color:inherit"


def render(table: Table) -> str:
    parts = [f"<p><strong>{escape(table.title)}</strong></p>"]
    if table.rows:
        body = "".join(_row(row, charted=number < _CHARTED_ROWS) for number, row in enumerate(table.rows))
        head = f"<tr>{_cells('th', table.columns)}</tr>"
        parts.append(f'<table style="border-collapse:collapse;color:inherit">{head}{body}</table>')
    parts += [f"<p>{escape(line)}</p>" for line in table.footer]
    # The two classes keep a notebook from typesetting a key with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _cells(tag: str, texts: Sequence[str]) -> str:
    sides = ["left" if side == "<" else "right" for side in ALIGNMENTS]
    return "".join(
        f'<{tag} style="{_CELL.format(side)}">{escape(text)}</{tag}>'
        for text, side in zip(texts, sides, strict=False)
    )


def _row(row: Row, charted: bool) -> str:
    heading = f'<tr style="{_HEADING}">{_cells("td", row.cells)}</tr>'
    if not row.sentences:
        return heading
    details = "".join(f"<div>{escape(sentence)}</div>" for sentence in row.sentences)
    metrics, shape = row.finding.metrics, row.finding.shape
    if charted and metrics and shape:
        details += f'<div style="{_CHARTS}">{_map(metrics, shape)}{_histogram(metrics)}</div>'
    below = f'<td colspan="{len(row.cells)}" style="{_CELL.format("left")}">{details}</td>'
    return f'{heading}<tr style="background:none">{below}</tr>'


def _rectangle(x: float, y: float, width: float, height: float, fill: str, opacity: float = 1) -> str:
    """In shares of the chart's width and height."""
    # Whole pixels, or neighbouring cells would leave seams.
    left, top = round(x * _WIDTH), round(y * _HEIGHT)
    right, bottom = round((x + width) * _WIDTH), round((y + height) * _HEIGHT)
    place = f'x="{left}" y="{top}"'
    size = f'width="{max(right - left, 1)}" height="{max(bottom - top, 1)}"'
    return f'<rect {place} {size} fill="{fill}" opacity="{opacity:.2f}"/>'


def _chart(title: str, shapes: list[str], left: str, right: str) -> str:
    label = '<text x="{}" y="{}" text-anchor="{}" font-size="11" fill="currentColor">{}</text>'
    return (
        f'<svg width="{_WIDTH + 2}" height="{_HEIGHT + 34}" role="img" aria-label="{title}">'
        + label.format(1, 11, "start", title)
        + f'<g transform="translate(1 17)" shape-rendering="crispEdges">{"".join(shapes)}'
        + f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#888"/></g>'
        + label.format(1, _HEIGHT + 30, "start", left)
        + label.format(_WIDTH + 1, _HEIGHT + 30, "end", right)
        + "</svg>"
    )


def _map(metrics: Metrics, shape: Index) -> str:
    if not metrics.cells:
        return ""
    rows, columns = math.prod(shape[:-1]), shape[-1]
    cell_rows, cell_columns = cell_size(shape)
    shapes = []
    for cell, count in sorted(metrics.cells.items()):
        top, left = cell // MAP_CELLS * cell_rows, cell % MAP_CELLS * cell_columns
        height, width = min(cell_rows, rows - top), min(cell_columns, columns - left)
        # Even one mismatch in a large cell must show.
        opacity = 0.3 + 0.7 * count / (height * width)
        shapes.append(_rectangle(left / columns, top / rows, width / columns, height / rows, _RED, opacity))
    return _chart(f"Mismatches in {rows:,} by {columns:,}", shapes, "column 0", f"{columns - 1:,}")


def _histogram(metrics: Metrics) -> str:
    bins = {number: count for number, count in metrics.histogram.items() if number}
    if not bins:
        return ""
    first, last, tallest = min(bins), max(bins), math.log1p(max(bins.values()))
    width = 1 / (last - first + 1)
    shapes = []
    for number, count in sorted(bins.items()):
        height = 0.95 * math.log1p(count) / tallest
        shapes.append(_rectangle((number - first) * width, 1 - height, 0.85 * width, height, _BLUE))
    return _chart("Absolute errors, log count", shapes, brief(bin_edges(first)[0]), brief(bin_edges(last)[1]))
