"""Iterators, and the views that `keys()`, `values()` and `items()` give."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, Set
from typing import Any

from tensorclose._base.classes import compares_by_identity
from tensorclose._base.containers import ITERATOR, SEQUENCE, VIEW, container_of
from tensorclose._base.contents import ArraySearch, held_by, holds_arrays, is_array_or_foreign
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.unpacking import by_name
from tensorclose._objects.agreement import hold_the_same
from tensorclose._objects.equality import are_plainly_equal
from tensorclose._pairs.base import ObjectPair
from tensorclose._walk.foreign.outer import OuterWalk, is_lenient, open_in_order, passing
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


def open_iterables(walk: OuterWalk, node: Node) -> Iterator[Step]:
    sides = node.actual, node.expected
    if node.actual is node.expected and ITERATOR.recognises(node.actual):
        if not is_lenient(walk, node):
            raise UnsupportedInputs("both sides are one iterator, which can be read only once.")
        return iter([passing(node)])
    if is_lenient(walk, node) and _are_equal_unread(walk, *sides):
        return iter([passing(node)])
    if all(isinstance(side, Set) for side in sides):
        return _open_sets(walk, node)
    if not all(container_of(side) in (ITERATOR, VIEW, SEQUENCE) for side in sides):
        raise UnsupportedInputs("an iterator or a view is compared only with another, or with a sequence.")
    ours, theirs = (_items_of(walk, node, side) for side in sides)
    # Names are strings, which `strict` would refuse outside a dataclass.
    node = node._replace(allows_equality=True)
    if (actual := by_name(ours)) and (expected := by_name(theirs)):
        return open_in_order(walk, node._replace(actual=actual, expected=expected), node.path)
    return walk.open_sequences(node._replace(actual=ours, expected=theirs))


def _are_equal_unread(walk: OuterWalk, actual: object, expected: object) -> bool:
    """Whether two are equal as objects, such as two samplers in one state, which need not end."""
    if ITERATOR.recognises(actual) and holds_arrays(actual):
        return hold_the_same(actual, expected, walk.options.equal_nan)
    # Their own `==` counts only if it has no array to misread.
    held = [*held_by(actual), *held_by(expected)]
    has_eq = not all(compares_by_identity(type(side)) for side in (actual, expected))
    return (
        has_eq and not ArraySearch(is_array_or_foreign).finds_in(held) and are_plainly_equal(actual, expected)
    )


def _open_sets(walk: OuterWalk, node: Node) -> Iterator[Step]:
    """Keys and items have no order, as in the mappings that they show."""
    sides = node.actual, node.expected
    are_items = [isinstance(side, ItemsView) for side in sides]
    if any(are_items) and not all(are_items):
        return iter([ObjectPair(*sides, id=node.path)])
    actual, expected = map(dict if all(are_items) else dict.fromkeys, sides)
    return walk.open_mappings(node._replace(actual=actual, expected=expected, allows_equality=True))


def _items_of(walk: OuterWalk, node: Node, iterable: Any) -> list[Any]:
    if not ITERATOR.recognises(iterable):
        return list(iterable)
    # Pairing by name has read all iterators but those in attributes.
    if (node.in_attributes or node.is_paired) and not walk.unpacker.has_read(iterable):
        raise UnsupportedInputs("reading an iterator in an object's attributes would change that object.")
    items, problem = walk.unpacker.given_by(iterable)
    if problem:
        raise UnsupportedInputs(problem)
    return items
