"""Joins the files of one folder into checkpoints, by their names."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.indexes import listing_of
from tensorclose._checkpoints.opening import DISTRIBUTED_LISTING, open_file, open_shards
from tensorclose._checkpoints.trouble import Refusal, Trouble, blaming

# The endings of checkpoints, best first, in the ranks among which a folder's model is sought.
RANKS_OF_ENDINGS = (
    ("safetensors",),
    ("bin", "pt", "pth", "ckpt", "npz", "npy"),
    ("distcp", "gguf", "keras", "h5", "hdf5", "onnx"),
)
ENDINGS = [ending for rank in RANKS_OF_ENDINGS for ending in rank]
_ENDING = rf"(?P<ending>{'|'.join(ENDINGS)})"
# Any other word after a dot is a part of the stem, as in `model.v2.safetensors`.
_VARIANT = r"\.(?:b?fp?(?:[468]|16|32|64)(?:_?e\dm\d[a-z]*)?|int[48]|(?:non_)?ema)"
_FLAGS = re.IGNORECASE | re.DOTALL
_WEIGHTS = re.compile(
    rf"(?P<rank>shard-\d+-(?=.*-of-\d))?(?P<stem>.+?)(?P<variant>{_VARIANT})?"
    rf"(?:-(?P<number>\d+)-of-(?P<count>\d+)(?P<late_variant>{_VARIANT})?)?\.{_ENDING}",
    _FLAGS,
)
_INDEXES = [
    re.compile(
        rf"(?P<stem>.+?)(?P<variant>{_VARIANT})?(?:\.{_ENDING})?\.index(?P<late_variant>\.[^.]+)?\.json",
        _FLAGS,
    ),
    re.compile(r"(?P<stem>.+\.weights)\.json", _FLAGS),
]
_BY_A_TRAINER = re.compile(
    r"(training_args|optimizer|scheduler|scaler|rng_state(_\d+)?)\.(bin|pt|pth)", _FLAGS
)


class Layout(IntEnum):
    FILE = auto()
    INDEX = auto()
    # Shards without an index.
    SET = auto()


class Source(NamedTuple):
    """The files of one checkpoint, which are not read yet."""

    # The file by which it is known.
    path: Path
    stem: str
    # With its dot, as in ".fp16".
    variant: str
    ending: str
    layout: Layout
    open: Callable[[], Checkpoint]


def sources_among(files: list[Path]) -> list[Source]:
    """The checkpoints among the files of one folder, without what an index or a trainer has left over."""
    indexes: list[Source] = []
    stale: list[Source] = []
    shards: set[Path] = set()
    for index in filter(None, map(_index, files)):
        listed = _shards_listed_by(index.path)
        shards |= listed
        is_stale = listed and not any(map(os.path.lexists, listed))
        (stale if is_stale else indexes).append(index)
    unlisted = [file for file in files if file not in shards]
    sources = [*indexes, *_unindexed(unlisted), *_distributed(files)]
    # Shards that are left from an earlier save do not count beside a whole checkpoint.
    whole = {_identity(source) for source in sources if source.layout is not Layout.SET}
    sources = [
        source for source in sources if source.layout is not Layout.SET or _identity(source) not in whole
    ]
    # With nothing in its place, an index is not stale: its shards are lost.
    stems = {source.stem for source in sources}
    sources += [index for index in stale if index.stem not in stems]
    return [source for source in sources if not _BY_A_TRAINER.fullmatch(source.path.name)] or sources


def _identity(source: Source) -> tuple[str, str, str]:
    return source.stem, source.variant, source.ending


def _source(path: Path, name: re.Match[str], layout: Layout, open: Callable[[], Checkpoint]) -> Source:
    parts = name.groupdict()
    variant = parts.get("variant") or parts.get("late_variant") or ""
    stem = "model" if name["stem"].lower() in ("model", "pytorch_model") else name["stem"]
    return Source(path, stem, variant.lower(), (parts.get("ending") or "h5").lower(), layout, open)


def _index(file: Path) -> Source | None:
    name = next(filter(None, (pattern.fullmatch(file.name) for pattern in _INDEXES)), None)
    return name and _source(file, name, Layout.INDEX, partial(open_file, file))


def _shards_listed_by(index: Path) -> set[Path]:
    # What is wrong with an index is said when it is opened.
    with suppress(Refusal, Trouble, OSError):
        return {index.parent / name for name in listing_of(index)}
    return set()


def _unindexed(files: list[Path]) -> Iterator[Source]:
    sets: dict[tuple[object, ...], list[tuple[Path, re.Match[str]]]] = defaultdict(list)
    for file in files:
        if not (name := _WEIGHTS.fullmatch(file.name)) or name["ending"].lower() == "distcp":
            continue
        if name["count"]:
            sets[
                bool(name["rank"]), *name.group("stem", "variant", "late_variant", "count", "ending")
            ].append((file, name))
        else:
            yield _source(file, name, Layout.FILE, partial(open_file, file))
    for members in sets.values():
        first, name = members[0]
        yield _source(first, name, Layout.SET, partial(_open_set, members))


def _open_set(members: list[tuple[Path, re.Match[str]]]) -> Checkpoint:
    files, (first, name) = [file for file, _ in members], members[0]
    numbers, count = {int(name["number"]) for _, name in members}, int(name["count"])
    # Some writers count from 0.
    start = min(1, *numbers)
    if (
        lost := next((number for number in range(start, start + count) if number not in numbers), None)
    ) is not None:
        raise Trouble(
            first.parent, f"the folder has shards, such as {first.name}, but no index and no number {lost}"
        )
    if name["rank"]:
        from tensorclose._checkpoints.formats.distributed_files import read_rank_files

        with blaming(first):
            return read_rank_files(files)
    # A GGUF split finds the others itself.
    whole = open_file(first) if name["ending"].lower() == "gguf" else None
    return whole if whole and set(files) <= set(whole.files) else open_shards(files)


def _distributed(files: list[Path]) -> Iterator[Source]:
    listings = [file for file in files if DISTRIBUTED_LISTING.fullmatch(file.name)]
    shards = [file for file in files if file.suffix == ".distcp"]
    if listings or shards:
        # If the listing is lost, opening it says so.
        listing = min(listings) if listings else shards[0].with_name(".metadata")
        yield Source(listing, "distributed", "", "distcp", Layout.FILE, partial(open_file, listing))
