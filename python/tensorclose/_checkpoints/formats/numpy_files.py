"""NumPy's .npy, and .npz, which is a zip archive of them."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.paths import UNNAMED
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.flattening import MAX_REPEATED_ENTRIES, too_repeated
from tensorclose._checkpoints.formats.archives import Archive
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.formats.regions import mapped
from tensorclose._checkpoints.formats.sizes import (
    check_fills,
    check_fits,
    check_header_limit,
    entries_as_lists,
)
from tensorclose._checkpoints.trouble import Refusal, blaming, parsing

# NumPy's own limit, which it applies only once it has read as much as the header claims.
_MAX_HEADER_BYTES = 10_000
_INVALID_TEXTS = "damaged: its strings or times are invalid"
# By major version: the bytes that give the header's length, and the header's encoding. Nothing else differs.
_VERSIONS = {1: (2, "latin-1"), 2: (4, "latin-1"), 3: (4, "utf-8")}
# Values of `dtype.kind`.
NUMBERS, _STRINGS, _TIMES = "biufc", "SU", "Mm"

Load = Callable[[], NDArray[Any]]


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    length: int

    def map(self, path: Path, start: int) -> NDArray[Any]:
        return mapped(path, start + self.length, self.dtype, self.shape, self.fortran_order)


def read_npy(path: Path) -> Checkpoint:
    with path.open("rb") as file:
        header = _header(file, path.stat().st_size)
    checkpoint = Checkpoint([path], "npy", records_ties=True)
    load: Load = partial(header.map, path, 0)
    # The fields of a record share one mapping.
    load = lru_cache(load) if header.dtype.names else load
    checkpoint.add_content({UNNAMED: content_of_array(header.shape, header.dtype, load)})
    return checkpoint


def read_npz(archive: Archive) -> Checkpoint:
    checkpoint = Checkpoint([archive.path], "npz", holds_metadata=True, records_ties=True)
    # Fields are compared in turn, so the latest array of records is kept, and not unpacked for each.
    keeping_latest = lru_cache(maxsize=1)(operator.call)
    for member in archive.members:
        name = member.filename.removesuffix(".npy")
        with blaming(archive.path, f"cannot read {name}: "):
            header, load = _open_member(archive, member)
            load = partial(keeping_latest, load) if header.dtype.names else load
            checkpoint.add_content({name: content_of_array(header.shape, header.dtype, load)})
    return checkpoint


def _open_member(archive: Archive, member: ZipInfo) -> tuple[Header, Load]:
    with archive.open(member) as file:
        header = _header(file, member.file_size)
    if region := archive.region_of(member):
        return header, partial(header.map, region.path, region.start)
    return header, partial(_unpacked, archive, member)


def _unpacked(archive: Archive, member: ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        return npy.read_array(file, allow_pickle=False)


def _header(file: IO[bytes], size: int) -> Header:
    """The header of an array that must fill `size` bytes."""
    with parsing("truncated or damaged: it does not start as a .npy array does"):
        major, _ = npy.read_magic(file)
        length_bytes, encoding = _VERSIONS[major]
    length = int.from_bytes(file.read(length_bytes), "little")
    check_header_limit(length, _MAX_HEADER_BYTES)
    end = npy.MAGIC_LEN + length_bytes + length
    check_fits(end, size)
    with parsing("damaged: the .npy header is invalid"):
        # NumPy has no public reader for version 3, so each header is rewritten as one of version 2.
        text = file.read(length).decode(encoding).encode("ascii", "backslashreplace")
        rewritten = BytesIO(len(text).to_bytes(4, "little") + text)
        header = Header(*npy.read_array_header_2_0(rewritten, max_header_size=len(text)), end)
    if min(header.shape, default=0) < 0:
        raise Refusal(f"damaged: the header claims the shape {header.shape}")
    if not header.dtype.hasobject:
        check_fills(end + math.prod(header.shape) * header.dtype.itemsize, size)
    return header


def content_of_array(
    shape: tuple[int, ...], dtype: np.dtype[Any], load: Load, bits_of: str | None = None
) -> object:
    """Records as a dict of their fields, strings and times as lists, and any other array as a tensor.

    `bits_of` names the dtype of opaque elements, if the file does.
    """
    shape, dtype = shape + dtype.shape, dtype.base
    if dtype.names and not dtype.hasobject:
        return {
            field: content_of_array(shape, dtype[field], partial(_field, load, field))
            for field in dtype.names
        }
    if dtype.kind in _STRINGS + _TIMES and dtype.itemsize:
        if 0 in shape and entries_as_lists(shape) > MAX_REPEATED_ENTRIES:
            raise too_repeated()
        return _texts(load())
    return LazyTensor(shape, math.prod(shape) * dtype.itemsize, partial(_numbers, dtype, load, bits_of))


def _field(load: Load, name: str) -> NDArray[Any]:
    return load()[name]


def _texts(array: NDArray[Any]) -> object:
    """Strings, or times as strings, in nested lists."""
    # NumPy does not check code points, and Python assumes that no string holds one above U+10FFFF.
    if array.dtype.kind == "U":
        code_points = np.frombuffer(array.tobytes(), f"{array.dtype.byteorder}u4")
        if code_points.max(initial=0) > sys.maxunicode:
            raise Refusal(_INVALID_TEXTS)
    with parsing(_INVALID_TEXTS):
        return (array if array.dtype.kind in _STRINGS else _times_as_text(array)).tolist()


def _times_as_text(times: NDArray[Any]) -> NDArray[Any]:
    # NumPy writes weeks as days, and a unit such as 4s as seconds. That product can wrap round.
    unit, multiple = np.datetime_data(times.dtype)
    greatest = int(np.abs(times[~np.isnat(times)].astype(np.int64)).max(initial=0))
    if greatest * multiple * (7 if unit == "W" else 1) > np.iinfo(np.int64).max:
        raise Refusal("its times are too great for NumPy to write")
    # `astype(str)` would cut off the unit of a long duration.
    return np.array([str(time) for time in times.flat], object).reshape(times.shape)


def _numbers(dtype: np.dtype[Any], load: Load, bits_of: str | None) -> HostArray:
    """The array, if it holds numbers. Any other is refused only now, so that `--ignore` can skip it."""
    if bits_of:
        return HostArray(load().view(held_as(bits_of)), bits_of)
    if dtype.hasobject:
        raise Refusal("it holds pickled objects, which are never loaded")
    if dtype.kind not in NUMBERS:
        raise Refusal(f"its dtype is {dtype.str}, which does not say what the bytes mean")
    return HostArray.from_numpy(load())
