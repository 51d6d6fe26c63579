"""Labelled arrays and tables. Tolerances reach their values, and never their labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensorclose._arrays.attributes import Attribute
from tensorclose._arrays.host import HostArray
from tensorclose._base.containers import LABELLED, foreign_kind
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.libraries import is_among, is_array
from tensorclose._base.text import printable
from tensorclose._base.vocabulary import Status
from tensorclose._objects.cells import Cells, Flags, is_same_label
from tensorclose._objects.labelled import COLUMNS, Parts, parts_of
from tensorclose._options.masks import fitted_mask, without_hidden
from tensorclose._pairs.cells import CellsPair, differing_attribute
from tensorclose._walk.foreign.outer import OuterWalk, is_lenient, open_in_order
from tensorclose._walk.foreign.quantities import open_values
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


def open_labelled(walk: OuterWalk, node: Node) -> Iterator[Step]:
    sides = node.actual, node.expected
    if all(isinstance(side, Mapping) for side in sides) and not all(map(foreign_kind, sides)):
        # A dataset against a dict of its variables, each of which has its coordinates.
        if any(map(_has_lone_coordinate, sides)):
            raise UnsupportedInputs("a coordinate belongs to no variable, so that a dict cannot have it.")
        return walk.open_mappings(node)
    if is_lenient(walk, node) and any(isinstance(side, list | tuple) for side in sides):
        actual, expected = (
            list(side) if is_among(type(side), {"pandas": ("Index",)}) else side for side in sides
        )
        if not (foreign_kind(actual) or foreign_kind(expected)):
            return iter([node._replace(actual=actual, expected=expected)])
    actual, expected = (parts_of(side) if LABELLED.recognises(side) else side for side in sides)
    if all(map(is_array, sides)):
        # One of astropy's columns, which is an array too, and has no labels.
        actual, expected = (side.values if isinstance(side, Parts) else side for side in (actual, expected))
    elif not (isinstance(actual, Parts) and isinstance(expected, Parts) and actual.kind == expected.kind):
        raise UnsupportedInputs("a labelled object is compared only with one of its own kind.")
    # Cells may be strings, which `strict` would refuse outside a dataclass.
    return _open_part(walk, node._replace(actual=actual, expected=expected, allows_equality=True), False)


def _has_lone_coordinate(mapping: Any) -> bool:
    if not LABELLED.recognises(mapping):
        return False
    return not set(mapping.coords) <= {name for variable in mapping.values() for name in variable.coords}


def _open_part(walk: OuterWalk, node: Node, are_labels: bool) -> Iterator[Step]:
    sides = node.actual, node.expected
    if walk.ignores(node.path):
        return
    try:
        if all(isinstance(side, Parts) for side in sides):
            yield from _open_parts(walk, node, are_labels)
        elif all(isinstance(side, Cells) for side in sides):
            yield from _open_cells(walk, node, are_labels)
        elif any(isinstance(side, Parts) for side in sides):
            raise ErrorMeta(TypeError, "The two sides hold different kinds of object here.")
        else:
            actual, expected = (side.as_array() if isinstance(side, Cells) else side for side in sides)
            yield from open_values(walk, node._replace(actual=actual, expected=expected))
    except ErrorMeta as failure:
        failure.id = failure.id or node.path
        yield failure.detached()


def _open_parts(walk: OuterWalk, node: Node, are_labels: bool) -> Iterator[Step]:
    actual, expected = node.actual, node.expected
    _check_alike(actual, expected)
    for key, labels in expected.labels.items():
        yield from _open_part(walk, node.child(key, actual.labels[key], labels), are_labels=True)
    if expected.values is not None:
        yield from _open_part(walk, node._replace(actual=actual.values, expected=expected.values), are_labels)
    members = node._replace(actual=actual.members, expected=expected.members)
    steps = (
        open_in_order(walk, members, (*node.path, COLUMNS))
        if expected.has_order
        else walk.open_mappings(members)
    )
    for step in steps:
        yield from _open_part(walk, step, are_labels) if isinstance(step, Node) else (step,)


def _check_alike(actual: Parts, expected: Parts) -> None:
    if actual.kind != expected.kind:
        raise Attribute("kind", Status.VALUES, actual.kind, expected.kind).failure(())
    noted = actual.noted_unit, expected.noted_unit
    for units in [(actual.unit, expected.unit), *([] if None in noted else [noted])]:
        if units[0] != units[1]:
            both = " and ".join(printable(repr(unit)) for unit in units)
            raise ErrorMeta(TypeError, f"The units {both} differ, and as mere text cannot be converted.")
    # A level that only one side has named is still the same level.
    if len(actual.names) != len(expected.names) or not all(
        one is None or other is None or is_same_label(one, other)
        for one, other in zip(actual.names, expected.names, strict=True)
    ):
        raise Attribute("names", Status.VALUES, list(actual.names), list(expected.names)).failure(())


def _open_cells(walk: OuterWalk, node: Node, are_labels: bool) -> Iterator[Step]:
    actual, expected, options = node.actual, node.expected, walk.options
    if attribute := differing_attribute(actual, expected, options.check_dtype, are_labels):
        raise attribute.failure(node.path)
    are_unlike_objects = actual.were_objects and expected.were_objects and actual.dtype != expected.dtype
    if are_labels:
        # At once, so that labels fail before values, as keys do, and add no item to a report if they match.
        CellsPair(actual, expected, id=node.path, noun="labels").compare()
    elif actual.categories is not None and expected.categories is not None:
        # Categories are labels, however near two of them are.
        yield CellsPair(actual, expected, id=node.path, noun="values", counts=_counted(walk, node))
    elif actual.are_numbers and expected.are_numbers and not are_unlike_objects:
        nan_is_missing = options.equal_nan and not (actual.missing is None and expected.missing is None)
        ours, theirs = actual.as_array(nan_is_missing), expected.as_array(nan_is_missing)
        yield walk.pair(node._replace(actual=ours, expected=theirs))
    elif (
        actual.may_hold_numbers or expected.may_hold_numbers or (actual.are_numbers and expected.are_numbers)
    ):
        for index in map(tuple, np.argwhere(_counted(walk, node)).tolist()):
            one, other = actual.at(index), expected.at(index)
            # The type of a number in a cell is no dtype.
            is_one_number = {type(one), type(other)} == {int, float} and one == other and not options.bitwise
            yield node._replace(
                actual=other if is_one_number else one, expected=other, path=(*node.path, *index)
            )
    else:
        yield CellsPair(actual, expected, id=node.path, noun="values", counts=_counted(walk, node))


def _counted(walk: OuterWalk, node: Node) -> Flags:
    """The cells that the option `mask` leaves to compare."""
    none_hidden, mask = HostArray(np.zeros(node.expected.values.shape, bool), "bool"), walk.options.mask
    fitted: Any = None if mask is None else fitted_mask(mask, none_hidden, none_hidden, node.path)
    return without_hidden(fitted, none_hidden).data
