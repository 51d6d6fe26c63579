"""Hands two values to the function for their kind, and makes a failure of whatever that raises."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorclose._base.containers import (
    ARRAY_LIKE,
    ITERATOR,
    LABELLED,
    MODULE,
    QUANTITY,
    SPARSE,
    VIEW,
    Container,
    foreign_kind,
)
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs, unexpected
from tensorclose._objects.array_likes import refusal
from tensorclose._walk.foreign.array_likes import open_array_likes
from tensorclose._walk.foreign.iterables import open_iterables
from tensorclose._walk.foreign.labelled import open_labelled
from tensorclose._walk.foreign.modules import open_modules
from tensorclose._walk.foreign.outer import OuterWalk
from tensorclose._walk.foreign.quantities import open_quantities
from tensorclose._walk.foreign.sparse import open_sparse
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True

# Where the two sides are of different kinds, the first of those decides.
_OPENERS: dict[Container, Callable[[OuterWalk, Node], Iterator[Step]]] = {
    MODULE: open_modules,
    ITERATOR: open_iterables,
    VIEW: open_iterables,
    LABELLED: open_labelled,
    QUANTITY: open_quantities,
    SPARSE: open_sparse,
    ARRAY_LIKE: open_array_likes,
}


def open_foreign(walk: OuterWalk, node: Node) -> Iterator[Step]:
    """The steps for two values, of which at least one is another library's."""
    actual, expected = node.actual, node.expected
    kind = next(kind for kind in _OPENERS if kind in (foreign_kind(actual), foreign_kind(expected)))
    try:
        if not (walk.options.allow_subclasses or kind in (ITERATOR, VIEW) or type(actual) is type(expected)):
            raise UnsupportedInputs("allow_subclasses=False wants one type.")
        yield from _OPENERS[kind](walk, node._replace(in_foreign=True))
    except ErrorMeta as failure:
        failure.id = failure.id or node.path
        yield failure.detached()
    except UnsupportedInputs as unsupported:
        yield refusal(actual, expected, node.path, str(unsupported))
    except Exception as error:
        # What an iterator raises is the caller's own.
        if kind is ITERATOR:
            raise
        raise unexpected(actual, expected, node.path, error) from error
