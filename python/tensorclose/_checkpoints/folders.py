"""The checkpoints in a folder and all folders under it, and which of them is the model itself."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from tensorclose._base.text import printable
from tensorclose._checkpoints.listing import entries_of
from tensorclose._checkpoints.opening import DISTRIBUTED_LISTING
from tensorclose._checkpoints.sources import RANKS_OF_ENDINGS, Layout, Source, sources_among
from tensorclose._checkpoints.trouble import LONGEST_PATH, Trouble, blaming
from tensorclose._reports.wording import listed

# Files of text and pictures, which nobody expects to be compared. Any other is named if it is not read.
_DOCUMENT = re.compile(
    r".*(?<!\.index)\.(json|jinja|md|txt|py|sh|ya?ml|toml|log|html|pdf|png|jpe?g|gif|svg|webp)"
    r"|(?-i:LICEN[CS]E[^.]*)|licen[cs]e|notice|readme",
    re.IGNORECASE | re.DOTALL,
)
# What Git, Jupyter and a hub's client hide in a folder. Anything else that is hidden is named.
_BY_A_TOOL = re.compile(r"\.(git\w*|cache|huggingface|ipynb_checkpoints)")
_PARTS_OF_A_CACHE = ("blobs", "refs", "snapshots", "trees", ".no_exist")
_NAMES_SHOWN = 12


class Folder:
    """A tree of files.

    Attributes:
        root: The folder that was named or, for a download cache, its current snapshot.
        sources: All checkpoints in the tree.
    """

    def __init__(self, path: Path) -> None:
        with blaming(path):
            self.root = _snapshot_of(path)
        self.sources: list[Source] = []
        self._files: list[Path] = []
        self._hidden: list[Path] = []
        for files in self._files_by_folder():
            self.sources += sources_among(files)

    def _files_by_folder(self) -> Iterator[list[Path]]:
        # A link to a folder above would lead to all that lies beside this one.
        entered = set(self.root.resolve().parents)
        # Links come last, so that a folder is known by its own name.
        pending = deque([self.root])
        while pending:
            folder = pending.popleft()
            if (target := folder.resolve()) in entered:
                self._files.append(folder)
                continue
            entered.add(target)
            with blaming(folder):
                entries = entries_of(folder)
                shown = [
                    each
                    for each in entries
                    if each.name[0] != "." or DISTRIBUTED_LISTING.fullmatch(each.name)
                ]
                folders = [each for each in shown if each.is_dir()]
            pending.extendleft(each for each in reversed(folders) if not each.is_symlink())
            pending.extend(each for each in folders if each.is_symlink())
            files = sorted(set(shown).difference(folders))
            self._files += files
            self._hidden += [
                each for each in set(entries).difference(shown) if not _BY_A_TOOL.fullmatch(each.name)
            ]
            yield files

    def key_of(self, source: Source) -> str:
        """What a checkpoint is called on either side: its folder and stem, as in `unet/model`."""
        key = "/".join([*source.path.parent.relative_to(self.root).parts, source.stem])
        # A copy that has been through macOS may have each accent as a character of its own.
        return unicodedata.normalize("NFC", key)

    @property
    def model(self) -> Source | None:
        """The checkpoint at the top that is the model itself, if one stands out."""
        return self._candidates[0] if len(self._candidates) == 1 else None

    @cached_property
    def _candidates(self) -> list[Source]:
        """The checkpoints at the top that have the best rank."""
        top = [source for source in self.sources if source.path.parent == self.root]
        best = min(map(_rank_of, top), default=None)
        return [source for source in top if _rank_of(source) == best]

    def only_choice(self) -> Source:
        """The one checkpoint that stands for the folder, where the other side is a file."""
        found = self._candidates or self.sources
        if len(found) > 1:
            raise self.ambiguity(found)
        if not found:
            raise Trouble(self.root, "the folder has no checkpoint")
        return found[0]

    def ambiguity(self, sources: list[Source]) -> Trouble:
        names = listed(self._names([source.path for source in sources]), _NAMES_SHOWN)
        return Trouble(self.root, f"the folder has several checkpoints, so name one: {names}")

    def check_links(self) -> None:
        """Refuse a broken link, unless it is a document's. It may have led to a whole component."""
        for file in self._files:
            if not (os.path.exists(file) or _DOCUMENT.fullmatch(file.name)):
                raise Trouble(file, "this link leads nowhere")

    def what_was_read(self, chosen: list[Path], read: Collection[Path]) -> str:
        """A remark on the checkpoints that were chosen, and on the files that are no part of them."""
        if len(chosen) == 1:
            remark = f"Read {printable(str(chosen[0]), LONGEST_PATH)}"
        else:
            names = listed(self._names(chosen), _NAMES_SHOWN)
            remark = f"Read in {printable(str(self.root), LONGEST_PATH)}: {names}"
        others = sorted(
            file
            for file in self._files + self._hidden
            if file not in read and not _DOCUMENT.fullmatch(file.name)
        )
        return f"{remark}, and not {listed(self._names(others), _NAMES_SHOWN)}" if others else remark

    def _names(self, files: list[Path]) -> list[str]:
        return [str(file.relative_to(self.root)) for file in files]


def _snapshot_of(folder: Path) -> Path:
    """The snapshot that the root of a download cache stands for. Any other folder stands for itself."""
    snapshots, branch = folder / "snapshots", folder / "refs" / "main"
    if snapshots.is_dir() and branch.is_file() and all(map(_may_lie_in_a_cache, entries_of(folder))):
        wanted = branch.read_text("utf-8-sig", errors="replace").strip()
        if wanted not in os.listdir(snapshots):
            raise Trouble(branch, "it names a snapshot that is not in the cache")
        return snapshots / wanted
    return folder


def _may_lie_in_a_cache(path: Path) -> bool:
    return path.name in _PARTS_OF_A_CACHE or any(
        each.fullmatch(path.name) for each in (_DOCUMENT, _BY_A_TOOL)
    )


def _rank_of(source: Source) -> tuple[int, bool]:
    """A key by which the model itself sorts first."""
    name, is_index = source.path.name.lower(), source.layout is Layout.INDEX and not source.variant
    if name == "model.safetensors" or (is_index and source.ending == "safetensors"):
        return 0, False
    if name == "pytorch_model.bin" or is_index:
        return 1, False
    rank = next(rank for rank, endings in enumerate(RANKS_OF_ENDINGS) if source.ending in endings)
    return 2 + rank, bool(source.variant)
