"""safetensors: the length of a JSON header, the header, and then the tensors' bytes."""

import math
import string
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.elements import held_as, unpacked_float4
from tensorclose._checkpoints.formats.regions import Region, mapped
from tensorclose._checkpoints.formats.saved_structure import saved_content
from tensorclose._checkpoints.formats.sizes import check_fills, check_fits, check_header_limit
from tensorclose._checkpoints.trouble import Refusal

# The format's own limit.
MAX_HEADER_BYTES = 100_000_000
LENGTH_BYTES = 8
_TEXT = frozenset(string.printable.encode())
# Our name for each of the format's type codes.
DTYPE_NAMES = {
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
    length, header = start[:LENGTH_BYTES], start[LENGTH_BYTES:]
    return header.lstrip().startswith(b"{") and not set(length) <= _TEXT


class Contents(NamedTuple):
    # In the file's order.
    tensors: dict[str, LazyTensor]
    metadata: dict[str, str]


def read_safetensors(path: Path) -> Checkpoint:
    tensors, metadata = contents_of_safetensors(Region.of(path))
    checkpoint = Checkpoint([path], "safetensors")
    if saved := saved_content(tensors, metadata):
        checkpoint.holds_metadata = checkpoint.records_ties = True
        for content in saved:
            checkpoint.add_content(content)
        return checkpoint
    for name, tensor in tensors.items():
        checkpoint.add_tensor(name, tensor.shape, tensor.nbytes, tensor.load)
    # `safetensors.torch.save_model` stores tied weights once, and lists the other names here.
    for name, stored in sorted(metadata.items()):
        if stored in tensors and name not in tensors and name != "format":
            checkpoint.ties |= {stored: stored, name: stored}
    return checkpoint


def contents_of_safetensors(whole: Region) -> Contents:
    size = whole.size
    with whole.open() as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        check_header_limit(length, MAX_HEADER_BYTES)
        start = LENGTH_BYTES + length
        check_fits(start, size)
        try:
            tensors, metadata = _native.safetensors_header(file.read(length))
        except ValueError as error:
            causes = (cause for beginning, cause in _CAUSES.items() if str(error).startswith(beginning))
            raise Refusal(next(causes, "damaged: the safetensors header is invalid")) from None
    in_file_order = sorted((span, name, code, tuple(shape)) for name, code, shape, span in tensors)
    check_fills(start + max((end for (_, end), *_ in in_file_order), default=0), size)
    data = whole.start + start
    lazy = {
        name: LazyTensor(shape, end - first, partial(_load, whole.path, data + first, code, shape))
        for (first, end), name, code, shape in in_file_order
    }
    return Contents(lazy, dict(metadata))


def _load(path: Path, offset: int, code: str, shape: tuple[int, ...]) -> HostArray:
    if code == "F4":
        return unpacked_float4(mapped(path, offset, np.dtype("u1"), (math.prod(shape) // 2,)), shape)
    if code not in DTYPE_NAMES:
        raise Refusal(f"the dtype {code} is not supported")
    name = DTYPE_NAMES[code]
    return HostArray(mapped(path, offset, held_as(name), shape), name)
