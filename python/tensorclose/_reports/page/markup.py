"""The small pieces of HTML that the parts of the page share."""

from __future__ import annotations

from html import escape

from tensorclose._base.text import printable

_LONGEST_TEXT = 4000


def escaped(words: str) -> str:
    """Words that may be a user's, as HTML in which neither markup nor a control character acts."""
    return escape(printable(words, _LONGEST_TEXT))


def percent(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def figure(title: str, note: str, content: str) -> str:
    caption = f"<figcaption><strong>{title}</strong> <span>{note}</span></figcaption>"
    return f"<figure>{caption}{content}</figure>"


def plot(description: str, content: str, height: int, left: int) -> str:
    """A drawing that fills the width but for `left` characters, in which its text keeps its size.

    Places across it are percentages, and labels lie outside its edges.
    """
    return (
        f'<div class="tc-plot" style="padding-left:min({left + 1}ch,55%)">'
        f'<svg role="img" aria-label="{description}" style="height:{height}px">{content}</svg></div>'
    )


def stretched(width: float, height: float, content: str) -> str:
    """Shapes in units of their own, stretched over a whole plot."""
    return f'<svg viewBox="0 0 {width} {height}" preserveAspectRatio="none">{content}</svg>'


def left_label(y: str, words: str) -> str:
    return f'<text x="-7" y="{y}" dy=".35em" text-anchor="end">{words}</text>'


def bottom_label(x: str, words: str, anchor: str = "middle") -> str:
    tick = f'<line class="tc-axis" x1="{x}" x2="{x}" y1="100%" y2="100%" transform="translate(0 2)"/>'
    return f'{tick}<text x="{x}" y="100%" dy="16" text-anchor="{anchor}">{words}</text>'


def legend(entries: dict[str, str]) -> str:
    """The meaning of each swatch, by the swatch's name in the style sheet."""
    keys = (f'<span><i class="tc-key-{swatch}"></i>{meaning}</span>' for swatch, meaning in entries.items())
    return f'<div class="tc-legend">{"".join(keys)}</div>'
