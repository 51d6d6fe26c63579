"""Refuses the damage on which the HDF5 library would crash, hang, or return memory that it never filled."""

from __future__ import annotations

import io
import math
import os
import zlib
from contextlib import suppress
from typing import Any, cast

from tensorclose._checkpoints.formats.regions import Region
from tensorclose._checkpoints.trouble import Refusal

DAMAGED = "a truncated or damaged HDF5 file"
_HEAP_MAGIC = b"GCOL\1"
# In a heap, the header and each object have so many bytes before their size, and are padded to a multiple.
_HEAP_WORD = 8
# In an encoded type, the low half of this byte says what varies in length: 0 for a sequence, 1 for a string.
_KIND_OF_VARIABLE_AT = 3


class GuardedFile(io.RawIOBase):
    """A file for h5py, which checks each heap of variable-length values as the library asks for it."""

    def __init__(self, whole: Region, size_bytes: int) -> None:
        """`size_bytes` is the width in which this file stores sizes."""
        self._whole, self._size_bytes = whole, size_bytes
        self._file = cast("io.BufferedReader", whole.open())

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        start, target = self._file.tell(), memoryview(buffer).cast("B")
        data = target[: self._file.readinto(target)]
        if data[: len(_HEAP_MAGIC)] == _HEAP_MAGIC:
            self._check_heap(self._whole.part(start, self._size_at(data, 0)).data())
        return len(data)

    def _check_heap(self, heap: bytes | memoryview) -> None:
        """Check that each object leads on to the next. On one that takes no room, HDF5 loops for ever."""
        position = header = _padded(_HEAP_WORD + self._size_bytes)
        while position + header <= len(heap):
            size = self._size_at(heap, position)
            # Object 0 is the free space, whose size includes its header.
            step = header + _padded(size) if any(heap[position : position + 2]) else size
            if not 0 < step <= len(heap) - position:
                raise Refusal(DAMAGED)
            position += step

    def _size_at(self, heap: bytes | memoryview, header: int) -> int:
        start = header + _HEAP_WORD
        return int.from_bytes(heap[start : start + self._size_bytes], "little")


def _padded(size: int) -> int:
    return size + -size % _HEAP_WORD


def check_type(h5py: Any, stored: Any) -> None:
    """Refuse a type with a variable-length part that is neither a sequence nor a string."""
    if isinstance(stored, h5py.h5t.TypeVlenID) and stored.encode()[_KIND_OF_VARIABLE_AT] & 0xF:
        raise Refusal(DAMAGED)
    if isinstance(stored, h5py.h5t.TypeVlenID | h5py.h5t.TypeArrayID):
        check_type(h5py, stored.get_super())
    elif isinstance(stored, h5py.h5t.TypeCompoundID):
        for member in range(stored.get_nmembers()):
            check_type(h5py, stored.get_member_type(member))


def check_chunks(h5py: Any, dataset: Any, file_size: int) -> None:
    """Refuse a chunk that holds too few bytes. That can be told if it is plain or deflated."""
    # h5py lists chunks in linear time only if it was built with HDF5 1.10.10 or later, as its wheels are.
    if dataset.chunks is None or not hasattr(dataset.id, "chunk_iter"):
        return
    needed = math.prod(dataset.chunks) * dataset.id.get_type().get_size()
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
    never_shrink = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    if sum(chunk.size for chunk in chunks) > file_size:
        raise Refusal(DAMAGED)
    for chunk in chunks:
        applied = [each for bit, each in enumerate(filters) if not chunk.filter_mask >> bit & 1]
        shrinking = [each for each in applied if each not in never_shrink]
        held = needed if shrinking else chunk.size
        if shrinking == [h5py.h5z.FILTER_DEFLATE]:
            # HDF5 notices by itself if the data cannot be unpacked at all.
            with suppress(zlib.error):
                _, data = dataset.id.read_direct_chunk(chunk.chunk_offset)
                held = len(zlib.decompressobj().decompress(data, needed))
        if held < needed:
            raise Refusal(DAMAGED)
