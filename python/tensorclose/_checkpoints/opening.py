"""From a path to a checkpoint: a file by its content, a sharded index, or a model's folder."""

from __future__ import annotations

import json
import re
import stat
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

from numpy.lib.format import MAGIC_PREFIX

from tensorclose._checkpoints.checkpoint import MAX_HEADER_BYTES, Checkpoint, Trouble, reading
from tensorclose._checkpoints.folders import weights_in
from tensorclose._checkpoints.formats.numpy_files import read_npy, read_npz
from tensorclose._checkpoints.formats.safetensors_files import looks_like_safetensors, read_safetensors
from tensorclose._checkpoints.formats.torch_files import LEGACY_MAGIC, read_torch

_START_BYTES = 256
_FOREIGN = "not a safetensors, index, NumPy or torch file"


def open_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        file = weights_in(path) if path.is_dir() else path
    with reading(file):
        start = _start_of(file)
        is_json = start.decode("utf-8-sig", "ignore").lstrip().startswith("{")
        # The length of a safetensors header can begin with a brace, too.
        return _read_index(file) if is_json and 0 not in start else _read(file, start)


def _start_of(path: Path) -> bytes:
    # Opening a pipe could wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        raise Trouble(path, "not a regular file")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise Trouble(path, "the file is empty")
    if re.match(rb"version \S*git-lfs", start):
        raise Trouble(path, "this is a Git LFS pointer, not the data: run `git lfs pull`")
    return start


def _read(path: Path, start: bytes) -> Checkpoint:
    if start.startswith(MAGIC_PREFIX):
        return read_npy(path)
    if looks_like_safetensors(start):
        return read_safetensors(path)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_archive(path)
    if start.startswith(b"\x80") and LEGACY_MAGIC in start[:32]:
        return read_torch(path, records=())
    raise Trouble(path, _FOREIGN if len(start) > 16 else f"truncated, or {_FOREIGN}")


def _read_archive(path: Path) -> Checkpoint:
    try:
        # It stays open for as long as a compressed member may be read.
        archive = ZipFile(path)
    except BadZipFile:
        raise Trouble(path, "a truncated or damaged zip archive") from None
    names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        return read_npz(path, archive)
    with archive:
        records = {name.partition("/")[2] for name in names}
        if "constants.pkl" in records:
            raise Trouble(path, "this is a TorchScript program, which is never loaded: save its state_dict()")
        if "data.pkl" not in records:
            raise Trouble(path, f"a zip archive, but {_FOREIGN}")
        return read_torch(path, archive.infolist())


def _read_index(path: Path) -> Checkpoint:
    shard_of = _weight_map(path)
    whole = Checkpoint([path])
    shards: dict[str, Checkpoint] = {}
    for name in dict.fromkeys(shard_of.values()):
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise Trouble(path, f"the shard {name} lies outside the index's folder")
        # Not resolved: in a download cache, the index is a link to a folder that has no shards.
        file = path.parent / name
        with reading(file, f"cannot read this shard of {path.name}: "):
            shard = shards[name] = _read(file, _start_of(file))
        for key, value in shard.values.items():
            whole.add(key, value)
        whole.files.append(file)
        whole.ties |= shard.ties
        whole.holds_metadata |= shard.holds_metadata
        whole.holds_ties &= shard.holds_ties
    for key, name in shard_of.items():
        if key not in shards[name].values and key not in shards[name].ties:
            raise Trouble(path.parent / name, f"this shard lacks {key}, which {path.name} lists in it")
    return whole


def _weight_map(path: Path) -> dict[str, str]:
    if (size := path.stat().st_size) > MAX_HEADER_BYTES:
        raise Trouble(path, f"the index has {size:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    with reading(path, "truncated or invalid JSON: "):
        shard_of = json.loads(path.read_bytes()).get("weight_map")
    if not isinstance(shard_of, dict) or not all(isinstance(name, str) for name in shard_of.values()):
        raise Trouble(path, "JSON, but not an index of shards: it has no weight_map of file names")
    return shard_of
