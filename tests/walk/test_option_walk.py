"""What the walk opens, and what `ignore` reaches."""

import dataclasses
from collections import ChainMap, OrderedDict, UserDict, UserList, namedtuple
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tensorclose._base import contents
from tests.outcomes import agree, message, ours

ONES = torch.ones(3)


def with_attributes(base, items, **attributes):
    container = SUBCLASSES[base](items)
    vars(container).update(attributes)
    return container


SUBCLASSES = {base: type("Batch", (base,), {}) for base in (dict, list, tuple, UserDict, UserList)} | {
    OrderedDict: OrderedDict
}


def batch(base, **attributes):
    return with_attributes(base, {"w": ONES} if hasattr(base, "keys") else [ONES], **attributes)


def failures(actual, expected, **options):
    return [(item.path, item.status) for item in compare(actual, expected, **options).failures]


@pytest.mark.parametrize("base", SUBCLASSES)
def test_arrays_in_the_attributes_of_a_container_are_compared(base):
    for wrap, path in [(lambda t: t, ()), (lambda t: [t], (0,)), (lambda t: SimpleNamespace(t=t), ("t",))]:
        actual, expected = batch(base, scale=wrap(ONES * 2)), batch(base, scale=wrap(ONES))
        assert failures(actual, expected) == [(("scale", *path), "values")]
        assert "['scale']" in message(actual, expected)
        assert_close(actual, expected, ignore="scale*")
        assert_close(batch(base, scale=wrap(ONES.clone())), expected)
    assert failures(batch(base), batch(base, scale=ONES)) == [(("scale",), "missing")]
    assert failures(batch(base, scale=None), batch(base, scale=ONES)) == [(("scale",), "values")]


@pytest.mark.parametrize("base", SUBCLASSES)
def test_other_attributes_are_left_alone_as_in_torch(base):
    assert agree(batch(base, name="a", steps=[1]), batch(base, name="b", extra=2)) is None
    assert agree(batch(base, scale=ONES), {"w": ONES} if hasattr(base, "keys") else [ONES]) is None
    actual, expected = batch(base), batch(base)
    actual.owner, expected.owner = [actual], [expected]
    assert agree(actual, expected) is None


@pytest.mark.parametrize(
    "array", [np.array(["a"]), np.array([None]), np.array(["2020"], "M8[Y]"), np.zeros(1, "i4,f4")], ids=str
)
def test_attributes_that_no_pair_compares_are_left_alone(array):
    assert agree(batch(dict, names=array), batch(dict, names=array.copy())) is None
    assert failures(*(batch(dict, extra=[array, ONES * each]) for each in (1, 2))) == [
        (("extra", 1), "values")
    ]


def linked(count, link, wrong=None):
    items = [with_attributes(dict, {"w": ONES * (2 if index == wrong else 1)}) for index in range(count)]
    for index, item in enumerate(items):
        item.link = link(items, index)
    return items


@pytest.mark.parametrize(
    ("count", "link"),
    [
        (30, lambda items, index: items[:index] + items[index + 1 :]),
        (1100, lambda items, index: items[index - 1] if index else None),
        (1100, lambda items, index: items[index + 1 : index + 2]),
    ],
    ids=["all to all", "backwards", "forwards"],
)
def test_items_that_link_to_each_other_are_compared_once(count, link):
    assert_close(linked(count, link), linked(count, link))
    report = compare(linked(count, link, wrong=7), linked(count, link))
    assert (len(report.items), [item.path for item in report.failures]) == (count, [(7, "w")])
    assert "[7]['w']" in message(linked(count, link, wrong=7), linked(count, link))


def test_an_array_beyond_the_depth_limit_in_attributes_is_refused_and_not_missed():
    sides = [ONES, ONES * 2]
    for _ in range(1100):
        sides = [SimpleNamespace(inner=side) for side in sides]
    with pytest.raises(ValueError, match="nested deeper than 1000"):
        assert_close(*(batch(dict, chain=side) for side in sides))


@pytest.mark.parametrize(
    ("base", "items", "name"),
    [(UserDict, {}, "maps"), (UserList, [], "maps"), (ChainMap, {}, "data"), (bytes, b"ab", "scale")],
)
def test_only_the_attribute_that_stores_the_items_is_left_out(base, items, name):
    subclass = type("Subclass", (base,), {})
    actual, expected = subclass(items), subclass(items)
    setattr(actual, name, ONES * 2)
    setattr(expected, name, ONES)
    assert failures(actual, expected) == [((name,), "values")]
    assert message(actual, expected)


class Cache(Mapping):
    def __init__(self, scale=None, **entries):
        self.entries, self.scale, self._memo = entries, scale, torch.rand(3)

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


def test_a_mapping_of_ones_own_has_its_public_attributes_compared():
    report = compare(Cache([ONES], w=ONES), Cache([ONES * 2], w=ONES))
    assert [(item.path, item.ok) for item in report.items] == [(("w",), True), (("scale", 0), False)]


def test_the_storage_of_a_container_is_not_compared_beside_its_items():
    class Window(Sequence):
        def __init__(self, rows):
            self.rows = rows

        def __getitem__(self, index):
            return self.rows[:1][index]

        def __len__(self):
            return 1

    assert agree(Window(torch.eye(2)), Window(torch.eye(2).cummax(0).values)) is None
    assert agree(ChainMap({"w": ONES}, {"w": ONES}), ChainMap({"w": ONES}, {"w": -ONES})) is None
    sides = [Cache(w=SimpleNamespace(t=ONES), b=ONES * value) for value in (1, 2)]
    assert [item.path for item in compare(*sides).items] == [("w", "t"), ("b",)]


def test_an_attribute_that_mirrors_or_stores_the_items_is_no_second_leaf():
    for container in (batch(dict, w=ONES), batch(UserDict), batch(UserList)):
        other = type(container)(container)
        vars(other).update(vars(container))
        assert len(compare(container, other).items) == 1


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, list])
def test_bytes_get_no_tolerance(kind, strict):
    for options in ({"rtol": 0.02, "atol": 0}, {"tolerances": {"*": (0, 9)}}, {"max_mismatches": 1}):
        assert message({"hash": kind(b"abc")}, {"hash": b"abd"}, strict=strict, **options)
        assert not compare({"hash": kind(b"abc")}, {"hash": b"abd"}, strict=strict, **options)
        assert_close({"hash": kind(b"abc")}, {"hash": b"abc"}, strict=strict, **options)


def test_bytes_get_no_tolerance_against_numpy_integers():
    assert message(b"abc", list(np.frombuffer(b"abd", np.uint8)), rtol=0.02, atol=0, check_dtype=False)
    assert_close(b"abc", list(np.frombuffer(b"abc", np.uint8)), check_dtype=False)


def test_bytes_that_torch_fails_keep_its_message():
    assert agree(b"abc", b"abd")
    assert agree(b"abc", b"ab")
    assert agree(b"bz", b"aa", rtol=0, atol=2)


@dataclasses.dataclass
class Box:
    keys: object


def test_attributes_are_compared_in_a_dataclass_field_that_has_no_other_number():
    sides = [Box(with_attributes(list, ["name"], scale=ONES * each)) for each in (2, 1)]
    assert "['keys']['scale']" in message(*sides)


@pytest.mark.parametrize(("base", "one", "other"), [(str, "a", "b"), (float, 1, 2), (frozenset, [1], [2])])
def test_a_dataclass_is_compared_by_its_built_in_base_and_by_its_fields(base, one, other):
    @dataclasses.dataclass(eq=False, init=False)
    class Tagged(base):
        tag = 0
        __annotations__ = {"tag": int}

    assert_close(Tagged(one), Tagged(one))
    assert message(Tagged(one), Tagged(other))
    changed = Tagged(one)
    changed.tag = 1
    assert message(changed, Tagged(one))


def test_an_eq_that_is_patched_later_has_its_say(monkeypatch):
    assert_close(Box(ONES), Box(ONES))
    monkeypatch.setattr(Box, "__eq__", lambda *_: False)
    assert message(Box(ONES), Box(ONES))


@pytest.mark.parametrize(
    "cache",
    [
        SimpleNamespace(keys=ONES),
        Box(ONES),
        Box(SimpleNamespace(a=[ONES])),
        namedtuple("Pair", "keys")(ONES),
        batch(dict, keys_=ONES),
    ],
    ids=lambda cache: type(cache).__name__,
)
def test_ignore_reaches_into_whatever_one_side_has(cache):
    assert compare({"w": ONES, "cache": cache}, {"w": ONES}, ignore="cache.*")
    assert ours([ONES], [ONES, cache], ignore="1.*", strict=False) is None
    assert failures({"w": ONES, "cache": cache}, {"w": ONES}, ignore="cache.other") == [(("cache",), "extra")]


def test_an_attribute_that_is_not_ignored_keeps_its_container_from_being_skipped():
    assert not compare({"w": ONES, "cache": batch(dict, scale=ONES)}, {"w": ONES}, ignore="cache.w")


@pytest.mark.parametrize("wrap", [SimpleNamespace, Cache])
def test_nested_objects_are_searched_a_few_times_each(wrap, monkeypatch):
    searched, held_by = [], contents.held_by
    monkeypatch.setattr(
        contents, "held_by", lambda *given, **named: searched.append(None) or held_by(*given, **named)
    )
    sides = [ONES, ONES * 2]
    for _ in range(200):
        sides = [wrap(inner=side) for side in sides]
    assert not compare(*sides)
    assert 200 <= len(searched) <= 20 * 200
