"""GGUF: typed keys, a table of tensors, and then their data, each aligned.

The header is walked here, since `gguf.GGUFReader` takes seconds for a vocabulary and overlooks damage. The
sizes of quantized blocks, and their values, come from that library.
"""

from __future__ import annotations

import math
import mmap
import re
import struct
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.flattening import MAX_FILE_DEPTH, too_deep
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.formats.extras import library_of_extra
from tensorclose._checkpoints.formats.regions import Region, mapped
from tensorclose._checkpoints.formats.sizes import MAX_DIMENSIONS, check_fills, check_fits, shaping
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, blaming, check_holds_data

GGUF_MAGIC = b"GGUF"
_VERSIONS = (2, 3)
_DEFAULT_ALIGNMENT = 32
# By the number of a value's type: its code for `struct`.
_CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_PLAIN_TYPES = {"BF16": "bfloat16"} | {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}
_PLAIN_TYPES |= {f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
# These keys say how the tensors are stored, which differs between a model and its quantization.
_ABOUT_STORAGE = re.compile(r"split\..*|quantize\..*|general\.(alignment|file_type|quantization_version)")
_SPLIT_NAME = re.compile(r"(.*)-\d{5}-of-\d{5}(\.gguf)", re.IGNORECASE | re.DOTALL)
_DAMAGED = "damaged: the GGUF header is invalid"


class _Tensor(NamedTuple):
    offset: int
    name: str
    shape: tuple[int, ...]
    type: int


def read_gguf(path: Path) -> Checkpoint:
    """The file, or all splits of which it is one."""
    checkpoint, keys = _read_one(path)
    count = keys.get("split.count", 1)
    if type(count) is not int:
        raise Refusal(_DAMAGED)
    if count <= 1:
        return checkpoint
    if not (named := _SPLIT_NAME.fullmatch(path.name)):
        raise Refusal(f"it is one of {count} splits, and its name does not say where the others are")
    splits = []
    for number in range(count):
        file = path.with_name(f"{named[1]}-{number + 1:05}-of-{count:05}{named[2]}")
        with blaming(file, f"cannot read this split of {path.name}: "):
            check_holds_data(file)
            split, own_keys = _read_one(file)
            if (own_keys.get("split.no"), own_keys.get("split.count")) != (number, count):
                raise Refusal(f"its header does not call it number {number + 1} of {count}")
        splits.append(split)
    whole = Checkpoint.of_shards(path, splits)
    if (held := len(whole.tensor_names())) != keys.get("split.tensors.count", held):
        raise Refusal(f"its splits hold {held:,} tensors, and should hold {keys['split.tensors.count']}")
    return whole


def _read_one(path: Path) -> tuple[Checkpoint, dict[str, Any]]:
    gguf = library_of_extra("gguf", "gguf", "a GGUF file")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        header = _Header(pages)
        tensor_count, key_count = header.count(), header.count()
        pairs = [(header.text(), header.value(header.number("I"))) for _ in range(key_count)]
        tensors = [header.tensor() for _ in range(tensor_count)]
    keys, size = dict(pairs), path.stat().st_size
    alignment = keys.get("general.alignment", _DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1:
        raise Refusal(_DAMAGED)

    def aligned(offset: int) -> int:
        return offset + -offset % int(alignment)

    checkpoint = Checkpoint([path], "gguf")
    start, end = aligned(header.position), header.position
    for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, 0 not in tensor.shape)):
        if start + tensor.offset != aligned(end):
            raise Refusal("damaged: the tensors in the GGUF header overlap or leave a gap")
        region = Region(path, start + tensor.offset, _size_of(gguf, tensor))
        checkpoint.add_tensor(
            tensor.name, tensor.shape, region.size, partial(_load, gguf, tensor, region, header.order)
        )
        end = region.start + region.size
    # Some writers pad the last tensor too.
    check_fills(end if size == end else aligned(end), size)
    for key, value in pairs:
        if not _ABOUT_STORAGE.fullmatch(key):
            # No tolerance for the weights applies to a token's id or an epsilon.
            checkpoint.add(key, Symbol(repr(value)) if type(value) in (int, float) else value)
            checkpoint.asides[key] = True
    return checkpoint, keys


def _size_of(gguf: Any, tensor: _Tensor) -> int:
    if tensor.type not in gguf.GGML_QUANT_SIZES:
        raise Refusal(f"damaged, or too new for the installed gguf: {tensor.name} has the type {tensor.type}")
    elements, nbytes = gguf.GGML_QUANT_SIZES[tensor.type]
    if math.prod(tensor.shape[-1:]) % elements:
        raise Refusal(f"damaged: the rows of {tensor.name} are not whole blocks")
    return int(math.prod(tensor.shape) // elements * nbytes)


def _load(gguf: Any, tensor: _Tensor, region: Region, byte_order: str) -> HostArray:
    kind = gguf.GGMLQuantizationType(tensor.type)
    if dtype := _PLAIN_TYPES.get(kind.name):
        values = mapped(region.path, region.start, held_as(dtype, byte_order), tensor.shape)
        return HostArray(values.astype(held_as(dtype), copy=False), dtype)
    if byte_order == ">":
        raise Refusal(f"its type {kind.name} is not supported in a big-endian file")
    if not region.size:
        with shaping(tensor.shape):
            return HostArray(np.empty(tensor.shape, "float32"), "float32")
    blocks = np.frombuffer(region.data(), "u1").reshape(*tensor.shape[:-1], -1)
    try:
        return HostArray(gguf.dequantize(blocks, kind), "float32")
    except NotImplementedError:
        raise Refusal(f"the installed gguf cannot dequantize {kind.name}") from None


class _Header:
    """Reads the fields of a header in turn. Each length is held against the file before anything is read."""

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages, self.position = pages, len(GGUF_MAGIC)
        version = self._bytes(4)
        # Nothing else shows the byte order.
        self.order = "<" if version[0] else ">"
        if (number := struct.unpack(f"{self.order}I", version)[0]) not in _VERSIONS:
            raise Refusal(f"damaged, or GGUF version {number}: only 2 and 3 are supported")

    def _skip(self, length: int) -> int:
        """Move past some bytes, and return where they start."""
        check_fits(self.position + length, len(self._pages))
        self.position += length
        return self.position - length

    def _bytes(self, length: int) -> bytes:
        return self._pages[self._skip(length) : self.position]

    def number(self, code: str) -> Any:
        return struct.unpack(self.order + code, self._bytes(struct.calcsize(self.order + code)))[0]

    def count(self) -> int:
        """A number of things of which each takes at least a byte."""
        count: int = self.number("Q")
        check_fits(self.position + count, len(self._pages))
        return count

    def text(self) -> str:
        return self._bytes(self.count()).decode("utf-8", "surrogateescape")

    def tensor(self) -> _Tensor:
        name, rank = self.text(), self.number("I")
        if rank > MAX_DIMENSIONS:
            raise Refusal(f"damaged: {name} has more dimensions than the limit of {MAX_DIMENSIONS}")
        # The innermost dimension comes first.
        shape = tuple(self.number("Q") for _ in range(rank))[::-1]
        kind = self.number("I")
        return _Tensor(self.number("Q"), name, shape, kind)

    def value(self, kind: int, depth: int = 0) -> object:
        if kind in _CODES:
            return self.number(_CODES[kind])
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            raise Refusal(_DAMAGED)
        if depth >= MAX_FILE_DEPTH:
            raise too_deep()
        kind, count = self.number("I"), self.count()
        if kind in _CODES:
            dtype = np.dtype(self.order + _CODES[kind])
            return np.frombuffer(self._bytes(count * dtype.itemsize), dtype)
        return self._texts(count) if kind == _STRING else [self.value(kind, depth + 1) for _ in range(count)]

    def _texts(self, count: int) -> Symbol:
        """A vocabulary as one value, so that it is one item of a report and not 100,000."""
        # Imported late: it loads OpenSSL, which would slow the command's start for every format.
        import hashlib

        digest = hashlib.sha256()
        for _ in range(count):
            text = self._bytes(self.number("Q"))
            digest.update(b"%d:%s" % (len(text), text))
        return Symbol(f"{count:,} strings with the SHA-256 {digest.hexdigest()}")
