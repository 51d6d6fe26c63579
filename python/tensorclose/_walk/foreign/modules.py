"""Two of torch's modules, which are compared by their state."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._base.containers import MODULE
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.text import printable
from tensorclose._base.unpacking import state_of
from tensorclose._objects.modules import settings_of, unsaved_arrays
from tensorclose._pairs.refusal import Refusal
from tensorclose._walk.foreign.outer import OuterWalk, passing
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True

SETTINGS = "(settings)"


def open_modules(walk: OuterWalk, node: Node) -> Iterator[Step]:
    sides = node.actual, node.expected
    if not all(map(MODULE.recognises, sides)):
        raise UnsupportedInputs("a module is compared only with a module or a checkpoint. Use state_dict().")
    if node.actual is node.expected and node.in_dataclass:
        # Such as the model that has made both results.
        yield passing(node)
        return
    states = [state_of(side) for side in sides]
    # A module's extra state may hold strings, which `strict` would refuse outside a dataclass.
    inner = node._replace(actual=states[0], expected=states[1], in_dataclass=True, in_attributes=True)
    yield from walk.open_mappings(inner)
    ours, theirs = unsaved = list(map(unsaved_arrays, sides, states))
    inner = inner._replace(is_attached=True)
    yield from (inner.child(name, ours[name], theirs[name]) for name in theirs if name in ours)
    # Keys that differ have said already that the modules are built differently.
    if states[0].keys() == states[1].keys() and not walk.ignores((*node.path, SETTINGS)):
        yield from _unlike_settings(walk, node, *map(settings_of, sides, unsaved))


def _unlike_settings(
    walk: OuterWalk, node: Node, ours: dict[str, str], theirs: dict[str, str]
) -> Iterator[Step]:
    """A refusal if a setting differs, since equal states then do not show that the modules are the same."""
    for name in theirs | ours:
        if ours.get(name) != theirs.get(name) and not walk.ignores((*node.path, name)):
            one, other = (printable(side.get(name, "absent")) for side in (ours, theirs))
            problem = (
                f"The modules are built differently: {printable(name)} is {one} in actual, and {other} "
                "in expected. To compare only their states, pass state_dict() of each."
            )
            yield Refusal(problem, id=(*node.path, SETTINGS))
            return
