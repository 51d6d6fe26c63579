"""Stretches of a file: as a file of their own, and as read-only arrays that are unmapped when dropped."""

from __future__ import annotations

import io
import math
import mmap
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose._checkpoints.formats.sizes import shaping
from tensorclose._checkpoints.trouble import Refusal

# Fewer bytes are read, since that is quicker than to map them, fault them in and unmap them.
_LEAST_MAPPED_BYTES = 1 << 16


class Region(NamedTuple):
    path: Path
    start: int
    size: int

    @classmethod
    def of(cls, path: Path) -> Region:
        return cls(path, 0, path.stat().st_size)

    def part(self, start: int, size: int) -> Region:
        if start < 0 or size < 0 or start + size > self.size:
            raise Refusal(f"truncated: {start + size:,} bytes are described, and there are {self.size:,}")
        return Region(self.path, self.start + start, size)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Window(self))

    def data(self) -> bytes | memoryview:
        with open(self.path, "rb", buffering=0) as file:
            if self.size < _LEAST_MAPPED_BYTES:
                file.seek(self.start)
                return file.read(self.size)
            # A mapping must start on a page.
            lead = self.start % mmap.ALLOCATIONGRANULARITY
            pages = mmap.mmap(
                file.fileno(), lead + self.size, access=mmap.ACCESS_READ, offset=self.start - lead
            )
        return memoryview(pages)[lead:]


def mapped(
    path: Path, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...], fortran_order: bool = False
) -> NDArray[Any]:
    data = Region(path, offset, math.prod(shape) * dtype.itemsize).data()
    with shaping(shape):
        return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")


class _Window(io.RawIOBase):
    """A region for a library that wants a file. It holds no descriptor, as a folder may have thousands."""

    def __init__(self, region: Region) -> None:
        self._region, self._position = region, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._region.size}[whence]
        if origin + offset < 0:
            raise OSError("a position before the start")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        if self._position >= self._region.size:
            return 0
        with open(self._region.path, "rb", buffering=0) as file:
            file.seek(self._region.start + self._position)
            count = file.readinto(memoryview(buffer)[: self._region.size - self._position])
        self._position += count
        return count
