"""Two of torch's modules, which are compared by their state."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any

from tensorclose._base.containers import MODULE
from tensorclose._base.contents import ArraySearch, holds_arrays, is_numeric_data
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.text import printable, shown
from tensorclose._base.unpacking import state_of
from tensorclose._objects.agreement import ROUNDING
from tensorclose._objects.modules import ORDER, SettingsAgreement, settings_of, unsaved_buffers
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.refusal import Refusal
from tensorclose._walk.foreign.outer import OuterWalk, passing
from tensorclose._walk.walk import Leaf, Node, Step

__tracebackhide__ = True

SETTINGS = "(settings)"
_ABSENT = object()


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
    unmatched = states[0].keys() ^ states[1].keys()
    if not all(walk.ignores((*node.path, name)) for name in unmatched) or walk.ignores(
        (*node.path, SETTINGS)
    ):
        return
    # Modules with equal states may still compute different things. But a setting that differs may be a mere
    # cache, so this is a refusal, and no mismatch.
    if difference := _difference_in_settings(walk, node, buffers):
        problem = f"The modules differ outside their states: {printable(difference)}."
        yield Refusal(
            f"{problem} To compare only those, pass state_dict() of each.", id=(*node.path, SETTINGS)
        )
    elif walk.options.ignore and not states[1]:
        # Without a leaf, `ignore` would seem to have left nothing to compare.
        yield passing(node.child(SETTINGS, None, None))


def _difference_in_settings(walk: OuterWalk, node: Node, buffers: list[dict[str, object]]) -> str:
    """The first setting that cannot be shown to be the same, in words; empty if there is none."""
    sides = node.actual, node.expected
    ours, theirs = (
        settings_of(side) | dict.fromkeys(unsaved, "a buffer")
        for side, unsaved in zip(sides, buffers, strict=True)
    )
    inner = node._replace(allows_equality=True, in_attributes=True)

    def are_close(one: object, other: object) -> bool:
        return all(map(_is_close, walk.paired(walk.ends_below(inner.child(name, one, other)))))

    is_exact = walk.options.bitwise or (walk.options.rtol == 0 and not walk.options.atol)
    agreement = SettingsAgreement(sides, are_close, rtol=0 if is_exact else ROUNDING)
    for name in theirs | ours:
        if walk.ignores((*node.path, name)):
            continue
        one, other = ours.get(name, _ABSENT), theirs.get(name, _ABSENT)
        if name.endswith(ORDER) and _ABSENT not in (one, other):
            one, other = _shared(one, other), _shared(other, one)
        if not agreement.holds(one, other):
            return _worded(name, one, other)
    return ""


def _shared(children: Any, others: Any) -> list[str]:
    """The names of children that both sides have. Any other has settings that are absent, or ignored."""
    return list(filter(set(others).__contains__, children))


def _worded(name: str, *sides: object) -> str:
    if all(map(ArraySearch(is_numeric_data).finds_in, sides)):
        return f"the arrays in {name} are not close, or what is beside them differs"
    one, other = (_described(side) for side in sides)
    if one == other:
        return f"{name} cannot be shown to be the same"
    return f"{name} is {one} in actual, and {other} in expected"


def _described(setting: object) -> str:
    if holds_arrays(setting):
        return "an array"
    if isinstance(setting, type | FunctionType | BuiltinFunctionType):
        return setting.__name__
    return "absent" if setting is _ABSENT else shown(setting, reprlib.repr)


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
