"""safetensors, the structure that `save` stores in it, and indexes of shards."""

import json

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save

from fuzz.files.forms import Form, bytes_of, tokens_of, written
from tensorclose._checkpoints.formats.saved_structure import STRUCTURE_KEY, VERSION_KEY
from tests.checkpoints import writers

_TENSORS = {"a": torch.arange(6.0).reshape(2, 3), "b": torch.tensor(True), "c": torch.ones(0, 2).bfloat16()}
_SAVED = [
    {"w": torch.ones(2), "more": [torch.ones(1, dtype=torch.complex128), (1, 0.5, None, "a")]},
    {1: 2**70, (2, "b"): float("nan"), None: 1j, "c": b"ab", "d": np.float16(2), "w": torch.ones(1)},
    torch.ones(2, dtype=torch.complex32),
]


def forms():
    narrow = {
        name: torch.arange(4).byte().view(getattr(torch, name))
        for name in ("float8_e5m2", "float4_e2m1fn_x2")
    }
    files = [save(_TENSORS, {"tied": "a"}), save(narrow), save({})]
    yield Form(files, written, _read_by_safetensors)
    for file in files:
        header, data = parts_of(file)
        yield Form(
            [header], lambda header, data=data: written(joined(header, data)), _read_by_safetensors, tokens_of
        )
    for value in _SAVED:
        header, data = parts_of(bytes_of(writers.saved, value))
        structure = json.loads(header)["__metadata__"][STRUCTURE_KEY].encode()
        yield Form([structure], with_metadata(STRUCTURE_KEY, header, data), words_of=tokens_of)
    index = writers.sharded(_TENSORS, "sharded")
    listed = json.dumps({"weight_map": {"a": [file.name for file in index.parent.glob("*1-of*")]}})
    yield Form(
        [index.read_bytes(), listed.encode()], lambda data: written(data, index), _read_shards, tokens_of
    )


def parts_of(file):
    end = 8 + int.from_bytes(file[:8], "little")
    return file[8:end], file[end:]


def joined(header, data):
    return len(header).to_bytes(8, "little") + header + data


def with_metadata(key, header, data, name="input"):
    """The `write` of a hole that is one value of `__metadata__`."""
    entries = json.loads(header)

    def write(text):
        entries["__metadata__"][key] = text.decode(errors="replace")
        return written(joined(json.dumps(entries).encode(), data), name)

    return write


def _read_by_safetensors(path):
    with safe_open(path, "pt") as file:
        if VERSION_KEY in (file.metadata() or {}):
            raise NotImplementedError
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    # These are unpacked, which torch cannot do.
    return {name: each for name, each in tensors.items() if each.dtype != torch.float4_e2m1fn_x2}


def _read_shards(index):
    shards = json.loads(index.read_bytes())["weight_map"]
    return {name: _read_by_safetensors(index.parent / shard)[name] for name, shard in shards.items()}
