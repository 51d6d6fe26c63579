"""Lines up the names of two checkpoints, whose formats may differ in what they can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tensorclose._checkpoints.model import UNNAMED, Checkpoint, Trouble
from tensorclose._paths import printable
from tensorclose._reports.wording import listed
from tensorclose._stored import StoredTensor


def line_up(actual: Checkpoint, expected: Checkpoint, prefixes: Sequence[str]) -> list[str]:
    """Changes both, and returns a sentence for each kind of entry that it has left out."""
    sides = (actual, expected), (expected, actual)
    for side in (actual, expected):
        _rename(side, lambda name: _without(prefixes, name))
    for side, other in sides:
        _name_a_lone_array(side, other)
        _restore_ties(side, other)
    return [sentence for side, other in sides for sentence in _leave_out(side, other)]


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
    side.ties = {renamed(name): list(map(renamed, others)) for name, others in side.ties.items()}


def _name_a_lone_array(side: Checkpoint, other: Checkpoint) -> None:
    if list(side.values) == [UNNAMED] and len(names := other.tensor_names()) == 1:
        _rename(side, lambda _: names[0])


def _restore_ties(side: Checkpoint, other: Checkpoint) -> None:
    for name, (kept, *_) in side.ties.items():
        if name not in side.values and name in other.values:
            side.values[name] = side.values[kept]


def _leave_out(side: Checkpoint, other: Checkpoint) -> Iterator[str]:
    unmatched = [name for name in side.values if name not in other.values]
    metadata = [name for name in unmatched if not isinstance(side.values[name], StoredTensor)]
    tied = [name for name in unmatched if any(twin in other.values for twin in side.ties.get(name, ()))]
    for names, could_hold, what in (
        (metadata, other.holds_metadata or not side.holds_metadata, "only tensors"),
        (tied, other.holds_ties, "a tied weight only once"),
    ):
        if names and not could_hold:
            for name in names:
                del side.values[name]
            reason = f"since {printable(other.files[0].name)} can hold {what}"
            yield f"Left out, {reason}: {listed([printable(name) for name in names])}"
