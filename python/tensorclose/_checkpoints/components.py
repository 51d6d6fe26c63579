"""Which checkpoints of two paths are compared with each other, and under which prefix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.folders import Folder
from tensorclose._checkpoints.opening import open_file
from tensorclose._checkpoints.sources import ENDINGS, Source
from tensorclose._checkpoints.trouble import Trouble, blaming

# No other format uses these endings, and they need no extra. So such a file that cannot be read is damaged.
_OWN_ENDINGS = ("safetensors", "npz", "npy", "distcp")


class Component(NamedTuple):
    """A checkpoint of one side."""

    # What the names of its values start with, as in `unet/model/`. The model itself has none.
    prefix: str
    checkpoint: Checkpoint
    counterpart: Checkpoint | None = None


class Side(NamedTuple):
    components: list[Component]
    # What was read, and what was not.
    remarks: list[str]


class _Pair(NamedTuple):
    """The sources of one component, of which one side may have none."""

    label: str
    sources: tuple[Source | None, Source | None]


def components_of(path: Path) -> Side:
    """All that one path holds, each component in its best format."""
    if not _is_folder(path):
        return _side([Component("", open_file(path))])
    folder = _checked_folder(path)
    pairs = [_Pair(key, (_best(folder, sources), None)) for key, sources in _by_key(folder).items()]
    return _opened(pairs, [folder])[0]


def components_of_both(actual: Path, expected: Path) -> tuple[Side, Side]:
    if _is_folder(actual) and _is_folder(expected):
        folders = [_checked_folder(actual), _checked_folder(expected)]
        one, other = _opened(_pairs_of(*folders), folders)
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


def _by_key(folder: Folder) -> dict[str, list[Source]]:
    """The formats and variants of each component, best first. The model itself comes first."""
    model = folder.model
    groups: dict[str, list[Source]] = defaultdict(list)
    for source in sorted(folder.sources, key=lambda source: source is not model):
        groups[folder.key_of(source)].append(source)
    for group in groups.values():
        group.sort(key=lambda source: (source is not model, source.variant, ENDINGS.index(source.ending)))
    return groups


def _form_of(source: Source) -> tuple[str, str]:
    return source.variant, source.ending


def _best(folder: Folder, sources: list[Source]) -> Source:
    """The first of some sources, unless another has the same form, as a file beside an index has."""
    if len(alike := [source for source in sources if _form_of(source) == _form_of(sources[0])]) > 1:
        raise folder.ambiguity(alike)
    return sources[0]


def _pairs_of(actual: Folder, expected: Folder) -> list[_Pair]:
    ours, theirs = _by_key(actual), _by_key(expected)
    # The two models belong together whatever they are called, unless either has a namesake.
    our_key, their_key = next(iter(ours)), next(iter(theirs))
    are_models = all(folder.model or len(keys) == 1 for folder, keys in ((actual, ours), (expected, theirs)))
    if are_models and our_key not in theirs and their_key not in ours:
        ours[their_key] = ours.pop(our_key)
    return [
        pair
        for key in theirs | ours
        for pair in _pairs_under(key, actual, ours.get(key, []), expected, theirs.get(key, []))
    ]


def _pairs_under(
    key: str, actual: Folder, ours: list[Source], expected: Folder, theirs: list[Source]
) -> Iterator[_Pair]:
    """A pair for each format and variant that both sides have, after one for the best of each."""

    def best(folder: Folder, sources: list[Source], form: tuple[str, str] | None = None) -> Source | None:
        sources = [source for source in sources if form in (None, _form_of(source))]
        return _best(folder, sources) if sources else None

    shared = [form for form in dict.fromkeys(map(_form_of, theirs)) if form in map(_form_of, ours)]
    # A model that one side has in a better format is still the one that its users load.
    firsts = best(actual, ours), best(expected, theirs)
    has_model = firsts[0] is actual.model is not None or firsts[1] is expected.model is not None
    if not shared or (has_model and _form_of(ours[0]) != _form_of(theirs[0])):
        yield _Pair(key, firsts)
    else:
        form = shared.pop(0)
        yield _Pair(key + form[0], (best(actual, ours, form), best(expected, theirs, form)))
    for form in shared:
        yield _Pair(f"{key}{form[0]}.{form[1]}", (best(actual, ours, form), best(expected, theirs, form)))


def _opened(pairs: list[_Pair], folders: list[Folder]) -> list[Side]:
    """The side of each folder."""
    models = [folder.model for folder in reversed(folders) if folder.model]
    plain = (
        pairs[0]
        if len(pairs) == 1
        else next((each for model in models for each in pairs if model in each.sources), None)
    )
    components: list[list[Component]] = [[], []]
    chosen: list[list[Path]] = [[], []]
    unread: list[Trouble] = []
    for pair in pairs:
        checkpoints = _checkpoints_of(pair, unread if pair is not plain else None)
        prefix = "" if pair is plain else f"{pair.label}/"
        for side, (source, checkpoint) in enumerate(zip(pair.sources, checkpoints, strict=True)):
            if source and checkpoint:
                components[side].append(Component(prefix, checkpoint, checkpoints[1 - side]))
                chosen[side].append(source.path)
    sides = []
    for folder, own, paths in zip(folders, components, chosen, strict=False):
        folder.check_links()
        read = {file for component in own for file in component.checkpoint.files}
        # The data of an ONNX model may be called anything.
        reasons = [
            f"Left out {each}"
            for each in unread
            if each.path.is_relative_to(folder.root) and each.path not in read
        ]
        sides.append(_side(own, [folder.what_was_read(paths, read), *reasons]))
    return sides


def _checkpoints_of(pair: _Pair, unread: list[Trouble] | None) -> list[Checkpoint | None]:
    """The checkpoint of each side, or none of either if there is nothing to compare.

    That is so for one without a tensor that only one side has, and for what no side can read although it
    need not be damaged. The reasons for the latter go to `unread`. Without that list they are raised.
    """
    checkpoints: list[Checkpoint | None] = []
    troubles = []
    for source in pair.sources:
        try:
            checkpoints.append(source.open() if source else None)
        except Trouble as trouble:
            if unread is None or not trouble.is_unreadable or (source and source.ending in _OWN_ENDINGS):
                raise
            troubles.append(trouble)
            checkpoints.append(None)
    if troubles and any(checkpoints):
        raise troubles[0]
    if unread is not None:
        unread += troubles
    found = [each for each in checkpoints if each]
    return (
        [None, None]
        if len(found) == 1 and unread is not None and not found[0].tensor_names()
        else checkpoints
    )
