"""What cannot be compared gets one line that names the file and the cause, and status 2."""

import io
import json
import os
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.checkpoints import writers
from tests.checkpoints.writers import safetensors, sharded, torch_file, weights

SINGLE_FILES = [
    writers.safetensors,
    writers.torch_file,
    writers.npz,
    writers.compressed_npz,
]


@pytest.fixture
def good(in_a_scratch_folder):
    return safetensors(weights(), "good")


def with_header(data=b"", **entry):
    header = json.dumps({"w": {"dtype": "F32", **entry}}).encode()
    return len(header).to_bytes(8, "little") + header + data


def npy(shape, data=b"", descr="<f4"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue() + data


def zipped(name, content, claimed_size=None):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
        archive.infolist()[0].file_size = claimed_size or len(content)
    return file.getvalue()


CONTENTS = {
    "the file is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
    "not a safetensors, index, NumPy or torch file": b"<!DOCTYPE html>{ not found }",
    "not a safetensors": pickle.dumps({"w": [1.0] * 9}),
    "a zip archive, but not": zipped("notes.txt", b"text"),
    "no weight_map": b'\xef\xbb\xbf{"model_type": "gpt2"}',
    "invalid JSON": b'{"weight_map": {"w"',
    "lies outside": b'{"weight_map": {"w": "../good"}}',
    "the limit is 100,000,000": (2**60).to_bytes(8, "little") + b"{}",
    "the limit is 10,000": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
    "truncated: the header describes 4,398,046,511,": with_header(shape=[2**40], data_offsets=[0, 2**42]),
    "truncated: the header describes 4,398,046,511,2": npy((2**40,)),
    "invalid safetensors header: overflow": with_header(shape=[2**40, 2**40], data_offsets=[0, 0]),
    "invalid safetensors header: invalid shape": with_header(bytes(4), shape=[2], data_offsets=[0, 4]),
    "invalid safetensors header: invalid offset": with_header(bytes(8), shape=[1], data_offsets=[4, 8]),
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


@pytest.mark.parametrize("write", SINGLE_FILES, ids=lambda write: write.__name__)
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


@pytest.mark.parametrize("name", ["short", "mapped tensor by tensor.safetensors"])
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


@pytest.mark.parametrize("leaf", [1, torch.ones(1)], ids=["number", "tensor"])
def test_containers_that_stand_for_endless_entries(leaf, trouble):
    doubled, cycle = [leaf] * 1000, [leaf]
    for _ in range(60):
        doubled = [doubled, doubled]
    cycle.append(cycle)
    assert "repeats more entries than the limit" in trouble(torch_file({"v": doubled}, "doubled"), "doubled")
    assert "nested deeper than the limit" in trouble(torch_file({"v": cycle}, "cycle"), "cycle")


def test_paths(good, trouble):
    assert trouble(good, "no\x1b[2Jne") == "no\\x1b[2Jne: No such file or directory"
    assert trouble(good, "") == "argument EXPECTED: the path is empty (see --help)"
    Path("folder").mkdir()
    assert trouble("folder", good) == "folder: the folder has no checkpoint"
    for name in ("a", "b"):
        safetensors(weights(), f"folder/{name}.safetensors")
    assert trouble("folder", good).endswith("name one: a.safetensors, b.safetensors")
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        assert trouble("pipe", good) == "pipe: not a regular file"


def test_shards(good, trouble):
    index = sharded(weights(), "model")
    shard = Path("model/model-00002-of-00002.safetensors")
    safetensors({"empty": torch.ones(0)}, shard)
    assert trouble("model", good) == f"{shard}: this shard lacks layer.bias, which {index.name} lists in it"
    safetensors(weights(), shard)
    assert "two entries have the name" in trouble("model", good)
    shard.unlink()
    assert (
        trouble(index, good) == f"{shard}: cannot read this shard of {index.name}: No such file or directory"
    )
    index.unlink()
    assert "but no index" in trouble("model", "model")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_pickled_code_is_never_run(good, trouble, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    line = trouble(torch_file({"w": MakesAFolder()}, "code"), good)
    assert line == f"code: its pickle needs {os.mkdir.__module__}.mkdir, and pickled code is never run"
    assert trouble(writers.legacy_torch({"w": MakesAFolder()}, "old"), good).startswith("old: ")
    np.savez("code.npz", w=np.array([MakesAFolder()]))
    assert "pickled objects" in trouble("code.npz", "code.npz")
    assert not Path("made").exists()


def test_nothing_to_compare_is_not_success(good, trouble, command):
    plain, empty = torch_file({"epoch": 3}, "plain"), safetensors({}, "empty")
    assert trouble(plain, plain) == "plain and plain: there is no tensor in either"
    assert trouble(empty, empty) == "empty and empty: there is no tensor in either"
    assert command(empty, good).status == 1
    both = torch_file({"epoch": 3, "w": torch.ones(1)}, "both")
    assert trouble(both, both, "--ignore", "w").endswith("--ignore leaves no tensor to compare")
    meta = torch_file({"w": torch.ones(3, device="meta")}, "meta")
    assert trouble(meta, meta).startswith("meta: cannot read w: it is a meta tensor, which has no values")


def test_no_entry_hides_another(trouble):
    one = torch.ones(1)
    twice = torch_file({"a.b": one, "a": {"b": one}}, "twice")
    assert trouble(twice, twice) == "twice: two entries have the name a.b"
    both = torch_file({"module.w": one, "w": one}, "both")
    assert "module.w and w have the same name" in trouble(both, both, "--strip-prefix", "module.")
    loop = {"w": one}
    loop["loop"] = loop
    assert "nested deeper" in trouble(torch_file(loop, "loop"), "loop")


def test_flags(good, trouble):
    assert (
        trouble(good, good, "--rtol=-1") == "argument --rtol: needs a number from 0 up, not '-1' (see --help)"
    )
    assert "whole number" in trouble(good, good, "--max-ulps", "1.5")
    assert "not 'nan'" in trouble(good, good, "--tolerance", "w=nan,0")
    assert "GLOB=RTOL,ATOL" in trouble(good, good, "--tolerance", "0.1")
    assert "at most 1" in trouble(good, good, "--max-mismatch-ratio", "2")
    assert trouble(good, good, "--html", "./good") == "good: --html would overwrite this input"
    assert "cannot write the page" in trouble(good, good, "--html", "nowhere/report.html")
