"""What `torch.save` writes, loaded without running any pickled code."""

from __future__ import annotations

import pickle
import re
import sys
import warnings
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from tensorclose._base.contents import holds_arrays
from tensorclose._base.libraries import is_tensor
from tensorclose._checkpoints.checkpoint import UNNAMED, Checkpoint
from tensorclose._checkpoints.formats.torch_tensors import shape_of, storages_of, values_of, view_of

# A pickled number, with which the format from before zip archives begins.
LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
# A few containers that share their items can stand for any number of names.
_MAX_REPEATED_ENTRIES = 1_000_000
_MAX_DEPTH = 100


def read_torch(path: Path, records: Sequence[ZipInfo]) -> Checkpoint:
    """`records` are those of the archive. The old format has none."""
    # torch would map compressed bytes as if they were values.
    can_map = bool(records) and all(record.compress_type == ZIP_STORED for record in records)
    checkpoint = Checkpoint([path], holds_metadata=True)
    names_by_view: dict[object, list[str]] = defaultdict(list)
    storages: dict[int, int] = {}
    content = _load(path, can_map)
    _check_containers(content)
    for name, value in _flattened(content, ()):
        if not is_tensor(value):
            checkpoint.add(name, value)
            continue
        nbytes = value.numel() * value.element_size()
        checkpoint.add_tensor(name, shape_of(value), nbytes, partial(values_of, value, path))
        storages.update(storages_of(value))
        if view := view_of(value):
            checkpoint.ties[name] = names_by_view[view]
            names_by_view[view].append(name)
    if can_map:
        _check_records(storages.values(), records)
    return checkpoint


def _check_records(claimed_sizes: Iterable[int], records: Sequence[ZipInfo]) -> None:
    """torch maps as many bytes as the pickle claims, whatever follows the record."""
    sizes = Counter(record.file_size for record in records if "/data/" in record.filename)
    if lacking := Counter(claimed_sizes) - sizes:
        raise ValueError(f"damaged: a storage of {min(lacking):,} bytes has no record of that size")


def _load(path: Path, can_map: bool) -> object:
    try:
        import torch
    except ImportError:
        raise ValueError("this is a torch file, and reading it needs torch") from None

    # A namespace is only data, and many training scripts save their arguments in one.
    with path.open("rb") as file, warnings.catch_warnings(), torch.serialization.safe_globals([Namespace]):
        warnings.simplefilter("ignore")
        try:
            if can_map:
                return _load_mapped(path, file)
            return torch.load(file, "cpu", weights_only=True, mmap=False)
        except pickle.UnpicklingError as error:
            if "not in the zipfile format" in str(error):
                problem = f"torch {torch.__version__} cannot load the format from before 1.6 safely"
                raise ValueError(f"{problem}: if you trust the file, load it and save it again") from None
            named = re.search(r"GLOBAL (\S+)", str(error))
            what = f"needs {named[1]}" if named else "is damaged, or holds more than plain data"
            raise ValueError(f"its pickle {what}, and pickled code is never run") from None
        except EOFError:
            raise ValueError("truncated: its pickle ends early") from None


def _load_mapped(path: Path, file: IO[bytes]) -> object:
    import torch

    try:
        # torch maps only by path, and takes one with this ending for another format.
        if not path.name.endswith(".safetensors"):
            return torch.load(path, "cpu", weights_only=True, mmap=True)
    except RuntimeError as error:
        # Its mapping is writable, so the system refuses one that is larger than memory.
        if "unable to mmap" not in str(error):
            raise
    with ZipFile(path) as archive:
        orders = [archive.read(name) for name in archive.namelist() if name.endswith("/byteorder")]
    # Only a real load swaps the bytes.
    device = "meta" if set(orders) <= {sys.byteorder.encode()} else "cpu"
    return torch.load(file, device, weights_only=True, mmap=False)


def _check_containers(content: object) -> None:
    seen: set[int] = set()
    repeated, pending = 0, [(content, 0)]
    while pending:
        value, depth = pending.pop()
        if depth > _MAX_DEPTH:
            raise ValueError(f"its containers are nested deeper than the limit of {_MAX_DEPTH}")
        value = vars(value) if isinstance(value, Namespace) else value
        if isinstance(value, Mapping | list | tuple):
            repeated += len(value) if id(value) in seen else 0
            if repeated > _MAX_REPEATED_ENTRIES:
                raise ValueError(f"it repeats more entries than the limit of {_MAX_REPEATED_ENTRIES:,}")
            seen.add(id(value))
            pending += [
                (item, depth + 1) for item in (value.values() if isinstance(value, Mapping) else value)
            ]


def _flattened(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    value = vars(value) if isinstance(value, Namespace) else value
    items: Any = ()
    if isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, list | tuple) and holds_arrays(value):
        items = enumerate(value)
    if not items:
        yield ".".join(path) if path else UNNAMED, value
    for key, item in items:
        yield from _flattened(item, (*path, str(key)))
