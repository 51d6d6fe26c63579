"""Two of torch's modules, which are compared by their state."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._base.containers import MODULE
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.text import printable
from tensorclose._base.unpacking import state_of
from tensorclose._objects.modules import loose_arrays, settings_of, unsaved_buffers
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.refusal import Refusal
from tensorclose._walk.foreign.outer import OuterWalk, passing
from tensorclose._walk.walk import Leaf, Node, Step

__tracebackhide__ = True

SETTINGS = "(settings)"


def open_modules(walk: OuterWalk, node: Node) -> Iterator[Step]:
    sides = node.actual, node.expected
    if not all(map(MODULE.recognises, sides)):
        raise UnsupportedInputs("a module is compared only with a module or a checkpoint. Use state_dict().")
    if node.actual is node.expected and node.allows_equality:
        # Such as the model that has made both results.
        yield passing(node)
        return
    states = [state_of(side) for side in sides]
    # A module's extra state may hold strings, which `strict` would refuse outside a dataclass.
    inner = node._replace(actual=states[0], expected=states[1], allows_equality=True, in_attributes=True)
    yield from walk.open_mappings(inner)
    ours, theirs = buffers = list(map(unsaved_buffers, sides, states))
    yield from (inner.child(name, ours[name], theirs[name]) for name in theirs if name in ours)
    # Keys that differ have said already that the modules are built differently.
    if states[0].keys() != states[1].keys() or walk.ignores((*node.path, SETTINGS)):
        return
    # Equal states then do not show that the modules are the same. Nor need they differ: it may be a cache.
    for difference in _differences_beside_state(walk, node, buffers):
        problem = f"The modules differ outside their states: {difference}."
        yield Refusal(
            f"{problem} To compare only those, pass state_dict() of each.", id=(*node.path, SETTINGS)
        )
        return


def _differences_beside_state(walk: OuterWalk, node: Node, buffers: list[dict[str, object]]) -> Iterator[str]:
    sides = node.actual, node.expected
    arrays = [loose_arrays(side) for side in sides]
    ours, theirs = (
        settings_of(side, [*one, *other]) for side, one, other in zip(sides, buffers, arrays, strict=True)
    )
    for name in theirs | ours:
        if ours.get(name) != theirs.get(name) and not walk.ignores((*node.path, name)):
            one, other = (printable(side.get(name, "absent")) for side in (ours, theirs))
            yield f"{printable(name)} is {one} in actual, and {other} in expected"
    attached = node._replace(is_attached=True, in_attributes=True)
    for name in filter(arrays[0].__contains__, arrays[1]):
        leaves = walk.paired(walk.ends_below(attached.child(name, arrays[0][name], arrays[1][name])))
        if not all(map(_is_close, leaves)):
            yield f"the arrays in {printable(name)} are not close"


def _is_close(leaf: Leaf) -> bool:
    """Whether a leaf that no report shows is sure to be close. A DTensor is not: it would take all ranks."""
    try:
        if isinstance(leaf, ArrayPair):
            if is_dtensor(leaf.actual) or is_dtensor(leaf.expected) or leaf.attribute_failure():
                return False
            return not leaf.has_values or leaf.meets_criteria()
        if isinstance(leaf, ErrorMeta):
            return False
        leaf.compare()
    except ErrorMeta:
        return False
    return True
