"""Which checkpoints of two folders are compared with each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tensorclose._checkpoints.folders import Folder
from tensorclose._checkpoints.sources import ENDINGS, Source


class SourcePair(NamedTuple):
    """The sources of one component, of which one side may have none."""

    label: str
    sources: tuple[Source | None, Source | None]
    # Whether it is a further variant, which counts only if the other side turns out to have it too.
    is_optional: bool = False


def pairs_of_one(folder: Folder) -> list[SourcePair]:
    """Each variant of each component in its best format, with nothing on the other side."""
    pairs = []
    for key, sources in _by_key(folder).items():
        for number, variant in enumerate(dict.fromkeys(source.variant for source in sources)):
            best = _best(folder, [source for source in sources if source.variant == variant])
            pairs.append(SourcePair(key + variant if number else key, (best, None), is_optional=number > 0))
    return pairs


def pairs_of_two(actual: Folder, expected: Folder) -> list[SourcePair]:
    """The components of both folders, in expected's order."""
    ours, theirs = _by_key(actual), _by_key(expected)
    # The two models belong together whatever they are called, unless either has a namesake.
    our_key, their_key = next(iter(ours)), next(iter(theirs))
    are_models = all(folder.model or len(keys) == 1 for folder, keys in ((actual, ours), (expected, theirs)))
    if are_models and our_key not in theirs and their_key not in ours:
        ours[their_key] = ours.pop(our_key)
    pairs: list[SourcePair] = []
    for key in theirs | ours:
        sides = actual, ours.get(key, []), expected, theirs.get(key, [])
        found = list(_pairs_under(key, *sides))
        taken = [pair.sources for pair in found]
        pairs += found + [pair for pair in _pairs_across_formats(key, *sides) if pair.sources not in taken]
    return pairs


def _pairs_under(
    key: str, actual: Folder, ours: list[Source], expected: Folder, theirs: list[Source]
) -> Iterator[SourcePair]:
    """A pair for each format and variant that both sides have, after one for the best of each."""

    def best(folder: Folder, sources: list[Source], form: tuple[str, str] | None = None) -> Source | None:
        sources = [source for source in sources if form in (None, _variant_and_ending(source))]
        return _best(folder, sources) if sources else None

    shared = [
        form
        for form in dict.fromkeys(map(_variant_and_ending, theirs))
        if form in map(_variant_and_ending, ours)
    ]
    # What one side has in a better format is still what its users load.
    firsts = best(actual, ours), best(expected, theirs)
    has_model = firsts[0] is actual.model is not None or firsts[1] is expected.model is not None
    if not shared or (
        (has_model or ours[0].variant == theirs[0].variant)
        and _variant_and_ending(ours[0]) != _variant_and_ending(theirs[0])
    ):
        yield SourcePair(key, firsts)
    else:
        form = shared.pop(0)
        yield SourcePair(key + form[0], (best(actual, ours, form), best(expected, theirs, form)))
    for form in shared:
        yield SourcePair(
            f"{key}{form[0]}.{form[1]}", (best(actual, ours, form), best(expected, theirs, form))
        )


def _pairs_across_formats(
    key: str, actual: Folder, ours: list[Source], expected: Folder, theirs: list[Source]
) -> Iterator[SourcePair]:
    """A pair for each variant that both sides have, if its best formats differ."""
    for variant in dict.fromkeys(source.variant for source in theirs):
        if of_ours := [source for source in ours if source.variant == variant]:
            one = _best(actual, of_ours)
            other = _best(expected, [source for source in theirs if source.variant == variant])
            if one.ending != other.ending:
                yield SourcePair(f"{key}{variant}.{one.ending}-{other.ending}", (one, other))


def _by_key(folder: Folder) -> dict[str, list[Source]]:
    """The formats and variants of each component, best first. The model itself comes first."""
    model = folder.model
    groups: dict[str, list[Source]] = defaultdict(list)
    for source in sorted(folder.sources, key=lambda source: source is not model):
        groups[folder.key_of(source)].append(source)
    for group in groups.values():
        group.sort(key=lambda source: (source is not model, source.variant, ENDINGS.index(source.ending)))
    return groups


def _variant_and_ending(source: Source) -> tuple[str, str]:
    return source.variant, source.ending


def _best(folder: Folder, sources: list[Source]) -> Source:
    """The first of some sources, unless another has its variant and ending, as a file beside an index has."""
    form = _variant_and_ending(sources[0])
    if len(alike := [source for source in sources if _variant_and_ending(source) == form]) > 1:
        raise folder.ambiguity(alike)
    return sources[0]
