"""Opens the checkpoints of one path or two, and gives each the prefix of its names."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.folders import Folder
from tensorclose._checkpoints.opening import open_file
from tensorclose._checkpoints.source_pairs import SourcePair, pairs_of_one, pairs_of_two
from tensorclose._checkpoints.trouble import Trouble, blaming

# No other format uses these endings, and they need no extra. So such a file that cannot be read is damaged.
_OWN_ENDINGS = ("safetensors", "npz", "npy", "distcp")


class Component(NamedTuple):
    """A checkpoint of one side."""

    # What the names of its values start with, as in `unet/model/`. The model itself has none.
    prefix: str
    checkpoint: Checkpoint
    counterpart: Checkpoint | None = None
    is_optional: bool = False


class Side(NamedTuple):
    components: list[Component]
    # What was read, and what was not.
    remarks: list[str]
    # The components that were left out, since they cannot be read.
    unread: Sequence[Trouble] = ()


def components_of(path: Path) -> Side:
    """All that one path holds, each component in its best format."""
    if not _is_folder(path):
        return _side([Component("", open_file(path))])
    folder = _checked_folder(path)
    return _opened(pairs_of_one(folder), [folder])[0]


def components_of_both(actual: Path, expected: Path) -> tuple[Side, Side]:
    if _is_folder(actual) and _is_folder(expected):
        folders = [_checked_folder(actual), _checked_folder(expected)]
        one, other = _opened(pairs_of_two(*folders), folders)
        return one, other
    (ours, our_remarks), (theirs, their_remarks) = _model_of(actual), _model_of(expected)
    return _side([Component("", ours, theirs)], our_remarks), _side(
        [Component("", theirs, ours)], their_remarks
    )


def _is_folder(path: Path) -> bool:
    with blaming(path):
        return path.is_dir()


def _side(components: list[Component], remarks: list[str] | None = None) -> Side:
    return Side(
        components, [*(remarks or ()), *(each for one in components for each in one.checkpoint.remarks)]
    )


def _model_of(path: Path) -> tuple[Checkpoint, list[str]]:
    if not _is_folder(path):
        return open_file(path), []
    folder = Folder(path)
    source = folder.only_choice()
    checkpoint = source.open()
    return checkpoint, [folder.what_was_read([source.path], set(checkpoint.files))]


def _checked_folder(path: Path) -> Folder:
    folder = Folder(path)
    if not folder.sources:
        raise Trouble(path, "the folder has no checkpoint")
    return folder


def _opened(pairs: list[SourcePair], folders: list[Folder]) -> list[Side]:
    """The side of each folder."""
    unprefixed = _unprefixed_pair(pairs, folders)
    components: list[list[Component]] = [[], []]
    chosen: list[list[Path]] = [[], []]
    unread: list[Trouble] = []
    for pair in pairs:
        checkpoints, troubles = _checkpoints_of(pair)
        if troubles and (pair is unprefixed or any(checkpoints)):
            raise troubles[0]
        unread += troubles
        prefix = "" if pair is unprefixed else f"{pair.label}/"
        for side, (source, checkpoint) in enumerate(zip(pair.sources, checkpoints, strict=True)):
            if source and checkpoint:
                components[side].append(
                    Component(prefix, checkpoint, checkpoints[1 - side], pair.is_optional)
                )
                chosen[side].append(source.path)
    if not any(components):
        raise unread[0]
    sides = []
    for folder, own, paths in zip(folders, components, chosen, strict=False):
        folder.check_links()
        read = {file for component in own for file in component.checkpoint.files}
        # The data of an ONNX model may be called anything.
        left_out = [
            each for each in unread if each.path.is_relative_to(folder.root) and each.path not in read
        ]
        remarks = [folder.what_was_read(paths, read), *(f"Left out {each}" for each in left_out)]
        sides.append(_side(own, remarks)._replace(unread=left_out))
    return sides


def _unprefixed_pair(pairs: list[SourcePair], folders: list[Folder]) -> SourcePair | None:
    """The pair that keeps its plain names: the only one, or else that of expected's model or of actual's."""
    if sum(not pair.is_optional for pair in pairs) == 1:
        return pairs[0]
    models = [folder.model for folder in reversed(folders) if folder.model]
    return next((pair for model in models for pair in pairs if model in pair.sources), None)


def _checkpoints_of(pair: SourcePair) -> tuple[list[Checkpoint | None], list[Trouble]]:
    """The checkpoint of each side, and the trouble with each that is unreadable but need not be damaged."""
    checkpoints: list[Checkpoint | None] = []
    troubles = []
    for source in pair.sources:
        try:
            checkpoints.append(source.open() if source else None)
        except Trouble as trouble:
            if not trouble.is_unreadable or (source and source.ending in _OWN_ENDINGS):
                raise
            troubles.append(trouble)
            checkpoints.append(None)
    return checkpoints, troubles
