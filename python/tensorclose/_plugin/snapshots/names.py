"""Where a snapshot lies. Users store these files, so no name may ever change.

    __tensor_snapshots__/<module>/<test>[.<name>][.<number of the call>].safetensors

A part is the text itself where every file system keeps that apart from all others. Otherwise it is what can
be kept of the text, a dash, and a digest of the whole. No part has a dot, so a file's name tells its test.
"""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

import pytest

from tensorclose._base.text import printable

FOLDER, SUFFIX = "__tensor_snapshots__", ".safetensors"
# In lower case, since a file system may ignore case. With no digit first, it is not the number of a call.
_PLAIN = re.compile(r"[a-z_][a-z0-9_]*")
# Windows keeps these for its devices, whatever follows a dot.
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]")
# In characters, without the digest. Windows allows 260 for a whole path.
_LONGEST_MODULE, _LONGEST_TEST, _LONGEST_NAME = 40, 60, 24
_DIGEST_LENGTH = 12


def file_of(node: pytest.Item | pytest.Collector) -> Path:
    """The source file of a node. pytest 6 has it under another name."""
    return node.path if hasattr(node, "path") else Path(node.fspath)


def folder_for(module: Path) -> Path:
    """The folder with the snapshots of a test file."""
    return module.parent / FOLDER / _portable(module.name.removesuffix(".py"), _LONGEST_MODULE)


def stem_for(item: pytest.Item) -> Path:
    """What the paths of all snapshots of a test start with."""
    # Not from the node id, which depends on the rootdir and which pytest-xdist extends.
    names: list[str] = []
    for node in item.listchain():
        # pytest 6 has a node of this name between a class and its methods.
        names = [] if isinstance(node, pytest.File) else names + [node.name] * (node.name != "()")
    return folder_for(file_of(item)) / _portable("::".join(names), _LONGEST_TEST)


def path_for(stem: Path, name: str | None, number: int) -> Path:
    """The file for a test's call. `number` counts its calls with this name, from 1."""
    named = "" if name is None else f".{_portable(name, _LONGEST_NAME)}"
    numbered = "" if number == 1 else f".{number}"
    return stem.with_name(f"{stem.name}{named}{numbered}{SUFFIX}")


def stem_of(snapshot: Path) -> Path:
    """The stem of the test that a file belongs to."""
    return snapshot.parent / snapshot.name.partition(".")[0]


def is_snapshot(path: Path) -> bool:
    return path.suffix == SUFFIX and path.parent.parent.name == FOLDER


def shown_path(path: Path, start: Path) -> str:
    """A path as text, from the folder `start` if it lies below that."""
    return printable(str(path.relative_to(start) if path.is_relative_to(start) else path), longest=1000)


def _portable(text: str, longest: int) -> str:
    if _PLAIN.fullmatch(text) and not _RESERVED.fullmatch(text) and len(text) <= longest:
        return text
    kept = "-".join(re.findall(r"[A-Za-z0-9_]+", text)) or "_"
    if len(kept) > longest:
        # The end is kept too, since that is where a test's parameters are.
        kept = f"{kept[: longest // 2 - 1]}--{kept[1 - longest // 2 :]}"
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return f"{kept}-{digest[:_DIGEST_LENGTH]}"
