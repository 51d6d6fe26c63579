"""Lines up the names of two checkpoints, whose formats may differ in what they can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tensorclose._base.lazy import LazyTensor
from tensorclose._base.text import printable
from tensorclose._checkpoints.checkpoint import UNNAMED, Checkpoint
from tensorclose._checkpoints.trouble import Trouble
from tensorclose._reports.wording import listed


def line_up(actual: Checkpoint, expected: Checkpoint, prefixes: Sequence[str]) -> list[str]:
    """Change both in place, and return a remark for each kind of entry that one format cannot hold."""
    sides = (actual, expected), (expected, actual)
    for side in (actual, expected):
        _restore_ties(side)
        _rename(side, lambda name: _without(prefixes, name))
    for side, other in sides:
        _name_a_lone_array(side, other)
    steps = _leave_out_metadata, _fill_in_ties
    return [sentence for side, other in sides for step in steps for sentence in step(side, other)]


def line_up_baseline(baseline: Checkpoint, expected: Checkpoint, prefixes: Sequence[str]) -> list[str]:
    """Change a baseline in place to suit an `expected` that is lined up already, and return the remarks."""
    _restore_ties(baseline)
    _rename(baseline, lambda name: _without(prefixes, name))
    _name_a_lone_array(baseline, expected)
    return list(_fill_in_ties(expected, baseline))


def _without(prefixes: Sequence[str], name: str) -> str:
    for prefix in prefixes:
        name = name.removeprefix(prefix)
    return name


def _rename(side: Checkpoint, renamed: Callable[[str], str]) -> None:
    origins: dict[str, str] = {}
    for name in side.values:
        if (first := origins.setdefault(renamed(name), name)) != name:
            raise Trouble(side.files[0], f"without the prefix, {first} and {name} have the same name")
    side.values = {new: side.values[old] for new, old in origins.items()}
    side.ties = {renamed(name): renamed(first) for name, first in side.ties.items()}


def _name_a_lone_array(side: Checkpoint, other: Checkpoint) -> None:
    if list(side.values) == [UNNAMED] and len(names := other.tensor_names()) == 1:
        _rename(side, lambda _: names[0])


def _restore_ties(side: Checkpoint) -> None:
    """Give a value to each name that the file only lists as tied."""
    for name, first in side.ties.items():
        side.values.setdefault(name, side.values[first])


def _fill_in_ties(side: Checkpoint, other: Checkpoint) -> Iterator[str]:
    """Give `other` the names that it lacks only because its format stores a tied weight once.

    They are compared and not left out, since `--ignore` or a tolerance may apply to one name alone.
    """
    if other.holds_ties:
        return
    # For each of this side's tensors, what the other side has under the first name that they share.
    twins: dict[str | None, object] = {}
    for name, first in side.ties.items():
        if name in other.values:
            twins.setdefault(first, other.values[name])
    filled = {
        name: twins[side.ties[name]]
        for name in side.values
        if name not in other.values and side.ties.get(name) in twins
    }
    if filled:
        other.values |= filled
        yield _remark("Compared through a twin", other, "a tied weight only once", list(filled))


def _leave_out_metadata(side: Checkpoint, other: Checkpoint) -> Iterator[str]:
    """Drop the values that `other` lacks only because its format holds nothing but tensors."""
    names = [
        name
        for name, value in side.values.items()
        if name not in other.values and not isinstance(value, LazyTensor)
    ]
    if names and side.holds_metadata and not other.holds_metadata:
        for name in names:
            del side.values[name]
        yield _remark("Left out", other, "only tensors", names)


def _remark(done: str, side: Checkpoint, held: str, names: Sequence[str]) -> str:
    reason = f"since {printable(side.files[0].name)} can hold {held}"
    return f"{done}, {reason}: {listed(names)}"
