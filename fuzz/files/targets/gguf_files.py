"""GGUF, in both byte orders and in splits."""

from pathlib import Path

import gguf
import numpy as np
import torch

from fuzz.files.forms import Form, bytes_of, written
from tensorclose._arrays.host import HostArray
from tensorclose._checkpoints.symbol import Symbol
from tests.checkpoints.writers import gguf_file

_TENSORS = {"a": torch.arange(6.0).reshape(2, 3), "b": torch.arange(3), "c": torch.ones(0, 2).half()}


def forms():
    seeds = [bytes_of(gguf_file, _TENSORS, prepare=_add_keys, endianess=order) for order in gguf.GGUFEndian]
    seeds.append(bytes_of(gguf_file, _TENSORS, prepare=lambda writer: writer.add_custom_alignment(8)))
    for kind in map(gguf.GGMLQuantizationType.__getitem__, ["BF16", "Q8_0", "Q4_K", "Q8_1", "IQ4_NL"]):
        blocks = np.arange(2 * gguf.GGML_QUANT_SIZES[kind][1]).astype("u1").reshape(2, -1)
        seeds.append(bytes_of(gguf_file, {"w": (blocks, kind)}))
    yield Form(seeds, written, _read_by_gguf)
    # Zeros fill up the last block, so that a header may grow.
    yield Form(seeds, lambda data: written(data + bytes(-len(data) % 32)), _read_by_gguf)
    Path("splits").mkdir()
    gguf_file(_TENSORS, Path("splits/model.gguf"), split=2)
    first = min(Path("splits").iterdir())
    yield Form([first.read_bytes()], lambda data: written(data, first), _read_by_gguf)


def _add_keys(writer):
    writer.add_float32("rate", 0.5)
    writer.add_int16("count", -3)
    writer.add_bool("flag", True)
    for name, values in {"texts": ["a", "é"], "numbers": [1, 2], "nested": [[1.5], [2.5]]}.items():
        writer.add_array(name, values)


def _read_by_gguf(path):
    reader, values = gguf.GGUFReader(path), {}
    for tensor in reader.tensors:
        shape = tuple(map(int, tensor.shape[::-1]))
        if tensor.tensor_type.name == "BF16":
            values[tensor.name] = HostArray(
                tensor.data.view(f"{reader.byte_order}u2".strip("I")).reshape(shape), "bfloat16"
            )
        elif tensor.data.dtype == np.uint8:
            values[tensor.name] = gguf.dequantize(tensor.data, tensor.tensor_type)
        else:
            values[tensor.name] = tensor.data
    for name, field in reader.fields.items():
        if len(field.types) == 1 and not name.startswith(("GGUF.", "split.", "quantize.", "general.")):
            value = field.contents() if field.types != [gguf.GGUFValueType.ARRAY] else None
            if value is not None:
                values[name] = Symbol(repr(value)) if type(value) in (int, float) else value
    return values
