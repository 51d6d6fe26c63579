"""What `torch.save` writes: a pickle, and beside it the storages that it names by persistent ids.

Since 1.6 that is a zip archive of `NAME/data.pkl` and one `NAME/data/KEY` for each storage. Before, it was
five pickles in a row (a magic number, a version, the system, the content, the keys), and then each storage
after a count of its elements.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.archives import Archive, check_distinct
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.formats.pickled.opcodes import DAMAGED, Persistent, Pickled, unpickled
from tensorclose._checkpoints.formats.pickled.plain_values import PLAIN_MAKERS, is_count
from tensorclose._checkpoints.formats.pickled.rebuilding import Rebuilder
from tensorclose._checkpoints.formats.pickled.torch_tensors import torch_makers
from tensorclose._checkpoints.formats.pickled.torch_views import Storage
from tensorclose._checkpoints.formats.regions import Region
from tensorclose._checkpoints.formats.sizes import check_fills, check_fits
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, blaming

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
# The magic number as protocols from 2 write it, and as protocol 1 does.
_LEGACY_STARTS = _LEGACY_MAGIC.to_bytes(10, "little"), b"L%dL" % _LEGACY_MAGIC
_FIRST_PICKLE_BYTES = 32
_COUNT_BYTES = 8
# Each byte of a pickle can make an object, so a compressed one may grow only so much, beyond a small size.
_MAX_PICKLE_EXPANSION, _SMALL_PICKLE_BYTES = 50, 1 << 20
_BOOKKEEPING = {"data.pkl", "byteorder", "version"}
_BYTE_ORDERS = {b"little": "<", b"big": ">"}
_DTYPES_OF_STORAGES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexDouble": "complex128",
    "ComplexFloat": "complex64",
    "Untyped": "uint8",
    **{name: name.lower() for name in ("QInt8", "QUInt8", "QInt32", "QUInt4x2", "QUInt2x4")},
}

Read = Callable[[int, int], bytes | memoryview]


class _Claim(NamedTuple):
    """What a persistent id says about a storage."""

    key: str
    dtype: str
    nbytes: int


def looks_like_legacy_torch(start: bytes) -> bool:
    return start[:1] in (b"\x80", b"L") and any(
        magic in start[:_FIRST_PICKLE_BYTES] for magic in _LEGACY_STARTS
    )


def read_torch(archive: Archive) -> Checkpoint:
    checkpoint = Checkpoint([archive.path], "torch", holds_metadata=True, records_ties=True)
    checkpoint.add_content(content_of_torch(archive, checkpoint))
    return checkpoint


def content_of_torch(archive: Archive, checkpoint: Checkpoint) -> object:
    """The value that was saved. The checkpoint gets the remarks on it."""
    # torch finds a member whatever the case of its name.
    check_distinct(member.filename.lower() for member in archive.members)
    files = [member for member in archive.members if not member.is_dir()]
    folder = next(member.filename for member in files if member.filename.partition("/")[2] == "data.pkl")
    members = {member.filename.removeprefix(folder.removesuffix("data.pkl")): member for member in files}
    stored = members["data.pkl"]
    if stored.file_size > max(_SMALL_PICKLE_BYTES, _MAX_PICKLE_EXPANSION * stored.compress_size):
        raise Refusal(f"its pickle unpacks to over {_MAX_PICKLE_EXPANSION} times its stored size, the limit")
    with blaming(archive.path, "cannot read its pickle: "):
        data = archive.read(stored)
    pickled = unpickled(pickle := BytesIO(data))
    if pickle.read(1):
        raise Refusal("other data follows its pickle")
    byte_order = _BYTE_ORDERS.get(archive.read(members["byteorder"]) if "byteorder" in members else b"little")
    if byte_order is None:
        raise Refusal("damaged: its byte order is neither little nor big")
    claims = _claims(pickled)
    # Views of one storage follow each other, so the latest compressed one is kept.
    unpack = lru_cache(maxsize=1)(archive.read)

    def reader(claim: _Claim) -> Read:
        member = members.get(f"data/{claim.key}")
        if member is None or member.file_size != claim.nbytes:
            raise Refusal(f"damaged: a storage of {claim.nbytes:,} bytes has no record of that size")
        if region := archive.region_of(member):
            return partial(_mapped, region)
        return lambda start, length: memoryview(unpack(member))[start : start + length]

    used = _BOOKKEEPING | {f"data/{claim.key}" for claim in claims.values()}
    others = [name for name in members if name not in used and not name.startswith(".")]
    checkpoint.leave_out("its pickle does not use them", others)
    return _rebuilt(pickled, claims, reader, byte_order, checkpoint)


def read_legacy_torch(path: Path) -> Checkpoint:
    whole = Region.of(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        *_, system, pickled, keys = (unpickled(pages) for _ in range(5))
        position = pages.tell()
    match Rebuilder(system, PLAIN_MAKERS, repr).value(system.content), keys.content:
        case {"little_endian": bool()}, list(keys_in_order):
            pass
        case _:
            raise Refusal(DAMAGED)
    claims = _claims(pickled)
    by_key, regions = {claim.key: claim for claim in claims.values()}, {}
    for key in keys_in_order:
        if type(key) is not str or key not in by_key or key in regions:
            raise Refusal("damaged: it lists a storage that its pickle does not use")
        claim = by_key[key]
        check_fits(position + _COUNT_BYTES + claim.nbytes, whole.size)
        count = int.from_bytes(whole.part(position, _COUNT_BYTES).data(), "little")
        if count * held_as(claim.dtype).itemsize == claim.nbytes:
            regions[key] = whole.part(position + _COUNT_BYTES, claim.nbytes)
        position += _COUNT_BYTES + claim.nbytes

    def reader(claim: _Claim) -> Read:
        if claim.key not in regions or regions[claim.key].size != claim.nbytes:
            raise Refusal(f"damaged: a storage of {claim.nbytes:,} bytes has no record of that size")
        return partial(_mapped, regions[claim.key])

    checkpoint = Checkpoint([path], "torch", holds_metadata=True, records_ties=True)
    # torch writes these storages little-endian on any system.
    content = _rebuilt(pickled, claims, reader, "<", checkpoint)
    check_fills(position, whole.size)
    checkpoint.add_content(content)
    return checkpoint


def _mapped(region: Region, start: int, length: int) -> bytes | memoryview:
    return region.part(start, length).data()


def _claims(pickled: Pickled) -> dict[Persistent, _Claim]:
    claims = {}
    for persistent in pickled.persistent:
        match persistent.id:
            # The old format has a sixth item, which is None since torch 0.4.
            case ("storage", Symbol(cls), str(key), _, count, *view) if is_count(count) and not any(view):
                dtype = _DTYPES_OF_STORAGES.get(cls.rpartition(".")[2].removesuffix("Storage"))
                if dtype is None:
                    raise Refusal(f"damaged or too new: its pickle names the unknown storage {cls}")
                claims[persistent] = _Claim(key, dtype, count * held_as(dtype).itemsize)
            case ("module", Symbol(), *_):
                pass
            case _:
                raise Refusal("damaged or too old: its pickle refers to something other than a whole storage")
    return claims


def _rebuilt(
    pickled: Pickled,
    claims: Mapping[Persistent, _Claim],
    reader: Callable[[_Claim], Read],
    byte_order: str,
    checkpoint: Checkpoint,
) -> object:
    storages = {
        persistent: Storage(*claim, reader(claim), byte_order) for persistent, claim in claims.items()
    }

    def on_its_own(persistent: Persistent) -> Any:
        # The old format keeps a module's class beside its source, which is only for a warning.
        return storages[persistent].whole().lazy() if persistent in storages else persistent.id[1]

    rebuilder = Rebuilder(pickled, PLAIN_MAKERS | torch_makers(storages), on_its_own)
    content = rebuilder.value(pickled.content)
    for held in rebuilder.remarks:
        checkpoint.remark(f"holds {held}")
    return content
