"""The chart of a model's error against depth, with the baseline's beside it and the first failure marked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tensorclose._base.paths import name_of
from tensorclose._reports.finding import Finding
from tensorclose._reports.page.blocks import bands, block_labels, blocks_of
from tensorclose._reports.page.error_axis import ErrorAxis, baseline_error_of, charted_error
from tensorclose._reports.page.listing import Listing
from tensorclose._reports.page.markup import escaped, figure, legend, percent, plot, stretched
from tensorclose._reports.page.rows import error_in_words
from tensorclose._reports.wording import brief, counted

# More findings than this share marks, each of which shows the worst of its neighbours.
_MOST_MARKS = 300
_MOST_LARGE_MARKS = 100
# The width of a chart in the units of its lines.
_WIDTH = 1000
# The characters that the labels of the errors take. It is fixed, so that two charts line up.
_LEFT = 8


class _Mark(NamedTuple):
    place: int
    finding: Finding
    # A share of the width, and pixels from the top.
    x: float
    y: float


def depth_chart(title: str, noun: str, findings: Sequence[Finding], places: range, listing: Listing) -> str:
    """The figure for the findings at some places, whose marks lead to their rows in the listing."""
    section = [findings[place] for place in places]
    axis, blocks = ErrorAxis(section), blocks_of(section)
    first = next((place for place in places if not findings[place].is_close), None)
    step = -(-len(places) // _MOST_MARKS)
    marks = [
        _Mark(
            place,
            findings[place],
            (place - places.start + 0.5) / len(places),
            axis.y(charted_error(findings[place])),
        )
        for place in _charted(findings, places, step, first)
    ]
    baseline = _baseline(marks, axis)
    lines = stretched(_WIDTH, axis.height, baseline + _traces(marks))
    size = 7 if len(marks) <= _MOST_LARGE_MARKS else 4
    dots = "".join(_dot(mark, size, listing.anchor_of(mark.place)) for mark in marks)
    drawing = f'{bands(blocks)}{axis.grid()}{lines}<g class="tc-marks">{dots}</g>'
    flag = ""
    for mark in marks:
        if mark.place == first:
            drawing += _pointer(mark)
            flag = _beside_plot(_flag(mark, listing.anchor_of(mark.place)))

    ends = "".join(f"<span>{escaped(name_of(each.path))}</span>" for each in section[:1] + section[1:][-1:])
    below = f'{block_labels(blocks)}<div class="tc-ends">{ends}</div>'
    keys = {"close": "close", "failed": "differs"} | ({"baseline": "baseline"} if baseline else {})
    note = f"relative L2 error of {counted(len(places), noun)}, in running order"
    if step > 1:
        note += f"; a mark shows the worst of {step:,}"
    drawn = plot(f"{title}: {note}", drawing, axis.height, _LEFT)
    return figure(title, note, flag + drawn + _beside_plot(below + legend(keys)))


def _charted(findings: Sequence[Finding], places: range, step: int, first: int | None) -> list[int]:
    """The first failure, and the worst of each `step` findings."""
    charted = set() if first is None else {first}
    for start in range(0, len(places), step):
        run = places[start : start + step]
        charted.add(max(run, key=lambda place: (not findings[place].is_close, findings[place].severity)))
    return sorted(charted)


def _path(classes: str, steps: Iterable[str]) -> str:
    drawn = "".join(steps)
    return f'<path class="{classes}" d="{drawn}"/>' if drawn else ""


def _point(x: float, y: float) -> str:
    return f"{x * _WIDTH:.1f} {y}"


def _traces(marks: Sequence[_Mark]) -> str:
    """The line through the marks. Each piece has the colour of the mark that it leads to."""
    pieces: dict[bool, list[str]] = {True: [], False: []}
    for one, other in pairwise(mark for mark in marks if mark.finding.metrics):
        pieces[other.finding.is_close].append(f"M{_point(one.x, one.y)}L{_point(other.x, other.y)}")
    return _path("tc-trace", pieces[True]) + _path("tc-trace tc-failed", pieces[False])


def _baseline(marks: Sequence[_Mark], axis: ErrorAxis) -> str:
    errors = [(mark.x, baseline_error_of(mark.finding)) for mark in marks]
    points = [_point(x, axis.y(error)) for x, error in errors if error is not None]
    if len(points) == 1:
        return _path("tc-baseline", [f"M{points[0]}m-30 0h60"])
    return _path("tc-baseline", (f"{'L' if number else 'M'}{point}" for number, point in enumerate(points)))


def _dot(mark: _Mark, size: int, anchor: str) -> str:
    """A circle for what is close and a diamond for what is not, so that colour is not the only sign."""
    finding, x = mark.finding, percent(mark.x)
    words = [f"{name_of(finding.path)}: {finding.status}", *error_in_words(finding)]
    if (baseline := baseline_error_of(finding)) is not None:
        words.append(f"baseline {brief(baseline)}")
    tip = f"<title>{escaped(', '.join(words))}</title>"
    if finding.is_close:
        dot = f'<circle cx="{x}" cy="{mark.y}" r="{size * 0.45:.1f}">{tip}</circle>'
    else:
        dot = f'<rect x="{x}" y="{mark.y}" width="{size}" height="{size}">{tip}</rect>'
    # The keyboard reaches the rows themselves, without a stop at every mark.
    return f'<a href="#{anchor}" tabindex="-1">{dot}</a>' if anchor else dot


def _pointer(mark: _Mark) -> str:
    """A ring round the first failure, and a line up to its flag."""
    x, radius = percent(mark.x), 9
    return (
        f'<g class="tc-first"><line x1="{x}" x2="{x}" y1="-5" y2="{mark.y - radius:.1f}"/>'
        f'<circle cx="{x}" cy="{mark.y}" r="{radius}"/></g>'
    )


def _flag(mark: _Mark, anchor: str) -> str:
    """The name of the first failure, which extends toward the side that has more room."""
    is_leftward = mark.x > 0.5
    name = escaped(name_of(mark.finding.path))
    before = percent(1 - mark.x if is_leftward else mark.x)
    return (
        f'<div class="tc-flag{" tc-leftward" * is_leftward}"><i style="flex:0 1 calc({before} - 10px)"></i>'
        f'<a href="#{anchor}">first failure: <strong><bdi>{name}</bdi></strong></a></div>'
    )


def _beside_plot(content: str) -> str:
    return f'<div class="tc-beside-plot" style="padding-left:{_LEFT + 1}ch">{content}</div>'
