"""NumPy's .npy, and .npz, which is a zip archive of them."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._checkpoints.checkpoint import UNNAMED, Checkpoint, check_length, check_room, reading
from tensorclose._checkpoints.formats.mapping import mapped

# NumPy's own limit, which it applies only once it has read as much as the header claims.
_MAX_HEADER_BYTES = 10_000
# Deflate cannot expand its input further.
_MAX_EXPANSION = 1032
# The lengths of a member's name and extra field, which end its local header.
_LOCAL_HEADER = struct.Struct("<26xHH")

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
    checkpoint = Checkpoint([path])
    _add(checkpoint, UNNAMED, header.shape, header.dtype, functools.partial(header.map, path, 0))
    return checkpoint


def read_npz(path: Path, archive: ZipFile) -> Checkpoint:
    checkpoint = Checkpoint([path], holds_metadata=True)
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with reading(path, f"cannot read {name}: "), archive.open(member) as file:
            if member.file_size > _MAX_EXPANSION * min(member.compress_size, path.stat().st_size):
                claim = f"it claims {member.file_size:,} bytes"
                raise ValueError(f"{claim}, over {_MAX_EXPANSION} times what is stored")
            header = _header(file, member.file_size)
            if member.compress_type == ZIP_STORED:
                load = functools.partial(header.map, path, _start_of(member, path))
            else:
                load = functools.partial(_decompressed, archive, member)
            _add(checkpoint, name, header.shape, header.dtype, load)
    return checkpoint


def _header(file: IO[bytes], size: int) -> Header:
    major, _ = npy.read_magic(file)
    length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
    if length > _MAX_HEADER_BYTES:
        raise ValueError(f"the header claims {length:,} bytes, and the limit is {_MAX_HEADER_BYTES:,}")
    end = file.tell() + length
    check_room(end, size)
    # The versions differ only in this encoding and in the width of the length, and NumPy has no reader for 3.
    text = file.read(length).decode("utf-8" if major == 3 else "latin-1").encode("ascii", "backslashreplace")
    header = Header(*npy.read_array_header_2_0(BytesIO(len(text).to_bytes(4, "little") + text)), end)
    if min(header.shape, default=0) < 0:
        raise ValueError(f"the header claims the shape {header.shape}")
    if not header.dtype.hasobject:
        check_length(end + math.prod(header.shape) * header.dtype.itemsize, size)
    return header


def _start_of(member: ZipInfo, path: Path) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        lengths: tuple[int, int] = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        start = file.tell() + sum(lengths)
    check_room(start + member.file_size, path.stat().st_size)
    return start


def _decompressed(archive: ZipFile, member: ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        return npy.read_array(file, allow_pickle=False)


def _add(checkpoint: Checkpoint, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], load: Load) -> None:
    nbytes = math.prod(shape) * dtype.itemsize
    if dtype.names and not dtype.hasobject:
        for field in dtype.names:
            part, load_field = dtype[field], functools.partial(_field, load, field)
            _add(checkpoint, f"{name}.{field}", shape + part.shape, part.base, load_field)
    elif dtype.kind in "SUMm" and dtype.itemsize:
        array = load()
        checkpoint.add(name, (array if dtype.kind in "SU" else array.astype(str)).tolist())
    else:
        checkpoint.add_tensor(name, shape, nbytes, functools.partial(_numbers, dtype, load))


def _field(load: Load, name: str) -> NDArray[Any]:
    return load()[name]


def _numbers(dtype: np.dtype[Any], load: Load) -> HostArray:
    """Refuses only now, so that the rest of an archive can be compared by ignoring this."""
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if dtype.kind not in "biufc":
        raise ValueError(f"its dtype is {dtype.str}, which does not say what the bytes mean")
    return HostArray.from_numpy(load())
