"""Saves a dict of tensors in every format, by that format's own library. Each returns what to open."""

import inspect
import json
import warnings
import zipfile
from pathlib import Path

import gguf
import h5py
import numpy as np
import onnx
import torch
from safetensors.torch import save_file
from torch.distributed import checkpoint

import tensorclose
from tests.systems import link_or_skip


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
        link_or_skip(Path(path, file.name), file.rename(blobs / f"{number:040x}").absolute())
    return path


def gguf_file(tensors, path, split=0, prepare=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=split, **options)
    prepare(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor.numpy(), None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def onnx_file(tensors, path, nodes=(), **options):
    initializers = [onnx.numpy_helper.from_array(tensor.numpy(), name) for name, tensor in tensors.items()]
    onnx.save(
        onnx.helper.make_model(onnx.helper.make_graph(nodes, "graph", [], [], initializers)), path, **options
    )
    return path


def hdf5_file(tensors, path, **options):
    with h5py.File(path, "w", **options) as file:
        for name, tensor in tensors.items():
            file[name.replace(".", "/")] = tensor.numpy()
    return path


def saved(tensors, path):
    tensorclose.save(tensors, path)
    return path


def distributed(tensors, path, **options):
    # Copying ahead needs streams, which the stand-in device lacks.
    writer = checkpoint.FileSystemWriter(path, per_thread_copy_ahead=0, **options)
    # torch 2.6 lacks the option, and saves alone where there is no process group.
    alone = {"no_dist": True} if "no_dist" in inspect.signature(checkpoint.save).parameters else {}
    with warnings.catch_warnings(action="ignore"):
        checkpoint.save(tensors, storage_writer=writer, **alone)
    return path


WRITERS = [onnx_file, hdf5_file, saved, distributed, legacy_torch]
WRITERS += [safetensors, torch_file, recompressed_torch, npz, compressed_npz]
WRITERS += [big_endian_fortran_npz, sharded, sharded_torch_folder, cache_folder]
