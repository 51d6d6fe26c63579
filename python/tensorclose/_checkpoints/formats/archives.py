"""Zip archives, as .npz and torch files are, with every byte accounted for.

`zipfile` finds an archive from the end of a file, and reads only the members that its directory lists. So
it passes over a second archive before that one, and over any other data. Here nothing may lie between:

    member, member, ..., directory, end record, comment

A member is a local header, its name, an extra field (where torch puts padding), its data, and perhaps a
data descriptor.
"""

from __future__ import annotations

import copy
import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from tensorclose._checkpoints.formats.regions import Region
from tensorclose._checkpoints.formats.sizes import MAX_EXPANSION
from tensorclose._checkpoints.trouble import Refusal, named_twice, parsing

_MEMBER_MAGIC, _DESCRIPTOR_MAGIC, _END_MAGIC = b"PK\x03\x04", b"PK\x07\x08", b"PK\x05\x06"
# How a file begins if it is an archive, with members or without.
ZIP_MAGICS = _MEMBER_MAGIC, _END_MAGIC
# The magic, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# The magic, and the length of the comment.
_END_RECORD = struct.Struct("<4s16xH")
# zip64's end record (its magic, and the directory's size and offset), then its locator (its magic, and the
# record's offset). Offsets count from the start of the archive.
_ZIP64_END, _ZIP64_MAGICS = struct.Struct("<4s36xQQ4s4xQ4x"), (b"PK\x06\x06", b"PK\x06\x07")
# After an optional magic: a checksum, and the stored and the unpacked size. By length, as zip64's is longer.
_DESCRIPTORS = {layout.size: layout for layout in map(struct.Struct, ("<4xII", "<4xQQ"))}
_LONGEST_DESCRIPTOR = len(_DESCRIPTOR_MAGIC) + max(_DESCRIPTORS)
_IS_ENCRYPTED, _HAS_DESCRIPTOR = 1, 1 << 3
# `zipfile` reads no fewer stored bytes at once.
_LEAST_READ_BYTES = 4096
_CORRUPT = "damaged: its data cannot be unpacked, or does not match its checksum"
_DAMAGED = "a truncated or damaged zip archive"


class Archive:
    """An archive whose layout has been checked."""

    def __init__(self, whole: Region) -> None:
        file = whole.open()
        try:
            with parsing(_DAMAGED):
                self._zip = ZipFile(file)
        except Refusal:
            # A newer `zipfile` takes the zip64 record of an earlier archive for the last one's, and gives up.
            _check_start(_start_by_zip64(file))
            raise
        self._whole, self.path = whole, whole.path
        self.members = self._zip.infolist()
        check_distinct(member.filename for member in self.members)
        _check_end(file, self._zip.comment)
        self._data_offsets = dict(_data_offsets(file, self.members, self._zip.start_dir))
        for member in self.members:
            if not member.filename:
                raise Refusal("damaged: a member of the zip archive has no name")
            if member.file_size > MAX_EXPANSION * member.compress_size:
                claim = f"{member.filename} claims {member.file_size:,} bytes"
                raise Refusal(f"damaged: {claim}, over {MAX_EXPANSION} times what is stored")

    def region_of(self, member: ZipInfo) -> Region | None:
        """Where a member's data lies, unless it is compressed."""
        is_stored = member.compress_type == ZIP_STORED and not member.flag_bits & _IS_ENCRYPTED
        return self._whole.part(self._data_offsets[member], member.file_size) if is_stored else None

    def read(self, member: ZipInfo) -> bytes:
        if (region := self.region_of(member)) is None:
            with self.open(member) as file:
                # Without a size, a member that understates its own would be unpacked whole.
                data = file.read(member.file_size)
        else:
            data = bytes(region.data())
        # torch can be told to write zeros in place of checksums.
        if len(data) != member.file_size or (region and member.CRC not in (0, zlib.crc32(data))):
            raise Refusal(_CORRUPT)
        return data

    @contextmanager
    def open(self, member: ZipInfo) -> Iterator[IO[bytes]]:
        """The member's unpacked bytes. Reading the last of them verifies the checksum."""
        # `zipfile` stops at the claimed size only for deflate, and a few bytes can stand for gigabytes.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) and not self._has_claimed_size(member):
            raise Refusal(_CORRUPT)
        with self._unpacking(member) as file:
            yield file

    def _has_claimed_size(self, member: ZipInfo) -> bool:
        """Whether a member unpacks to the size that it claims. This takes little memory."""
        if member.compress_type == ZIP_BZIP2:
            # Imported late, since a Python can be built without it.
            import bz2

            # Even the least that `zipfile` reads at once could be too much.
            stored = self._whole.part(self._data_offsets[member], member.compress_size)
            with parsing(_CORRUPT), bz2.open(stored.open()) as unpacked:
                return unpacked.seek(member.file_size + 1) == member.file_size
        longer: Any = copy.copy(member)
        longer.file_size, longer.CRC = member.file_size + 1, None
        with self._unpacking(longer) as file:
            return sum(map(len, iter(lambda: file.read(_LEAST_READ_BYTES), b""))) == member.file_size

    @contextmanager
    def _unpacking(self, member: ZipInfo) -> Iterator[IO[bytes]]:
        with parsing(_CORRUPT):
            try:
                file = self._zip.open(member)
            except RuntimeError:
                raise Refusal("it is damaged, encrypted, or compressed in an unknown way") from None
            with file:
                yield file


def check_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise named_twice(name)


def _check_start(start: int) -> None:
    if start > 0:
        raise Refusal(f"damaged, or more than one archive: {start:,} bytes precede the zip archive")


def _start_by_zip64(file: IO[bytes]) -> int:
    """Where the archive starts according to the zip64 records at the end of the file, or 0 without them."""
    position = file.seek(0, os.SEEK_END) - _ZIP64_END.size - _END_RECORD.size
    if position < 0:
        return 0
    file.seek(position)
    magic, size, directory, locator_magic, offset = _ZIP64_END.unpack(file.read(_ZIP64_END.size))
    is_intact = (magic, locator_magic) == _ZIP64_MAGICS and directory + size == offset
    return position - offset if is_intact else 0


def _check_end(file: IO[bytes], comment: bytes) -> None:
    """Check that the end record and its comment are the last bytes of the file."""
    file.seek(-_END_RECORD.size - len(comment), os.SEEK_END)
    magic, comment_length = _END_RECORD.unpack(file.read(_END_RECORD.size))
    if magic != _END_MAGIC:
        raise Refusal("other data follows the zip archive")
    if comment_length != len(comment):
        raise Refusal(_DAMAGED)


def _data_offsets(file: IO[bytes], members: list[ZipInfo], directory: int) -> Iterator[tuple[ZipInfo, int]]:
    """Each member, and where its data starts. The members must fill the file up to the directory."""
    members = sorted(members, key=lambda member: member.header_offset)
    starts = [*(member.header_offset for member in members), directory]
    if starts[0] < 0 or max(starts) > directory:
        raise Refusal(_DAMAGED)
    _check_start(starts[0])
    for member, end in zip(members, starts[1:], strict=True):
        yield member, _data_offset(file, member, end)


def _data_offset(file: IO[bytes], member: ZipInfo, end: int) -> int:
    """Where a member's data starts. The member must reach exactly to `end`."""
    file.seek(member.header_offset)
    magic, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    offset: int = member.header_offset + _LOCAL_HEADER.size + name_length + extra_length
    left_over = end - offset - member.compress_size
    sizes_agree = member.compress_type != ZIP_STORED or member.compress_size == member.file_size
    if magic != _MEMBER_MAGIC or left_over < 0 or not sizes_agree:
        raise Refusal(_DAMAGED)
    if left_over and not _is_descriptor(file, member, end - left_over, left_over):
        raise Refusal(f"damaged: no entry accounts for the {left_over:,} bytes after {member.filename}")
    return offset


def _is_descriptor(file: IO[bytes], member: ZipInfo, start: int, length: int) -> bool:
    """Whether these bytes repeat a member's sizes, as a writer that cannot seek does after the data."""
    if not member.flag_bits & _HAS_DESCRIPTOR or length > _LONGEST_DESCRIPTOR:
        return False
    file.seek(start)
    descriptor = file.read(length)
    if length not in _DESCRIPTORS:
        descriptor = descriptor.removeprefix(_DESCRIPTOR_MAGIC)
    layout = _DESCRIPTORS.get(len(descriptor))
    return layout is not None and layout.unpack(descriptor) == (member.compress_size, member.file_size)
