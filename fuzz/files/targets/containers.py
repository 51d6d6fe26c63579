""".npy, .npz, and what lies round the pickle of a torch file: the zip archive, or the format before 1.6."""

import zipfile
import zlib
from io import BytesIO

import numpy as np
import torch

from fuzz.files.forms import Form, as_member, bytes_of, members_of, opcodes_of, tokens_of, written
from fuzz.files.targets.pickles import TWO_WAYS
from fuzz.files.torch_reference import read_by_torch
from tensorclose._base.paths import UNNAMED
from tests.checkpoints import writers
from tests.checkpoints.test_torch_files import VALUES, grid

_ARRAYS = [
    np.arange(6, dtype=">i2").reshape(2, 3).T,
    np.array(1j),
    np.ones((0, 3), bool),
    np.array(["a", "bc"]),
    np.array([b"a"]),
    np.arange(2).astype("M8[s]"),
    np.ones(2, [("a", "f2", (2,)), ("é", [("b", "u1"), ("c", "m8[D]")])]),
    np.array([None]),
]


def forms():
    lone = [_npy(array, version) for array in _ARRAYS for version in [(1, 0), (2, 0), (3, 0)]]
    yield Form(lone, written, _read_by_numpy)
    yield Form([npy[12:] for npy in lone[2::3]], _with_header_length, _read_by_numpy, tokens_of)
    for compression in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        yield Form(lone, as_member({"first.npy": lone[0]}, "w.npy", compression), _read_by_numpy)
    tensors = {"a": grid(1), "b": torch.arange(3)}
    yield Form(
        [bytes_of(write, tensors) for write in (writers.npz, writers.compressed_npz)], written, _read_by_numpy
    )
    archives = [bytes_of(write, tensors) for write in (writers.torch_file, writers.recompressed_torch)]
    yield Form(archives, _with_checksums, read_by_torch)
    values = [tensors, VALUES["view"](1), VALUES["module"](1)]
    legacy = [
        bytes_of(writers.torch_file, each, pickle_protocol=n, _use_new_zipfile_serialization=False)
        for each in values
        for n in (1, 2, 4)
    ]
    yield Form(legacy, written, read_by_torch, opcodes_of)
    for name in TWO_WAYS:
        members = members_of(bytes_of(writers.torch_file, VALUES[name](1)))
        for member in "seed/data/0", "seed/data/1":
            if member in members:
                yield (form := Form([members[member]], as_member(members, member), read_by_torch))
                yield form._replace(hides_torch=True)


def _npy(array, version):
    np.lib.format.write_array(file := BytesIO(), array, version)
    return file.getvalue()


def _with_header_length(data):
    return written(b"\x93NUMPY\x03\x00" + (data.find(b"\n") + 1).to_bytes(4, "little") + data)


def _with_checksums(data):
    """Write the archive, with the right checksum for each stored member that can be found."""
    try:
        with zipfile.ZipFile(BytesIO(data)) as archive:
            for member in archive.infolist():
                stated, member.CRC = member.CRC, None
                if member.compress_type == zipfile.ZIP_STORED and stated:
                    actual = zlib.crc32(archive.read(member))
                    data = data.replace(stated.to_bytes(4, "little"), actual.to_bytes(4, "little"))
    except Exception:
        pass
    return written(data)


def _read_by_numpy(path):
    with open(path, "rb") as file:
        content = np.load(file, allow_pickle=False)
        arrays = {UNNAMED: content} if isinstance(content, np.ndarray) else content
        return dict(leaf for name, array in arrays.items() for leaf in leaves_of_array(name, array))


def leaves_of_array(name, array):
    """Records by field, and strings and times as lists."""
    if array.dtype.names:
        for field in array.dtype.names:
            yield from leaves_of_array(f"{name}.{field}", array[field])
    elif array.dtype.kind in "SUMm":
        texts = array if array.dtype.kind in "SU" else array.astype(str)
        # NumPy cuts off a duration at this length.
        if array.dtype.kind != "m" or all(len(text) < 21 for text in texts.flat):
            yield name, texts.tolist()
    else:
        yield name, array
