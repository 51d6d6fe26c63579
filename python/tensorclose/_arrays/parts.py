"""Takes any two arrays whose attributes match apart into dense ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, Part, hidden_in, is_quantized, layout_of
from tensorclose._arrays.nested import nested_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS, sparse_parts
from tensorclose._base.libraries import is_dtensor


def dense_parts(actual: Array, expected: Array) -> Iterator[Part]:
    """The parts that must be equal, if there are any, and then those that hold the values."""
    if isinstance(actual, HostArray) or isinstance(expected, HostArray):
        if hidden_in(actual) or hidden_in(expected):
            yield Part(_mask(actual), _mask(expected), "Masks", exact=True)
        # A file's quantized tensor may be on the host, as its values.
        sides: list[Any] = [actual, expected]
        yield Part(*(side.dequantize() if is_quantized(side) else side for side in sides))
    elif is_dtensor(actual) or is_dtensor(expected):
        # Only a user's own pair gets here. It compares logical values, as torch's operators would.
        one, other = (side.full_tensor() if is_dtensor(side) else side for side in (actual, expected))
        yield Part(one, other)
    elif actual.is_nested:
        yield from nested_parts(actual, expected)
    elif layout_of(actual) in SPARSE_LAYOUTS:
        yield from sparse_parts(actual, expected)
    elif actual.is_quantized:
        yield Part(actual.dequantize(), expected.dequantize(), lambda subject: f"Quantized {subject.lower()}")
    else:
        yield Part(actual, expected)


def _mask(array: Array) -> HostArray:
    import numpy as np

    return hidden_in(array) or HostArray(np.broadcast_to(False, array.shape), "bool")
