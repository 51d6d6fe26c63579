"""A whole report: as a fragment for a notebook, and as a file of its own."""

from __future__ import annotations

from collections.abc import Sequence

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.layers_body import model_body
from tensorclose._reports.page.listing import Listing
from tensorclose._reports.page.markup import escaped
from tensorclose._reports.page.rows import expandable_row, head
from tensorclose._reports.page.style import style_sheet
from tensorclose._reports.text import COLUMNS, Table, with_baseline

# The last two keep a notebook from typesetting a key with dollar signs as mathematics.
_CLASSES = "tc-report tex2jax_ignore mathjax_ignore"
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    '<meta name="color-scheme" content="light dark">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    "<style>body{max-width:1120px;margin:24px auto;padding:0 16px;font:13px system-ui,sans-serif}"
    "header{opacity:.72;overflow-wrap:anywhere}</style>"
)


def fragment(table: Table, findings: Sequence[Finding], remarks: Sequence[str] = ()) -> str:
    """A report that can stand within any page. `findings` are those that the table was made from."""
    body, limits = model_body(table.by_depth) if table.by_depth else _plain_body(table, findings)
    notes = [f"<p>{escaped(line)}</p>" for line in (*table.footer, *remarks)]
    notes += [f'<p class="tc-note">{line}</p>' for line in limits]
    return (
        f'<div class="{_CLASSES}">{style_sheet()}<h2>{escaped(table.title)}</h2>{body}'
        f'<div class="tc-footer">{"".join(notes)}</div></div>'
    )


def document(title: str, content: str) -> str:
    """A file that holds some fragments, and follows the system's light or dark colours."""
    return (
        f'<!doctype html><html lang="en">{_HEAD}<title>{escaped(title)}</title>'
        f"<body><header>{escaped(title)}</header><main>{content}</main></body></html>\n"
    )


def _plain_body(table: Table, findings: Sequence[Finding]) -> tuple[str, list[str]]:
    """The table's rows, and then every failure if those rows fold some or leave some out."""
    if not table.rows:
        return "", []
    failures = sorted((each for each in findings if not each.is_close), key=lambda each: -each.severity)
    listing = Listing(failures, range(len(failures)))
    parts = [head([*COLUMNS, *["baseline"] * listing.has_baseline])]
    for number, row in enumerate(table.rows):
        if row.cells[0] != (name := name_of(row.finding.path)) and row.finding.metrics:
            row = row._replace(sentences=[*row.sentences, f"What follows is of the worst, {name}."])
        shown = with_baseline(row) if listing.has_baseline else row
        parts.append(expandable_row(shown, has_drawings=True, is_open=number == 0))
    if len(table.rows) == len(failures):
        return "".join(parts), []
    parts.append(f"<h3>Every failure, worst first</h3>{listing.entries(range(len(failures)), 'item')}")
    return "".join(parts), list(listing.limits())
