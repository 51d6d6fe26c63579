"""Every byte of an archive belongs to a member, or the file is trouble."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from tensorclose._checkpoints.formats import archives
from tests.checkpoints import writers
from tests.checkpoints.writers import weights


@pytest.fixture(
    params=[writers.npz, writers.compressed_npz, writers.torch_file], ids=lambda write: write.__name__
)
def write(request):
    return request.param


@pytest.fixture
def members(write):
    with zipfile.ZipFile(write(weights(), "whole")) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


class Pipe(io.BytesIO):
    """Makes `zipfile` write data descriptors."""

    def seek(self, *_):
        raise io.UnsupportedOperation


def zipped(members, file_type=io.BytesIO, *, extra=b"", zip64=False, finish=lambda archive: None):
    file = file_type()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members:
            member = zipfile.ZipInfo(name)
            member.extra = extra
            with archive.open(member, "w", force_zip64=zip64) as stream:
                stream.write(content)
        finish(archive)
    Path("file").write_bytes(file.getvalue())
    return "file"


PADDING = b"FB\x08\x00" + b"Z" * 8


@pytest.mark.parametrize("file_type", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"zip64": True},
        {"extra": PADDING},
        {"finish": lambda archive: setattr(archive, "comment", b"a comment")},
        {"finish": lambda archive: archive.filelist.reverse()},
    ],
    ids=["plain", "zip64", "padding", "comment", "directory in another order"],
)
def test_what_writers_may_do(members, file_type, how, good, command):
    assert command(zipped(members, file_type, **how), good).status == 0


def test_a_zip64_directory(members, good, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        file = zipped(members, zip64=True)
    assert b"PK\x06\x06" in Path(file).read_bytes()
    assert command(file, good).status == 0


@pytest.mark.parametrize("compression", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_compressions_must_hold_what_they_claim(compression, members, good, command, trouble):
    def repacked(excess):
        with zipfile.ZipFile("file", "w", compression) as archive:
            for name, content in members:
                archive.writestr(name, content + excess)
                member = archive.getinfo(name)
                member.file_size, member.CRC = len(content), zlib.crc32(content)
        return "file"

    assert command(repacked(b""), good).status == 0
    assert "its data cannot be unpacked" in trouble(repacked(b"more"), good)


def test_a_torch_file_without_checksums(good, command):
    torch.serialization.set_crc32_options(False)
    try:
        plain = writers.torch_file(weights(), "plain")
    finally:
        torch.serialization.set_crc32_options(True)
    assert command(plain, good).status == 0


def test_two_archives_in_one_file(write, good, trouble):
    other, same = (Path(write(weights(seed), "part")).read_bytes() for seed in (1, 0))
    empty = Path(zipped([])).read_bytes()
    for first, second in [(other, same), (same, other), (same, empty), (empty, same)]:
        Path("both").write_bytes(first + second)
        assert trouble("both", good) == (
            f"both: damaged, or more than one archive: {len(first):,} bytes precede the zip archive"
        )


def test_two_archives_that_zipfile_refuses(good, trouble, monkeypatch):
    """As newer Pythons do where both have a zip64 record in the same place."""
    one = Path(writers.torch_file(weights(), "one")).read_bytes()
    Path("both").write_bytes(one + one)
    monkeypatch.setattr(archives, "ZipFile", lambda _: zipfile.ZipFile(io.BytesIO()))
    assert trouble("both", good).endswith(f"{len(one):,} bytes precede the zip archive")
    assert trouble("one", good) == "one: a truncated or damaged zip archive"


def test_a_second_archive_that_was_written_to_the_same_open_file(good, trouble):
    """Its offsets then count from the start of the file."""
    with open("both", "wb") as file:
        for seed in (1, 0):
            np.savez(file, **{name: tensor.numpy() for name, tensor in weights(seed).items()})
    assert "more than one archive" in trouble("both", good)


@pytest.mark.parametrize("length", [1, 22, 1000, 100_000])
def test_data_around_an_archive(write, length, good, trouble):
    whole = Path(write(weights(), "whole")).read_bytes()
    Path("after").write_bytes(whole + bytes(length))
    Path("before").write_bytes(b"PK\x03\x04" + bytes(length) + whole)
    cause = "other data follows the zip archive" if length < 2**16 else "a truncated or damaged zip archive"
    assert trouble("after", good) == f"after: {cause}"
    assert f"{length + 4:,} bytes precede" in trouble("before", good)


@pytest.mark.parametrize("file_type", [io.BytesIO, Pipe])
@pytest.mark.parametrize("length", [1, 4, 8, 16, 100])
def test_data_before_the_directory(members, file_type, length, good, trouble):
    def add_data(archive):
        archive.fp.write(bytes(length))
        archive.start_dir += length

    assert "no entry accounts for" in trouble(zipped(members, file_type, finish=add_data), good)


@pytest.mark.parametrize("place", [1, -1])
def test_a_member_that_the_directory_omits(members, place, good, trouble):
    file = zipped(members, finish=lambda archive: archive.filelist.pop(place))
    assert trouble(file, good).endswith(f"bytes after {members[place - 1][0]}")


def test_members_that_overlap(members, good, trouble):
    def overlap(archive):
        archive.filelist[2].header_offset = archive.filelist[1].header_offset

    assert trouble(zipped(members, finish=overlap), good) == "file: a truncated or damaged zip archive"


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_members_of_one_name(members, good, trouble):
    for name, content in members:
        assert trouble(zipped([*members, (name, content)]), good) == f"file: two entries have the name {name}"


@pytest.mark.parametrize("write", [writers.torch_file])
def test_names_that_torch_takes_for_one(members, good, trouble):
    file = zipped([*members, ("whole/DATA/0", bytes(240))])
    assert trouble(file, good) == "file: two entries have the name whole/data/0"


def test_two_checkpoints_in_torchs_old_format(good, command, trouble):
    one = Path(writers.legacy_torch(weights(), "one")).read_bytes()
    Path("two").write_bytes(one * 2)
    assert command("one", good).status == 0
    assert trouble("two", good) == f"two: {len(one):,} bytes follow the data that the header describes"
