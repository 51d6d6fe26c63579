"""The content of a torch file, from `torch.load(weights_only=True)`, which runs no pickled code."""

from __future__ import annotations

import io
import pickle
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED

from tensorclose._checkpoints.formats.archives import Archive
from tensorclose._checkpoints.trouble import Refusal, blaming, parsing


def can_be_mapped(archive: Archive) -> bool:
    """Whether nothing is compressed. torch would map compressed bytes as if they were values."""
    return all(member.compress_type == ZIP_STORED for member in archive.members)


def load_legacy(path: Path) -> object:
    """The content of a file in the format from before 1.6."""
    with _safe_torch() as torch, path.open("rb") as file:
        content = torch.load(file, "cpu", weights_only=True, mmap=False)
        if file.read(1):
            raise Refusal("other data follows the checkpoint")
    return content


def load_archive(archive: Archive) -> object:
    """The content of an archive. Its tensors are mapped, in memory, or on the meta device."""
    try:
        with _safe_torch() as torch:
            return _load_archive(torch, archive)
    except Refusal:
        # A damaged pickle often seems to need some class, and only its checksum tells the two apart.
        _verify_pickle(archive)
        raise


def _verify_pickle(archive: Archive) -> None:
    for member in archive.members:
        # torch can be told to write zeros in place of checksums.
        if member.filename.endswith("/data.pkl") and member.CRC:
            with blaming(archive.path, "cannot read its pickle: "), archive.open(member) as file:
                while file.read(io.DEFAULT_BUFFER_SIZE):
                    pass


def _load_archive(torch: Any, archive: Archive) -> object:
    # torch maps only by path, and takes a path with this ending for another format.
    if can_be_mapped(archive) and not archive.path.name.endswith(".safetensors"):
        try:
            return torch.load(archive.path, "cpu", weights_only=True, mmap=True)
        except RuntimeError as error:
            # torch's mapping is writable, so the system refuses one that is larger than memory.
            if "unable to mmap" not in str(error):
                raise
    # On the meta device a tensor is only a place in the file, which we map. That swaps no bytes.
    device = "meta" if can_be_mapped(archive) and _has_native_byte_order(archive) else "cpu"
    with archive.path.open("rb") as file:
        return torch.load(file, device, weights_only=True, mmap=False)


def _has_native_byte_order(archive: Archive) -> bool:
    for member in archive.members:
        if member.filename.endswith("/byteorder"):
            with archive.open(member) as file:
                return file.readline() == sys.byteorder.encode()
    return True


@contextmanager
def _safe_torch() -> Iterator[Any]:
    """The torch module, in a context that puts the errors of `torch.load` into our words."""
    try:
        import torch
    except ImportError:
        raise Refusal("this is a torch file, and reading it needs torch") from None

    version = f"torch {torch.__version__}"
    # A namespace is only data, and many training scripts save their arguments in one.
    with torch.serialization.safe_globals([Namespace]), parsing(f"damaged, or too new for {version}"):
        try:
            yield torch
        except pickle.UnpicklingError as error:
            raise Refusal(_why_refused(str(error), version)) from None
        except EOFError:
            raise Refusal("truncated: its pickle ends early") from None
        except RuntimeError as error:
            if "DefaultCPUAllocator" in str(error):
                raise MemoryError from None
            raise


def _why_refused(message: str, version: str) -> str:
    if "not in the zipfile format" in message:
        problem = f"{version} cannot load the format from before 1.6 safely"
        return f"{problem}: if you trust the file, load it and save it again"
    named = re.search(r"GLOBAL (\S+)", message)
    problem = f"needs {named[1]}" if named else "is damaged, or holds more than plain data"
    return f"its pickle {problem}, and pickled code is never run"
