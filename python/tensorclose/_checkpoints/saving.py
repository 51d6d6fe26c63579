"""`save`, which writes a value as one safetensors file."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorclose import _native
from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of, has_values, is_plain
from tensorclose._arrays.storage import check_storage, is_wrapper
from tensorclose._arrays.transfer import on_host
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.flattener import Flattener
from tensorclose._base.named import Named, leaves_by_name
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.formats.safetensors_files import DTYPE_NAMES, LENGTH_BYTES, MAX_HEADER_BYTES
from tensorclose._checkpoints.formats.saved_structure import STRUCTURE_KEY, VERSION, VERSION_KEY, Encoder
from tensorclose._checkpoints.replacing import replacing
from tensorclose._objects.labels import possible_labels_of

__tracebackhide__ = True

_CODES = {name: code for code, name in DTYPE_NAMES.items()}
# safetensors lacks these. Each is stored as its two parts, along one more dimension.
_PARTS = {"complex128": "float64", "complex32": "float16", "bcomplex32": "bfloat16"}
_METADATA = "__metadata__"


class _Stored(NamedTuple):
    """A tensor as the file has it."""

    path: KeyPath
    value: object
    dtype: str
    shape: tuple[int, ...]

    @property
    def itemsize(self) -> int:
        return held_as(self.dtype).itemsize


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Write a value as one safetensors file, such that what `load` gives compares equal to it.

    The file is written whole or not at all. Other readers see each array under its dotted name.

    Args:
        value: Dense arrays of any library, numbers, strings, bytes and None; or sequences, mappings and
            dataclasses of them.
        path: The file to write or replace.

    Raises:
        TypeError: If the value holds anything else.
        ValueError: If two paths have the same dotted name, or an array has no values.
    """
    tensors: dict[str, _Stored] = {}
    try:
        structure = Encoder(lambda *leaf: _add(tensors, *leaf)).node_of(value)
        leaves_by_name("the value", Flattener(opens_objects=False).leaves(value))
        # With the widest first, every tensor is aligned.
        tensors = dict(sorted(tensors.items(), key=lambda entry: -entry[1].itemsize))
        header = _header(tensors, structure)
        with replacing(_destination(Path(path))) as file:
            file.write(len(header).to_bytes(LENGTH_BYTES, "little") + header)
            for tensor in tensors.values():
                file.write(_bytes_of(_checked(tensor.path, tensor.value)).data)
    except ErrorMeta as failure:
        raise failure.as_plain_text().to_error() from None


def _destination(path: Path) -> Path:
    """The file to replace. A link stays, and its target is replaced."""
    path.absolute().parent.stat()
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot save to {str(path)!r}: it is not a regular file.")
    return path.resolve()


def _add(tensors: dict[str, _Stored], path: KeyPath, value: object) -> dict[str, str]:
    """Add an array, and return its node."""
    array = _checked(path, value)
    dtype, shape = dtype_of(array).name, tuple(array.shape)
    # safetensors keeps one name for itself, and takes only valid Unicode.
    name = Named(path, value).name.encode(errors="backslashreplace").decode()
    while name in tensors or name == _METADATA:
        name += "_"
    if dtype in _CODES:
        tensors[name] = _Stored(path, value, dtype, shape)
        return {"tensor": name}
    tensors[name] = _Stored(
        path, value, *((_PARTS[dtype], (*shape, 2)) if dtype in _PARTS else ("uint8", shape))
    )
    return {"tensor": name, "dtype": dtype}


def _checked(path: KeyPath, value: object) -> Array:
    def refusal(reason: str) -> TypeError:
        return TypeError(f"Cannot save the array at {name_of(path)}. {reason}")

    if lost := [name for name, label in possible_labels_of(value).items() if label is not None]:
        raise refusal(f"It has units or labels, such as {lost[0]!r}, which the file would lose.")
    try:
        array = as_array(value)
    except UnsupportedInputs as unsupported:
        raise refusal(str(unsupported)) from None
    check_storage(array, path)
    if not is_plain(array) or not (isinstance(array, HostArray) or not is_wrapper(array)):
        raise refusal("It is sparse, nested, quantized, masked, or a wrapper such as a DTensor.")
    if dtype_of(array).name not in _native.DTYPES:
        raise refusal(f"Its dtype is {dtype_of(array).label}.")
    if not has_values(array):
        raise ErrorMeta(ValueError, "A tensor on the meta device has no values to save.", id=path)
    return array


def _header(tensors: dict[str, _Stored], structure: object) -> bytes:
    metadata = {VERSION_KEY: VERSION, STRUCTURE_KEY: json.dumps(structure, separators=(",", ":"))}
    entries: dict[str, object] = {_METADATA: metadata}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + math.prod(tensor.shape) * tensor.itemsize
        entries[name] = {"dtype": _CODES[tensor.dtype], "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % LENGTH_BYTES)
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(
            f"Names and plain values take {len(header):,} bytes, and the limit is {MAX_HEADER_BYTES:,}."
        )
    return header


def _bytes_of(array: Array) -> NDArray[np.uint8]:
    """The elements in row-major order, little-endian."""
    array = on_host(array)
    if isinstance(array, HostArray):
        bits = array.bits()
        return np.ascontiguousarray(bits, bits.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    import torch

    # A copy, since `numpy()` would leave the caller's storage unable to be resized.
    packed = torch.empty(array.shape, dtype=array.dtype, device="cpu").copy_(array)
    return packed.view(-1).view(torch.uint8).numpy() if packed.numel() else np.empty(0, np.uint8)
