"""What `torch.save` writes, as a checkpoint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from tensorclose._base.libraries import is_tensor
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.flattening import flattened
from tensorclose._checkpoints.formats.archives import Archive, check_distinct
from tensorclose._checkpoints.formats.torch_loading import can_be_mapped, load_archive, load_legacy
from tensorclose._checkpoints.formats.torch_tensors import shape_of, storages_of, values_of, view_of
from tensorclose._checkpoints.trouble import Refusal

# The format from before 1.6 begins with a pickle of this number, whatever the pickle's protocol.
_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_PICKLE_MAGIC = b"\x80"
_FIRST_PICKLE_BYTES = 32


def looks_like_legacy_torch(start: bytes) -> bool:
    return start.startswith(_PICKLE_MAGIC) and _LEGACY_MAGIC in start[:_FIRST_PICKLE_BYTES]


def read_legacy_torch(path: Path) -> Checkpoint:
    return _checkpoint_of(flattened(load_legacy(path)), path)


def read_torch(archive: Archive) -> Checkpoint:
    # torch finds a member whatever the case of its name.
    check_distinct(member.filename.lower() for member in archive.members)
    entries = flattened(load_archive(archive))
    if can_be_mapped(archive):
        _check_storages((value for _, value in entries if is_tensor(value)), archive)
    return _checkpoint_of(entries, archive.path)


def _checkpoint_of(entries: Iterable[tuple[str, object]], path: Path) -> Checkpoint:
    checkpoint = Checkpoint([path], holds_metadata=True)
    first_names: dict[object, str] = {}
    for name, value in entries:
        if not is_tensor(value):
            checkpoint.add(name, value)
            continue
        nbytes = value.numel() * value.element_size()
        checkpoint.add_tensor(name, shape_of(value), nbytes, partial(values_of, value, path))
        if view := view_of(value):
            checkpoint.ties[name] = first_names.setdefault(view, name)
    return checkpoint


def _check_storages(tensors: Iterable[object], archive: Archive) -> None:
    """Check that each storage has a member of its size. torch maps as many bytes as the pickle claims."""
    claimed = {start: size for tensor in tensors for start, size in storages_of(tensor)}
    held = Counter(member.file_size for member in archive.members if "/data/" in member.filename)
    if lacking := Counter(claimed.values()) - held:
        raise Refusal(f"damaged: a storage of {min(lacking):,} bytes has no record of that size")
