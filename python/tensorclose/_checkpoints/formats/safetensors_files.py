"""safetensors: the length of a JSON header, the header, and then the tensors' bytes."""

import math
import string
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._base.dtypes import DTYPES
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.float4 import unpacked
from tensorclose._checkpoints.formats.mapping import mapped
from tensorclose._checkpoints.formats.sizes import check_fills, check_fits, check_header_limit
from tensorclose._checkpoints.trouble import Refusal

# The format's own limit.
MAX_HEADER_BYTES = 100_000_000
_LENGTH_BYTES = 8
_TEXT = frozenset(string.printable.encode())
# Our name for each of the format's type codes.
_DTYPE_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
# Our words for the validator's errors, by how those begin. All others are about the JSON.
_CAUSES = {
    "overflow": "damaged: a tensor's shape in the safetensors header is too large to count",
    "invalid shape": "damaged: a tensor's shape in the safetensors header does not fit its bytes",
    "invalid offset": "damaged: the tensors in the safetensors header overlap or leave a gap",
    "unknown variant": "damaged or too new: the safetensors header names an unknown dtype",
}


def looks_like_safetensors(start: bytes) -> bool:
    """Whether a brace follows a length that does not read as text. The format has no magic number."""
    length, header = start[:_LENGTH_BYTES], start[_LENGTH_BYTES:]
    return header.lstrip().startswith(b"{") and not set(length) <= _TEXT


def read_safetensors(path: Path) -> Checkpoint:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        check_header_limit(length, MAX_HEADER_BYTES)
        start = _LENGTH_BYTES + length
        check_fits(start, size)
        try:
            tensors, metadata = _native.safetensors_header(file.read(length))
        except ValueError as error:
            causes = (cause for beginning, cause in _CAUSES.items() if str(error).startswith(beginning))
            raise Refusal(next(causes, "damaged: the safetensors header is invalid")) from None
    in_file_order = sorted((span, name, code, tuple(shape)) for name, code, shape, span in tensors)
    check_fills(start + max((end for (_, end), *_ in in_file_order), default=0), size)

    checkpoint = Checkpoint([path], holds_ties=False)
    for (first, end), name, code, shape in in_file_order:
        checkpoint.add_tensor(name, shape, end - first, partial(_load, path, start + first, code, shape))
    # `safetensors.torch.save_model` stores tied weights once, and lists the other names here.
    for name, stored in sorted(metadata):
        if stored in checkpoint.values and name not in checkpoint.values:
            checkpoint.ties |= {stored: stored, name: stored}
    return checkpoint


def _load(path: Path, offset: int, code: str, shape: tuple[int, ...]) -> HostArray:
    if code == "F4":
        return unpacked(mapped(path, offset, np.dtype("u1"), (math.prod(shape) // 2,)), shape)
    if code not in _DTYPE_NAMES:
        raise Refusal(f"the dtype {code} is not supported")
    name = _DTYPE_NAMES[code]
    return HostArray(mapped(path, offset, _held_as(name), shape), name)


@cache
def _held_as(name: str) -> np.dtype[Any]:
    """The little-endian NumPy dtype for one of ours. Where NumPy lacks it, an integer holds the bits."""
    dtype = DTYPES[name]
    held = np.dtype(name if dtype.in_numpy else "uint8" if dtype.is_minifloat else "uint16")
    return np.dtype(f"<{held.kind}{held.itemsize}")
