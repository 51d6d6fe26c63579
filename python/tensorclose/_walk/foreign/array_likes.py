"""Objects that say that they are arrays or tables, and whose library is not known."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._arrays.conversion import are_related
from tensorclose._base.containers import ARRAY_LIKE
from tensorclose._base.contents import holds_arrays
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._objects.agreement import hold_the_same
from tensorclose._objects.array_likes import label_failure_of_array_likes, values_of
from tensorclose._objects.equality import are_plainly_equal
from tensorclose._walk.foreign.outer import OuterWalk, is_lenient, passing
from tensorclose._walk.foreign.quantities import open_values
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


def open_array_likes(walk: OuterWalk, node: Node) -> Iterator[Step]:
    actual, expected = sides = node.actual, node.expected
    lenient, failure = is_lenient(walk, node), None
    if are_related(actual, expected) and all(map(ARRAY_LIKE.recognises, sides)):
        ours, theirs = values = [values_of(side, lenient) for side in sides]
        are_read = ours is not None and theirs is not None
        if are_read and not (failure := label_failure_of_array_likes(actual, expected, node.path, values)):
            return open_values(walk, node._replace(actual=ours, expected=theirs))
    if not lenient:
        raise failure or walk.unsupported(node)
    # Their own `==` counts only if it has no array to misread.
    if hold_the_same(actual, expected, walk.options.equal_nan) or (
        not holds_arrays(sides) and are_plainly_equal(actual, expected)
    ):
        return iter([passing(node)])
    raise failure or UnsupportedInputs(
        "their values and labels cannot be read. Compare plain arrays instead."
    )
