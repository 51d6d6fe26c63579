"""From a file to a checkpoint, by the file's content."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from numpy.lib.format import MAGIC_PREFIX

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.archives import ZIP_MAGICS, Archive
from tensorclose._checkpoints.formats.gguf_files import GGUF_MAGIC, read_gguf
from tensorclose._checkpoints.formats.hdf5_files import read_hdf5, read_keras, start_of_hdf5
from tensorclose._checkpoints.formats.numpy_files import read_npy, read_npz
from tensorclose._checkpoints.formats.onnx_files import looks_like_onnx, read_onnx
from tensorclose._checkpoints.formats.regions import Region
from tensorclose._checkpoints.formats.safetensors_files import looks_like_safetensors, read_safetensors
from tensorclose._checkpoints.formats.siblings import sibling
from tensorclose._checkpoints.indexes import listing_of, looks_like_json
from tensorclose._checkpoints.trouble import Trouble, Unreadable, blaming, check_holds_data

# A format is recognised by so many of the first bytes.
_START_BYTES = 256
# A file that is no longer than this may have been cut inside its magic number.
_LONGEST_MAGIC = 16
_FOREIGN = "not a safetensors, index, NumPy, torch, GGUF, ONNX or HDF5 file"
# The listing of a distributed checkpoint. It is a bare pickle, which only its name tells from any other.
DISTRIBUTED_LISTING = re.compile(r"(__\d+)?\.metadata")


def open_file(path: Path) -> Checkpoint:
    with blaming(path):
        start = _start_of(path)
        if DISTRIBUTED_LISTING.fullmatch(path.name):
            from tensorclose._checkpoints.formats.distributed_files import read_distributed

            return read_distributed(path)
        return _read_index(path) if looks_like_json(start) else _read(path, start)


def open_shards(files: Sequence[Path]) -> Checkpoint:
    """The checkpoint of shards that have no index."""
    return Checkpoint.of_shards(files[0], [_read_shard(file, "cannot read this shard: ") for file in files])


def _start_of(path: Path) -> bytes:
    check_holds_data(path)
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise Trouble(path, "the file is empty")
    return start


def _read(path: Path, start: bytes) -> Checkpoint:
    whole = Region.of(path)
    if start.startswith(MAGIC_PREFIX):
        return read_npy(path)
    if start.startswith(GGUF_MAGIC):
        return read_gguf(path)
    if looks_like_safetensors(start):
        return read_safetensors(path)
    if start.startswith(ZIP_MAGICS):
        return _read_archive(Archive(whole))
    # Imported late, which keeps the command's start quick for the formats above.
    from tensorclose._checkpoints.formats.torch_files import looks_like_legacy_torch, read_legacy_torch

    if looks_like_legacy_torch(start):
        return read_legacy_torch(path)
    if start_of_hdf5(whole) is not None:
        return read_hdf5(whole)
    if looks_like_onnx(start):
        return read_onnx(path)
    if len(start) <= _LONGEST_MAGIC:
        raise Trouble(path, f"truncated, or {_FOREIGN}")
    raise Unreadable(_FOREIGN)


def _read_archive(archive: Archive) -> Checkpoint:
    names = [member.filename for member in archive.members]
    if all(name.endswith(".npy") for name in names):
        return read_npz(archive)
    # torch puts all members in one folder, which it names after the file.
    in_folder = {name.partition("/")[2] for name in names}
    if "constants.pkl" in in_folder:
        raise Unreadable("this is a TorchScript program, which is never loaded: save its state_dict()")
    if "data.pkl" in in_folder:
        from tensorclose._checkpoints.formats.torch_files import read_torch

        return read_torch(archive)
    if "config.json" in names and any(name.endswith(".weights.h5") for name in names):
        return read_keras(archive)
    raise Unreadable(f"a zip archive, but {_FOREIGN}")


def _read_shard(file: Path, preface: str) -> Checkpoint:
    with blaming(file, preface):
        return _read(file, _start_of(file))


def _read_index(path: Path) -> Checkpoint:
    shards = []
    for file_name, names in listing_of(path).items():
        file = sibling(path, file_name, "shard")
        shards.append(shard := _read_shard(file, f"cannot read this shard of {path.name}: "))
        # Keras lists groups, and not tensors.
        for name in names if shard.format != "hdf5" else ():
            if name not in shard.values and name not in shard.ties:
                raise Trouble(file, f"this shard lacks {name}, which {path.name} lists in it")
    return Checkpoint.of_shards(path, shards)
