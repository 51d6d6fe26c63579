"""A damaged file is named as such, in our own words."""

import io
import json
import pickle
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tensorclose._checkpoints.formats import torch_files
from tests.checkpoints import writers
from tests.checkpoints.writers import torch_file, weights
from tests.systems import words_for_missing


def lone_array(tensors, path):
    with open(path, "wb") as file:
        np.save(file, tensors["layer.weight"].numpy())
    return path


def index(tensors, path):
    shard = writers.safetensors(tensors, "shard")
    Path(path).write_text(json.dumps({"weight_map": dict.fromkeys(tensors, shard)}))
    return path


SINGLE_FILES = [
    writers.safetensors,
    writers.torch_file,
    writers.recompressed_torch,
    writers.npz,
    writers.compressed_npz,
    lone_array,
]


def with_header(data=b"", **entry):
    header = json.dumps({"w": {"dtype": "F32", **entry}}).encode()
    return len(header).to_bytes(8, "little") + header + data


def npy(shape, data=b"", descr="<f4"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue() + data


def zipped(name, content, claimed_size=None, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr(name, content)
        archive.infolist()[0].file_size = claimed_size or len(content)
    return file.getvalue()


CONTENTS = {
    "the file is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
    "not a safetensors, index, NumPy, torch, GGUF, ONNX or HDF5 file": b"<!DOCTYPE html>{ not found }",
    "not a safetensors": pickle.dumps({"w": [1.0] * 9}),
    "a zip archive, but not": zipped("notes.txt", b"text"),
    "no weight_map": b'\xef\xbb\xbf{"model_type": "gpt2"}',
    "invalid JSON in line 2": b'{"weight_map":\n{"w"',
    "no weight_map of file names": b'{"weight_map": {"w": "\\u0000"}}',
    "damaged: truncated or invalid JSON": b'{"w":' * 100_000,
    "names an unknown dtype": with_header(bytes(4), dtype="F33", shape=[1], data_offsets=[0, 4]),
    "damaged: the safetensors header is invalid": with_header(shape=[1]),
    "damaged: the .npy header is invalid": npy((1,), bytes(4), "<f5"),
    "does not start as a .npy array does": npy((1,), bytes(4)).replace(b"NUMPY\x01", b"NUMPY\x09"),
    "cannot have the shape (0, 4611686018427387904)": npy((0, 2**62)),
    "its strings or times are invalid": npy((1,), b"\xff" * 4, "<U1"),
    "lies outside": b'{"weight_map": {"w": "../good"}}',
    "the limit is 100,000,000": (2**60).to_bytes(8, "little") + b"{}",
    "the limit is 10,000": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
    "truncated: the header describes 4,398,046,511,": with_header(shape=[2**40], data_offsets=[0, 2**42]),
    "truncated: the header describes 4,398,046,511,2": npy((2**40,)),
    "shape in the safetensors header is too large to count": with_header(
        shape=[2**40, 2**40], data_offsets=[0, 0]
    ),
    "header does not fit its bytes": with_header(bytes(4), shape=[2], data_offsets=[0, 4]),
    "header overlap or leave a gap": with_header(bytes(8), shape=[1], data_offsets=[4, 8]),
    "over 1032 times": zipped("w.npy", npy((2**40,)), claimed_size=2**42 + 128),
    "claims the shape (-1, -1)": npy((-1, -1), bytes(4)),
    "132 bytes follow": npy((1,), bytes(4)) * 2,
    "pickled objects": npy((1,), pickle.dumps([1]), "|O"),
    "its dtype is |V2": npy((1,), bytes(2), "|V2"),
    "F6_E2M3 is not supported": with_header(bytes(3), dtype="F6_E2M3", shape=[4], data_offsets=[0, 3]),
}


@pytest.mark.parametrize("cause", CONTENTS)
def test_bad_content(cause, trouble):
    Path("bad").write_bytes(CONTENTS[cause])
    line = trouble("bad", "bad")
    assert line.startswith("bad: ")
    assert cause in line


@pytest.mark.parametrize("write", [*SINGLE_FILES, index], ids=lambda write: write.__name__)
def test_a_file_cut_anywhere(write, good, trouble):
    whole = Path(write(weights(), "whole")).read_bytes()
    for length in [*range(1, 20), *range(20, len(whole), 23), len(whole) - 1]:
        Path("cut").write_bytes(whole[:length])
        line = trouble(good, "cut")
        assert line.startswith("cut: ")
        assert "truncated" in line, length


@pytest.mark.parametrize("write", SINGLE_FILES, ids=lambda write: write.__name__)
def test_damage_anywhere_is_never_a_traceback(write, good, command):
    whole, rng = Path(write(weights(), "whole")).read_bytes(), random.Random(0)
    seen = set()
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        Path("damaged").write_bytes(damaged)
        status, _, err = command("damaged", good)
        assert (err.startswith("tensorclose: damaged: "), err.count("\n")) == (status == 2, status == 2), err
        seen.add(status)
    assert 2 in seen


def with_a_short_record(tensors, name, number):
    with zipfile.ZipFile(torch_file(tensors, "whole")) as whole, zipfile.ZipFile(name, "w") as short:
        for record in whole.namelist():
            short.writestr(record, whole.read(record)[: 8 if record.endswith(f"data/{number}") else None])


@pytest.mark.parametrize("name", ["short", "short.safetensors"])
def test_a_short_record_is_not_read_past(name, trouble):
    with_a_short_record({"w": torch.ones(8), "of the same size": torch.ones(8)}, name, 0)
    assert trouble(name, name) == f"{name}: damaged: a storage of 32 bytes has no record of that size"


@pytest.mark.parametrize("kind", ["sparse", "quantized"])
def test_a_short_record_of_a_part_of_a_tensor(kind, trouble):
    values = torch.ones(4, 2)
    if kind == "sparse":
        tensor = values.to_sparse()
    else:
        tensor = torch.quantize_per_channel(values, torch.ones(4), torch.zeros(4).long(), 0, torch.quint8)
    with_a_short_record({"w": tensor}, "short", 1)
    assert "a storage of 32 bytes has no record" in trouble("short", "short")


# All that a changed byte may be called. N stands for a number, and X for a name.
CAUSES = """
(truncated, or )?not a safetensors, index, NumPy, torch, GGUF, ONNX or HDF5 file
a zip archive, but not a safetensors, index, NumPy, torch, GGUF, ONNX or HDF5 file
a truncated or damaged zip archive
other data follows the zip archive
two entries have the name X
damaged, or more than one archive: N bytes precede the zip archive
damaged: no entry accounts for the N bytes after X
damaged: its data cannot be unpacked, or does not match its checksum
it is damaged, encrypted, or compressed in an unknown way
damaged: X claims N bytes, over 1032 times what is stored
truncated: the header describes N bytes, and there are N
N bytes follow the data that the header describes
damaged or too large: the header claims N bytes, and the limit is N
damaged: the (safetensors|.npy) header is invalid
damaged: a tensor's shape in the safetensors header does not fit its bytes
damaged: the tensors in the safetensors header overlap or leave a gap
damaged or too new: the safetensors header names an unknown dtype
truncated or damaged: it does not start as a .npy array does
damaged: a storage of N bytes has no record of that size
damaged: truncated or invalid JSON( in line N)?
it has no weight_map of file names
this shard lacks X, which damaged lists in it
"""
# Windows has other words for a missing folder, and for a name that it forbids.
MISSING = "|".join(re.escape(words_for_missing(name)) for name in ("absent", "absent/shard", "absent?"))
CAUSES += f"cannot read this shard of damaged: ({MISSING})"
OUR_WORDS = re.sub(r"\bX\b", ".+", re.sub(r"\bN\b", "[0-9,]+", "|".join(CAUSES.strip().splitlines())))


@pytest.mark.parametrize("write", [*SINGLE_FILES, index], ids=lambda write: write.__name__)
def test_damage_anywhere_is_named_in_our_own_words(write, command):
    whole, rng = Path(write(weights(), "whole")).read_bytes(), random.Random(1)
    for offset in rng.sample(range(len(whole)), 90):
        damaged = bytearray(whole)
        damaged[offset] ^= rng.randrange(1, 256)
        Path("damaged").write_bytes(damaged)
        status, _, err = command("damaged", "whole", "--quiet")
        assert re.fullmatch(f"tensorclose: .+: ({OUR_WORDS})\n" if status == 2 else "", err), offset


def test_a_damaged_pickle_is_not_taken_for_an_unknown_class(good, trouble):
    whole = Path(torch_file(weights(), "whole")).read_bytes()
    Path("bad").write_bytes(whole.replace(b"OrderedDict", b"OrderedDuct"))
    assert trouble("bad", good) == (
        "bad: cannot read its pickle: damaged: its data cannot be unpacked, or does not match its checksum"
    )


def test_a_lack_of_memory_is_not_damage(trouble, monkeypatch):
    file = torch_file(weights(), "file")
    monkeypatch.setattr(torch_files, "unpickled", lambda _: bytes(2**60))
    assert trouble(file, file) == "file: there is not enough memory"
