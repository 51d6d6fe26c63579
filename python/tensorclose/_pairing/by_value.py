"""Pairs values by what they hold. Each stage takes what those before it have left, the surest first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorclose._base.containers import LABELLED
from tensorclose._base.contents import holds_arrays
from tensorclose._base.libraries import is_array
from tensorclose._base.text import shown
from tensorclose._pairing.neighbours import Indices, Points, candidates
from tensorclose._pairing.sketches import WIDTH, Sketch, sketch_of

# How far apart two sketches may lie: surely paired, as a share of their distance from what is typical of the
# shape, and possibly, as a share of their size. Q4_0 moves a sketch by 0.16, and unrelated ones lie at 1.4.
_SURE_SHARE, _POSSIBLE_SHARE = 0.25, 0.5
# The same share, once the entries that one changed element can reach are left out.
_SHARE_OF_THE_REST = 0.05
# That search tries every pair, up to so many.
_MOST_TRIMMED = 1 << 18
# The sketch of a shorter axis is near another by chance.
_LEAST_AXIS = 16
_MOST_ROUNDS = 8


class Match(NamedTuple):
    """Two partners, by their places."""

    actual: int
    expected: int
    is_by_order: bool


class _Group(NamedTuple):
    """The tensors of one side that have the same sketch."""

    sketch: Sketch
    # The places of those that have no partner yet, last first.
    places: list[int]


# The distances of pairs of groups that may be partners, and the number of each on its side.
_Edges = tuple[Points, Indices, Indices]
_Stage = Callable[[list[_Group], list[_Group]], _Edges]


def paired_by_value(actual: Sequence[object], expected: Sequence[object]) -> list[Match]:
    """The partners. Each value has one at most."""
    sketches = [
        {
            place: sketch
            for place, value in enumerate(side)
            if is_array(value) and (sketch := sketch_of(value))
        }
        for side in (actual, expected)
    ]
    matches = list(_equal_ones(*map(_keys_of, (actual, expected), sketches)))
    for match in matches:
        sketches[0].pop(match.actual, None)
        sketches[1].pop(match.expected, None)
    ours, theirs = map(_groups_by_shape, sketches)
    for shape in ours:
        matches += _near_ones(ours[shape], theirs.get(shape, []))
    return matches


def _keys_of(values: Sequence[object], sketches: Mapping[int, Sketch]) -> dict[Hashable, list[int]]:
    """The places of the values, by a key that equal ones share."""
    places: dict[Hashable, list[int]] = defaultdict(list)
    for place, value in enumerate(values):
        if sketch := sketches.get(place):
            places[sketch.shape, sketch.checksum, sketch.axes.tobytes()].append(place)
        elif LABELLED.recognises(value) or not holds_arrays(value):
            places[shown(value, repr)].append(place)
    return places


def _equal_ones(ours: Mapping[Hashable, list[int]], theirs: Mapping[Hashable, list[int]]) -> Iterator[Match]:
    for key, places in ours.items():
        others = theirs.get(key, [])
        for one, other in zip(places, others, strict=False):
            yield Match(one, other, is_by_order=len(places) + len(others) > 2)


def _groups_by_shape(sketches: Mapping[int, Sketch]) -> dict[tuple[int, ...], list[_Group]]:
    groups: dict[tuple[int, ...], dict[Hashable, _Group]] = defaultdict(dict)
    for place, sketch in sketches.items():
        key = sketch.checksum, sketch.axes.tobytes()
        groups[tuple(sorted(sketch.shape))].setdefault(key, _Group(sketch, [])).places.append(place)
    return {
        shape: [_Group(sketch, places[::-1]) for sketch, places in alike.values()]
        for shape, alike in groups.items()
    }


def _near_ones(ours: list[_Group], theirs: list[_Group]) -> list[Match]:
    """The partners among tensors whose shapes differ at most in order. The nearest are assigned first."""
    crowds = [[list(group.places) for group in side if len(group.places) > 1] for side in (ours, theirs)]
    pairs: dict[int, int] = {}
    for stage in _STAGES:
        for _ in range(_MOST_ROUNDS):
            ours, theirs = ([group for group in side if group.places] for side in (ours, theirs))
            if not (ours and theirs):
                break
            distances, our_numbers, their_numbers = stage(ours, theirs)
            order = np.argsort(distances, kind="stable")
            for one, other in zip(our_numbers[order].tolist(), their_numbers[order].tolist(), strict=True):
                while ours[one].places and theirs[other].places:
                    pairs[ours[one].places.pop()] = theirs[other].places.pop()
            if not len(distances):
                break
    inverse = {other: one for one, other in _in_order(pairs, crowds[0]).items()}
    ours_by_order, theirs_by_order = ({place for crowd in side for place in crowd} for side in crowds)
    return [
        Match(one, other, one in ours_by_order or other in theirs_by_order)
        for other, one in _in_order(inverse, crowds[1]).items()
    ]


def _in_order(partners: dict[int, int], crowds: list[list[int]]) -> dict[int, int]:
    """The partners, with those of each crowd of equal tensors dealt out in order."""
    for crowd in crowds:
        paired = sorted(place for place in crowd if place in partners)
        partners |= zip(paired, sorted(partners[place] for place in paired), strict=True)
    return partners


def _together(groups: list[_Group]) -> tuple[Points, Indices]:
    """A point for each group, and the number of the group that each point belongs to."""
    return np.array([group.sketch.together for group in groups]), np.arange(len(groups))


def _by_axis(groups: list[_Group]) -> tuple[Points, Indices]:
    """The same with a point for each long axis, of which one stays in place when rows are reordered."""
    is_long = np.array([group.sketch.shape or (1,) for group in groups]) >= _LEAST_AXIS
    return np.array([group.sketch.axes for group in groups])[is_long], is_long.nonzero()[0]


def _near(
    points_of: Callable[[list[_Group]], tuple[Points, Indices]],
    is_sure: bool,
    ours: list[_Group],
    theirs: list[_Group],
) -> _Edges:
    (our_points, our_owners), (their_points, their_owners) = points_of(ours), points_of(theirs)
    if not len(our_points):
        return np.empty(0), our_owners, their_owners
    # The weights of norms, for one, all lie near 1.
    typical = np.median(np.concatenate([our_points, their_points]), axis=0)
    one, other = candidates(our_points - typical, their_points - typical)
    origin, share = (typical, _SURE_SHARE) if is_sure else (0, _POSSIBLE_SHARE)
    distances = _norms(our_points[one] - their_points[other])
    is_near = distances <= share * np.maximum(
        _norms(our_points - origin)[one], _norms(their_points - origin)[other]
    )
    return distances[is_near], our_owners[one[is_near]], their_owners[other[is_near]]


def _near_but_for_one_element(ours: list[_Group], theirs: list[_Group]) -> _Edges:
    """One changed element, however large, moves at most one entry of a sketch for each axis."""
    shape = ours[0].sketch.shape
    width = min(WIDTH, max(shape, default=1))
    found = []
    if width - len(shape) >= 2 and len(ours) * len(theirs) <= _MOST_TRIMMED:
        others = _together(theirs)[0][:, :width]
        for one, point in enumerate(_together(ours)[0][:, :width]):
            kept = np.argsort(np.abs(others - point))[:, : width - len(shape)]
            rest = np.take_along_axis(others, kept, 1)
            distances = _norms(rest - point[kept])
            near = np.flatnonzero(distances <= _SHARE_OF_THE_REST * _norms(rest))
            found += [(distances[other], one, other) for other in near]
    distances, our_numbers, their_numbers = np.array(found).reshape(-1, 3).T
    return distances, our_numbers.astype(np.intp), their_numbers.astype(np.intp)


def _norms(points: Points) -> Points:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", points, points)))


_STAGES: tuple[_Stage, ...] = (
    partial(_near, _together, True),
    partial(_near, _by_axis, True),
    _near_but_for_one_element,
    partial(_near, _together, False),
    partial(_near, _by_axis, False),
)
