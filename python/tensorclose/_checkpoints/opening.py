"""From a path to a checkpoint: a file by its content, a sharded index, or a model's folder."""

from __future__ import annotations

import json
import re
import stat
from pathlib import Path, PurePath

from numpy.lib.format import MAGIC_PREFIX

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.folders import weights_in
from tensorclose._checkpoints.formats.archives import ZIP_MAGICS, Archive
from tensorclose._checkpoints.formats.numpy_files import read_npy, read_npz
from tensorclose._checkpoints.formats.safetensors_files import (
    MAX_HEADER_BYTES,
    looks_like_safetensors,
    read_safetensors,
)
from tensorclose._checkpoints.formats.torch_files import (
    looks_like_legacy_torch,
    read_legacy_torch,
    read_torch,
)
from tensorclose._checkpoints.trouble import Refusal, Trouble, blaming, parsing

# A format is recognised by so many of the first bytes.
_START_BYTES = 256
# A file that is no longer than this may have been cut inside its magic number.
_LONGEST_MAGIC = 16
_FOREIGN = "not a safetensors, index, NumPy or torch file"
_INVALID_JSON = "damaged: truncated or invalid JSON"
# JSON can spell a NUL or half a surrogate pair, and no system takes those in a path.
_FILE_NAME = re.compile(r"[^\0\ud800-\udfff]+")


def open_checkpoint(path: Path) -> Checkpoint:
    with blaming(path):
        file = weights_in(path) if path.is_dir() else path
    with blaming(file):
        start = _start_of(file)
        return _read_index(file) if _looks_like_json(start) else _read(file, start)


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


def _looks_like_json(start: bytes) -> bool:
    # The length of a safetensors header can begin with a brace too, but it ends in zeros.
    return start.decode("utf-8-sig", "ignore").lstrip().startswith("{") and b"\0" not in start


def _read(path: Path, start: bytes) -> Checkpoint:
    if start.startswith(MAGIC_PREFIX):
        return read_npy(path)
    if looks_like_safetensors(start):
        return read_safetensors(path)
    if start.startswith(ZIP_MAGICS):
        return _read_archive(Archive(path))
    if looks_like_legacy_torch(start):
        return read_legacy_torch(path)
    raise Trouble(path, _FOREIGN if len(start) > _LONGEST_MAGIC else f"truncated, or {_FOREIGN}")


def _read_archive(archive: Archive) -> Checkpoint:
    names = [member.filename for member in archive.members]
    if all(name.endswith(".npy") for name in names):
        return read_npz(archive)
    # torch puts all members in one folder, which it names after the file.
    in_folder = {name.partition("/")[2] for name in names}
    if "constants.pkl" in in_folder:
        raise Refusal("this is a TorchScript program, which is never loaded: save its state_dict()")
    if "data.pkl" not in in_folder:
        raise Refusal(f"a zip archive, but {_FOREIGN}")
    return read_torch(archive)


def _read_index(path: Path) -> Checkpoint:
    shard_of = _weight_map(path)
    whole = Checkpoint([path])
    shards: dict[str, Checkpoint] = {}
    for name in dict.fromkeys(shard_of.values()):
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise Refusal(f"the shard {name} lies outside the index's folder")
        # Not resolved: in a download cache, the index is a link to a folder that has no shards.
        file = path.parent / name
        with blaming(file, f"cannot read this shard of {path.name}: "):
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
    """The file name of the shard that an index lists for each tensor."""
    if (size := path.stat().st_size) > MAX_HEADER_BYTES:
        raise Refusal(f"the index has {size:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    with parsing(_INVALID_JSON):
        try:
            shard_of = json.loads(path.read_bytes()).get("weight_map")
        except json.JSONDecodeError as error:
            raise Refusal(f"{_INVALID_JSON} in line {error.lineno}") from None
    if not isinstance(shard_of, dict) or not all(
        isinstance(name, str) and _FILE_NAME.fullmatch(name) for name in shard_of.values()
    ):
        raise Refusal("JSON, but not an index of shards: it has no weight_map of file names")
    return shard_of
