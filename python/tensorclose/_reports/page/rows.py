"""One finding on the page: a row that opens, or a plain line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tensorclose._base.paths import name_of
from tensorclose._metrics.metrics import Element, Metrics
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.heat_map import heat_map
from tensorclose._reports.page.heat_scale import HeatScale
from tensorclose._reports.page.histogram import histogram
from tensorclose._reports.page.markup import escaped, figure
from tensorclose._reports.text import Row
from tensorclose._reports.wording import brief, told_apart


def head(columns: Iterable[str]) -> str:
    return f'<div class="tc-head">{_spans(columns)}</div>'


def expandable_row(row: Row, has_drawings: bool, is_open: bool, anchor: str = "") -> str:
    """A row's cells, which open to the rest. A link to `anchor` opens it too."""
    finding = row.finding
    causes = {cause.text for cause in finding.causes}
    body = [
        ('<p class="tc-cause">' if sentence in causes else "<p>") + f"{escaped(sentence)}</p>"
        for sentence in row.sentences
    ]
    # The cells and the sentences say all that there is to say of a single number.
    if finding.metrics and finding.shape:
        body.append(f'<p class="tc-note">{" &middot; ".join(_facts(finding, finding.metrics))}</p>')
        body.append(_figures(finding, finding.metrics, has_drawings))
    target = f' id="{anchor}"' if anchor else ""
    return (
        f'<details class="tc-row{" tc-failed" * (not finding.is_close)}"{" open" * is_open}>'
        f'<summary>{_spans(row.cells)}</summary><div class="tc-body"{target}>{"".join(body)}</div></details>'
    )


def plain_line(finding: Finding) -> str:
    """The least that lets a finding be found: its name, status, error and kinds of cause."""
    words = [finding.status.value, *(cause.kind.value for cause in finding.causes)]
    words += error_in_words(finding)
    name = name_of(finding.path)
    # A name in a script that runs from right to left must not carry the rest of the line with it.
    shown = escaped(name) if name.isascii() else f"<bdi>{escaped(name)}</bdi>"
    return f'<div class="tc-line">{shown}: {", ".join(words)}</div>'


def error_in_words(finding: Finding) -> Iterator[str]:
    if finding.metrics and finding.metrics.max_abs:
        yield f"rel L2 {brief(finding.metrics.rel_l2)}"
    if finding.metrics and finding.metrics.nonfinite_mismatches:
        yield "NaN or infinite"


def _spans(cells: Iterable[str]) -> str:
    return "".join(f"<span>{escaped(cell)}</span>" for cell in cells)


def _facts(finding: Finding, metrics: Metrics) -> Iterator[str]:
    yield f"shape {list(finding.shape)}"
    if metrics.are_equal:
        yield "exactly equal"
        return
    if metrics.max_rel:
        yield f"max rel {brief(metrics.max_rel.value)}"
    if metrics.max_ulps:
        yield f"max ULPs {metrics.max_ulps:,}"
    if metrics.cosine is not None:
        yield f"cosine {metrics.cosine:.6f}"
    if metrics.nonfinite_mismatches:
        yield f"{metrics.nonfinite_mismatches:,} NaN or infinite"


def _figures(finding: Finding, metrics: Metrics, has_drawings: bool) -> str:
    if metrics.are_equal or (finding.is_close and not has_drawings):
        return ""
    if not has_drawings:
        return _worst(metrics)
    scale = HeatScale.of(metrics)
    beside = histogram(metrics, scale) + _worst(metrics)
    return f'<div class="tc-figures">{heat_map(metrics, finding.shape, scale)}<div>{beside}</div></div>'


def _worst(metrics: Metrics) -> str:
    lines = ["<tr><th>index</th><th>actual</th><th>expected</th><th>error</th></tr>"]
    for rank, element in enumerate(metrics.worst):
        # Mismatches come first, and those that are not finite before the others.
        if rank < metrics.mismatches or element.error:
            lines.append(_element(element, is_finite=rank >= metrics.nonfinite_mismatches))
    return figure("Worst elements", "", f"<table>{''.join(lines)}</table>")


def _element(element: Element, is_finite: bool) -> str:
    error = brief(element.error) if is_finite else ""
    cells = str(list(element.index)), *told_apart(element.actual, element.expected), error
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
