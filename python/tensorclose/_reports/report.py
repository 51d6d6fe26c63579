"""What `compare` returns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, cast

from tensorclose._base.cause import Cause
from tensorclose._base.indices import Index
from tensorclose._base.paths import dotted, without_arrays
from tensorclose._base.text import shown
from tensorclose._base.vocabulary import CauseKind, Status
from tensorclose._metrics.metrics import MAP_CELLS, Metrics, bin_edges, cell_size
from tensorclose._reports import text
from tensorclose._reports.finding import Finding, LateFinding
from tensorclose._reports.hints import hint_holds, without_hint


@dataclass(frozen=True, slots=True)
class Stats:
    """The metrics of one leaf, over the elements that the mask keeps.

    From `max_abs` to `snr_db`, and in the histogram, only pairs of finite values count. A metric that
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
    """One leaf, or one structural failure.

    Attributes:
        path: The keys and indices that lead to it.
        status: "close", or what differs: "values", "shape", "dtype", "device", "layout", "stride", "type",
            "length", "missing", "extra", "keys", "placements", "mesh", "replicas", "ranks", "mutated" or
            "unstable".
        stats: Its metrics, where it has values to compare.
        causes: Why it differs, where that could be confirmed.
        actual_path: Actual's own path, where `rename`, `match` or a file's dotted names make it another.
    """

    path: tuple[Any, ...]
    status: Status
    stats: Stats | None
    causes: tuple[Cause, ...]
    actual_path: tuple[Any, ...] | None = None

    @property
    def ok(self) -> bool:
        return self.status is Status.CLOSE


class Report:
    """A comparison as a value. It is true if everything is close, and it keeps no tensor alive."""

    def __init__(self, findings: Sequence[Finding | LateFinding]) -> None:
        self._entries = [
            # A failure may hold the value of an unmatched key.
            each._replace(path=without_arrays(each.path), failure=None) if isinstance(each, Finding) else each
            for each in findings
        ]
        if not hint_holds(each for each in self._entries if isinstance(each, Finding) and not each.is_close):
            self._entries = [
                without_hint(each) if isinstance(each, Finding) else each for each in self._entries
            ]

    @cached_property
    def _findings(self) -> list[Finding]:
        self._entries = [each if isinstance(each, Finding) else each() for each in self._entries]
        return cast(list[Finding], self._entries)

    def __getstate__(self) -> dict[str, Any]:
        # A late finding refers to Rust's own record, which cannot be pickled.
        return vars(self) | {"_entries": self._findings}

    @property
    def ok(self) -> bool:
        return all(each.is_close for each in self._entries if isinstance(each, Finding))

    @cached_property
    def items(self) -> tuple[Item, ...]:
        """Every leaf, in expected's own order."""
        return tuple(map(_item, self._findings))

    @property
    def failures(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if not item.ok) if not self.ok else ()

    def raise_if_failed(self) -> None:
        """Raise an `AssertionError` with the report's text, unless everything is close."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON: NaN, infinities and complex numbers are strings, and a slice is `[start, stop]`."""
        return {
            "ok": self.ok,
            "items": [
                {
                    "path": _path_as_json(item.path),
                    "name": dotted(item.path),
                    "ok": item.ok,
                    "status": item.status.value,
                    "detail": " ".join([finding.detail, *finding.objections, *finding.remarks]).strip(),
                    "stats": _as_json(item.stats),
                    "causes": _as_json(item.causes),
                }
                | ({} if item.actual_path is None else {"actual_path": _path_as_json(item.actual_path)})
                for item, finding in zip(self.items, self._findings, strict=True)
            ],
        }

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(line.text for line in text.lines(self._table()))

    # `assert compare(...)` shows the repr, so that explains as well.
    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._html()

    def _html(self, remarks: Sequence[str] = ()) -> str:
        # Few reports are ever drawn.
        from tensorclose._reports.page.document import fragment

        return fragment(self._table(), self._findings, remarks)

    def _table(self) -> text.Table:
        return text.tabulate(self._findings)


class RemarkedReport(Report):
    """A report whose text ends in remarks on how the comparison was made."""

    def __init__(self, findings: Sequence[Finding | LateFinding], remarks: Sequence[str]) -> None:
        super().__init__(findings)
        self._remarks = remarks

    def _table(self) -> text.Table:
        table = super()._table()
        return table._replace(footer=[*table.footer, *self._remarks])


def _item(finding: Finding) -> Item:
    stats = finding.metrics and _stats(finding.metrics, finding.shape)
    return Item(finding.path, finding.status, stats, finding.causes, finding.actual_path)


def _stats(metrics: Metrics, shape: Index) -> Stats:
    max_abs, max_rel = metrics.max_abs, metrics.max_rel
    rel_l2 = metrics.rel_l2 if max_abs else None
    return Stats(
        numel=metrics.numel,
        mismatches=metrics.mismatches,
        nonfinite_mismatches=metrics.nonfinite_mismatches,
        max_abs=max_abs and max_abs.value,
        max_abs_index=max_abs and max_abs.index,
        max_rel=max_rel and max_rel.value,
        max_rel_index=max_rel and max_rel.index,
        max_ulps=metrics.max_ulps,
        rel_l2=rel_l2,
        cosine=metrics.cosine,
        snr_db=None if rel_l2 is None else -20 * math.log10(rel_l2) if rel_l2 else math.inf,
        passing_atol=metrics.passing_atol,
        region=tuple(slice(first, last + 1) for first, last in metrics.region)
        if metrics.mismatches
        else None,
        worst=tuple((each.index, each.actual, each.expected) for each in metrics.worst),
        histogram=tuple((*bin_edges(number), count) for number, count in sorted(metrics.histogram.items())),
        mismatch_map=_grid(metrics.cells, shape) if metrics.cells else None,
    )


def _grid(cells: Mapping[int, int], shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    cell_rows, cell_columns = cell_size(shape)
    rows, columns = -(-math.prod(shape[:-1]) // cell_rows), -(-math.prod(shape[-1:]) // cell_columns)
    return tuple(
        tuple(cells.get(row * MAP_CELLS + column, 0) for column in range(columns)) for row in range(rows)
    )


def _path_as_json(path: tuple[Any, ...]) -> list[str | int]:
    return [key if type(key) in (str, int) else shown(key, str) for key in path]


def _as_json(value: object) -> Any:
    if isinstance(value, Stats | Cause):
        return {field.name: _as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, CauseKind):
        return value.value
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, slice):
        return [value.start, value.stop]
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value
