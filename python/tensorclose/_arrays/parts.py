"""Takes any two arrays whose attributes match apart into dense ones."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._arrays import Array, layout_of
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.nested import nested_parts
from tensorclose._arrays.part import Part
from tensorclose._arrays.sparse import SPARSE_LAYOUTS, sparse_parts
from tensorclose._libraries import is_dtensor


def dense_parts(actual: Array, expected: Array) -> Iterator[Part]:
    if isinstance(actual, HostArray) or isinstance(expected, HostArray):
        if any(isinstance(array, HostArray) and array.mask is not None for array in (actual, expected)):
            yield Part(_mask(actual), _mask(expected), "Masks", exact=True)
        yield Part(actual, expected)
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

    mask = array.mask if isinstance(array, HostArray) else None
    return HostArray(np.broadcast_to(False, array.shape) if mask is None else mask, "bool")
