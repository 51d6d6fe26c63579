"""safetensors: the length of a JSON header, the header, and then the tensors' bytes."""

import functools
import math
import string
from pathlib import Path

import numpy as np

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._checkpoints.checkpoint import MAX_HEADER_BYTES, Checkpoint, check_length, check_room
from tensorclose._checkpoints.formats.float4 import unpacked
from tensorclose._checkpoints.formats.mapping import mapped

_LENGTH_BYTES = 8
_TEXT = frozenset(string.printable.encode())
# Our name for each of the format's, and how NumPy holds the bits.
_DTYPES = {
    "BOOL": ("bool", "?"),
    "BF16": ("bfloat16", "<u2"),
    "C64": ("complex64", "<c8"),
    "F8_E4M3": ("float8_e4m3fn", "u1"),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", "u1"),
    "F8_E5M2": ("float8_e5m2", "u1"),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", "u1"),
    "F8_E8M0": ("float8_e8m0fnu", "u1"),
    **{f"F{bits}": (f"float{bits}", f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}


def looks_like_safetensors(start: bytes) -> bool:
    """The format has no magic number, but a brace follows a length that does not read as text."""
    length, header = start[:_LENGTH_BYTES], start[_LENGTH_BYTES:]
    return header.lstrip().startswith(b"{") and not set(length) <= _TEXT


def read_safetensors(path: Path) -> Checkpoint:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if length > MAX_HEADER_BYTES:
            raise ValueError(f"the header claims {length:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
        start = _LENGTH_BYTES + length
        check_room(start, size)
        try:
            tensors, metadata = _native.safetensors_header(file.read(length))
        except ValueError as error:
            raise ValueError(f"invalid safetensors header: {error}") from None
    check_length(start + max((end for *_, (_, end) in tensors), default=0), size)

    checkpoint = Checkpoint([path], holds_ties=False)
    for name, dtype, shape, (first, end) in sorted(tensors, key=lambda entry: (entry[3], entry[0])):
        load = functools.partial(_load, path, start + first, dtype, tuple(shape))
        checkpoint.add_tensor(name, tuple(shape), end - first, load)
    # `safetensors.torch.save_model` stores tied weights once, and lists the other names here.
    for name, kept in sorted(metadata):
        if kept in checkpoint.values and name not in checkpoint.values:
            checkpoint.ties[name] = checkpoint.ties.setdefault(kept, [kept])
            checkpoint.ties[name].append(name)
    return checkpoint


def _load(path: Path, offset: int, dtype: str, shape: tuple[int, ...]) -> HostArray:
    if dtype == "F4":
        return unpacked(mapped(path, offset, np.dtype("u1"), (math.prod(shape) // 2,)), shape)
    if dtype not in _DTYPES:
        raise ValueError(f"the dtype {dtype} is not supported")
    name, stored = _DTYPES[dtype]
    return HostArray(mapped(path, offset, np.dtype(stored), shape), name)
