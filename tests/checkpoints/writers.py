"""Saves a dict of tensors in every format, by that format's own library. Each returns what to open."""

import json
import zipfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file


def weights(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return {
        "layer.weight": torch.randn(6, 10, generator=generator),
        "layer.bias": torch.randn(7, generator=generator).half(),
        "steps": torch.tensor(3),
        "empty": torch.ones(0, 4),
    }


def safetensors(tensors, path):
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, {"format": "pt"})
    return path


def torch_file(tensors, path, **options):
    torch.save(tensors, path, **options)
    return path


def legacy_torch(tensors, path):
    return torch_file(tensors, path, _use_new_zipfile_serialization=False)


def recompressed_torch(tensors, path):
    with (
        zipfile.ZipFile(torch_file(tensors, Path(f"{path}.stored"))) as stored,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as compressed,
    ):
        for name in stored.namelist():
            compressed.writestr(name, stored.read(name))
    return path


def npz(tensors, path, save=np.savez, convert=np.asarray):
    with open(path, "wb") as file:
        save(file, **{name: convert(tensor.numpy()) for name, tensor in tensors.items()})
    return path


def compressed_npz(tensors, path):
    return npz(tensors, path, np.savez_compressed)


def big_endian_fortran_npz(tensors, path):
    return npz(tensors, path, convert=lambda array: array.astype(array.dtype.newbyteorder(">"), order="F"))


def sharded(tensors, path, write=safetensors, stem="model", ending="safetensors"):
    Path(path).mkdir()
    shard_of = {name: f"{stem}-0000{n % 2 + 1}-of-00002.{ending}" for n, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        write({name: tensors[name] for name in tensors if shard_of[name] == shard}, Path(path, shard))
    index = Path(path, f"{stem}.{ending}.index.json")
    index.write_text(json.dumps({"metadata": {}, "weight_map": shard_of}, indent=2))
    return index


def sharded_torch_folder(tensors, path):
    return sharded(tensors, path, torch_file, "pytorch_model", "bin").parent


def cache_folder(tensors, path):
    """As a hub's client leaves it: links to blobs that are named by their hash."""
    blobs = sharded(tensors, f"{path}.blobs").parent
    (blobs / "config.json").write_text("{}")
    Path(path).mkdir()
    for number, file in enumerate(sorted(blobs.iterdir())):
        Path(path, file.name).symlink_to(file.rename(blobs / f"{number:040x}").absolute())
    return path


WRITERS = [safetensors, torch_file, recompressed_torch, npz, compressed_npz]
WRITERS += [big_endian_fortran_npz, sharded, sharded_torch_folder, cache_folder]
