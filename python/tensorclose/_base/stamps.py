"""Stamps, which show whether a value has been written to since they were taken."""

from __future__ import annotations

import array
import gc
import operator
import zlib
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from tensorclose._base.classes import attributes_of, is_plain_object
from tensorclose._base.containers import (
    ARRAY_LIKE,
    ITERATOR,
    LABELLED,
    OBJECT,
    QUANTITY,
    SPARSE,
    VIEW,
    container_of,
)
from tensorclose._base.contents import ArraySearch, is_array_or_foreign, reachable_from
from tensorclose._base.libraries import is_array, is_ndarray, is_ordinary_tensor, is_tensor, loaded_types

_COLLECTIONS = (list, tuple, deque, set, dict)
_BUFFERS = (bytearray, memoryview, array.array)
_CONSTANTS = frozenset([str, bytes, int, float, bool, complex, type(None), range, slice])


class Stamp(NamedTuple):
    """One value at one time. The values that it refers to have stamps of their own."""

    referents: Sequence[object] = ()
    checksum: object = None
    # Whether every write would change the stamp.
    is_complete: bool = True

    def matches(self, other: Stamp) -> bool:
        is_alike = self.checksum == other.checksum and len(self.referents) == len(other.referents)
        return is_alike and all(map(operator.is_, self.referents, other.referents))


def changeable_parts_of(value: object) -> Iterator[object]:
    """The value and all that it holds, each once, without what cannot be written to."""
    search, seen, pending = ArraySearch(is_array_or_foreign), {}, [value]
    while pending:
        value = pending.pop()
        if id(value) in seen or _is_constant(value, search):
            continue
        seen[id(value)] = value
        yield value
        if is_ndarray(value) or _is_opaque(value):
            # Such as a mask, or the one buffer over which a new table is made for each item.
            pending += reachable_from(
                gc.get_referents(value), lambda each: is_tensor(each) or is_ndarray(each)
            )
        pending += _referents_of(value)


def stamp_of(value: Any) -> Stamp:
    if is_tensor(value):
        return _of_tensor(value)
    if is_ndarray(value):
        import numpy as np

        bare = np.asarray(value)
        bits = zlib.crc32(repr(bare.tolist()).encode() if bare.dtype.kind == "T" else bare.tobytes())
        # A unit is an attribute. It is not looked into, since it has caches.
        return Stamp([*_referents_of(value), *attributes_of(value).values()], (bare.shape, bare.dtype, bits))
    if isinstance(value, _BUFFERS):
        return Stamp(checksum=zlib.crc32(bytes(value)))
    return Stamp(_referents_of(value), is_complete=not _is_opaque(value))


def _is_constant(value: object, search: ArraySearch) -> bool:
    """Whether what is compared of a value cannot change. To have a hash is to promise that."""
    if type(value) in _CONSTANTS or isinstance(value, loaded_types("jax", "Array")):
        return True
    kind = container_of(value)
    # An inner iterator is stamped when it is read.
    return kind is ITERATOR or (
        kind in (None, OBJECT) and isinstance(value, Hashable) and not search.finds_in(value)
    )


def _is_opaque(value: object) -> bool:
    """Whether a value keeps its contents where they cannot be seen, or cannot be told from its caches."""
    if is_array(value) or container_of(value) in (LABELLED, QUANTITY, SPARSE, ARRAY_LIKE):
        return not is_tensor(value)
    is_seen = isinstance(value, (*_COLLECTIONS, *_BUFFERS, MappingProxyType)) or VIEW.recognises(value)
    return not (is_seen or is_plain_object(value))


def _referents_of(value: Any) -> list[object]:
    """The keys, items and attributes that a value stores. None of them is computed."""
    if is_ndarray(value):
        import numpy as np

        return list(np.asarray(value).flat) if value.dtype == object else []
    if is_tensor(value) or _is_opaque(value):
        return []
    if isinstance(value, _COLLECTIONS):
        items = [*value, *(dict.values(value) if isinstance(value, dict) else ())]
    else:
        # A view or a proxy refers to its mapping.
        items = [] if is_plain_object(value) else gc.get_referents(value)
    attributes = attributes_of(value)
    return [*items, *attributes, *attributes.values()]


def _of_tensor(tensor: Any) -> Stamp:
    import torch

    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return Stamp()
    # No version counts a write in inference mode, or one through `.data`.
    version, checksum = None if tensor.is_inference() else tensor._version, _checksum_of(tensor)
    return Stamp(checksum=(version, checksum), is_complete=checksum is not None)


def _checksum_of(tensor: Any) -> object:
    """The shape of a dense tensor, with a checksum of its bits; None for any other."""
    import torch

    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
    if not (is_ordinary_tensor(tensor) and is_dense):
        return None
    try:
        # Unlike a copy, this refuses a tensor whose storage has been freed or shrunk.
        checked = tensor.detach().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        packed = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(checked)
        return tensor.shape, tensor.numel() and zlib.crc32(packed.view(-1).view(torch.uint8).numpy().data)
    except RuntimeError:
        return None
