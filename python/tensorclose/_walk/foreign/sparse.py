"""SciPy's sparse arrays, which are compared by value."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorclose._arrays.attributes import Attribute
from tensorclose._arrays.kinds import is_dense
from tensorclose._base.containers import SPARSE
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.libraries import is_array, is_tensor
from tensorclose._base.vocabulary import Status
from tensorclose._objects.sparse import Entries
from tensorclose._pairs.stored_values import StoredValuesPair
from tensorclose._walk.foreign.outer import OuterWalk
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True

# Up to this size a sparse array is made dense, which gives its mismatches their own indices and their causes.
_SMALL = 1 << 20
# And up to this size where the values that are not stored are needed.
_MOST_DENSIFIED = 1 << 24


def open_sparse(walk: OuterWalk, node: Node) -> Iterator[Step]:
    sides, options = (node.actual, node.expected), walk.options
    has_other_side = not all(map(SPARSE.recognises, sides))
    if has_other_side and (options.check_layout or not any(map(is_array, sides))):
        raise UnsupportedInputs(
            "a sparse array is compared with an array or a tensor only under check_layout=False."
        )
    shapes = [tuple(map(int, side.shape)) for side in sides]
    if shapes[0] != shapes[1]:
        raise Attribute("shape", Status.SHAPE, *shapes).failure(node.path)

    actual, expected = (Entries.of(side) if SPARSE.recognises(side) else side for side in sides)
    has_filler = any(getattr(side, "fill_value", 0) != 0 for side in sides)
    needs_all = has_other_side or has_filler or options.mask is not None or options.has_whole_tests
    if any(map(_is_dense, sides)) or math.prod(shapes[0]) <= (_MOST_DENSIFIED if needs_all else _SMALL):
        actual, expected = (
            side.dense() if isinstance(side, Entries) else side for side in (actual, expected)
        )
        yield walk.pair(node._replace(actual=actual, expected=expected))
    elif needs_all:
        needers = "a mask, a baseline, the criteria for logits, a fill value and a sparse tensor"
        raise UnsupportedInputs(f"they are too large to densify, which {needers} need.")
    else:
        yield StoredValuesPair(actual, expected, node.path, options)


def _is_dense(value: object) -> bool:
    return is_dense(value) if is_tensor(value) else is_array(value) and not SPARSE.recognises(value)
