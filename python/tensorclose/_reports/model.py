"""What `compare` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from tensorclose._causes.evidence import Cause
from tensorclose._figures import MAP_CELLS, Figures, bin_edges, cell_size
from tensorclose._paths import dotted, without_arrays
from tensorclose._reports import html, text
from tensorclose._reports.findings import Finding


@dataclass(frozen=True, slots=True)
class Stats:
    """The figures of one leaf, over the elements that the mask keeps.

    From `max_abs` to `snr_db`, and in the histogram, only pairs of finite values count. A figure that
    does not exist is None.

    Attributes:
        numel: The elements compared.
        mismatches: Those that fail the elementwise rule.
        nonfinite_mismatches: Those of them in which a value is NaN or infinite.
        max_abs: The greatest `|actual - expected|`, first reached at `max_abs_index`.
        max_rel: The greatest `|actual - expected| / |expected|` where expected is not 0.
        max_ulps: The greatest distance in representable values, for floats of one dtype.
        rel_l2: `‖actual - expected‖ / ‖expected‖`.
        cosine: The cosine similarity.
        snr_db: `-20 * log10(rel_l2)`.
        passing_atol: The least `atol` that passes at the `rtol` in force, rounded up to two digits.
        region: The box around the mismatches, as slices to index with.
        worst: Index, actual and expected of the five worst elements, mismatches first.
        histogram: `(low, high, count)` for the absolute errors that are 0, and for each power of two.
        mismatch_map: The mismatches in a grid of up to 32 by 32 cells. All dimensions but the last are rows.
    """

    numel: int
    mismatches: int
    nonfinite_mismatches: int
    max_abs: float | None
    max_abs_index: tuple[int, ...] | None
    max_rel: float | None
    max_rel_index: tuple[int, ...] | None
    max_ulps: int | None
    rel_l2: float | None
    cosine: float | None
    snr_db: float | None
    passing_atol: float | None
    region: tuple[slice, ...] | None
    worst: tuple[tuple[tuple[int, ...], complex, complex], ...]
    histogram: tuple[tuple[float, float, int], ...]
    mismatch_map: tuple[tuple[int, ...], ...] | None


@dataclass(frozen=True, slots=True)
class Item:
    """One leaf, or one fault in the structure.

    Attributes:
        path: The keys and indices that lead to it.
        status: "close", or what differs: "values", "shape", "dtype", "device", "layout", "stride", "type",
            "length", "missing", "extra", "keys", "placements", "mesh", "replicas" or "ranks".
        stats: Its figures, where it has values to compare.
        causes: Why it differs, where that could be confirmed.
    """

    path: tuple[Any, ...]
    status: str
    stats: Stats | None
    causes: tuple[Cause, ...]

    @property
    def ok(self) -> bool:
        return self.status == "close"


class Report:
    """A comparison as a value. It is true if everything is close, and it keeps no tensor alive."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._findings = [finding._replace(path=without_arrays(finding.path)) for finding in findings]

    @property
    def ok(self) -> bool:
        return all(finding.status == "close" for finding in self._findings)

    @cached_property
    def items(self) -> tuple[Item, ...]:
        """Every leaf, in expected's own order."""
        return tuple(
            Item(each.path, each.status, each.figures and _stats(each.figures, each.shape), each.causes)
            for each in self._findings
        )

    @property
    def failures(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if not item.ok)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON: NaN, infinities and complex numbers are strings, and a slice is `[start, stop]`."""
        return {
            "ok": self.ok,
            "items": [
                {
                    "path": [key if type(key) in (str, int) else str(key) for key in item.path],
                    "name": dotted(item.path),
                    "ok": item.ok,
                    "status": item.status,
                    "detail": " ".join([finding.detail, *finding.remarks]).strip(),
                    "stats": _as_json(item.stats),
                    "causes": _as_json(item.causes),
                }
                for item, finding in zip(self.items, self._findings, strict=True)
            ],
        }

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return text.render(self._table())

    # `assert compare(...)` shows the repr, so that explains as well.
    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html.render(self._table())

    def _table(self) -> text.Table:
        return text.tabulate(self._findings)


def _stats(figures: Figures, shape: tuple[int, ...]) -> Stats:
    rel_l2 = figures.rel_l2 if figures.max_abs else None
    max_abs: tuple[float | None, tuple[int, ...] | None] = figures.max_abs or (None, None)
    max_rel: tuple[float | None, tuple[int, ...] | None] = figures.max_rel or (None, None)
    return Stats(
        figures.numel,
        figures.mismatches,
        figures.nonfinite_mismatches,
        *max_abs,
        *max_rel,
        figures.max_ulps,
        rel_l2,
        figures.cosine,
        None if rel_l2 is None else -20 * math.log10(rel_l2) if rel_l2 else math.inf,
        figures.passing_atol,
        tuple(slice(first, last + 1) for first, last in figures.region) if figures.mismatches else None,
        tuple(entry[1:] for entry in figures.worst),
        tuple((*bin_edges(number), count) for number, count in sorted(figures.histogram.items())),
        _grid(figures.cells, shape) if figures.cells else None,
    )


def _grid(cells: dict[int, int], shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    cell_rows, cell_columns = cell_size(shape)
    rows, columns = -(-math.prod(shape[:-1]) // cell_rows), -(-math.prod(shape[-1:]) // cell_columns)
    return tuple(
        tuple(cells.get(row * MAP_CELLS + column, 0) for column in range(columns)) for row in range(rows)
    )


def _as_json(value: object) -> Any:
    if isinstance(value, Stats | Cause):
        return {field.name: _as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, slice):
        return [value.start, value.stop]
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value
