"""The fast path changes how quickly an answer comes, and never the answer."""

import dataclasses
import gc
import pickle
import random
import weakref
from collections import OrderedDict, namedtuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from tensorclose import _native, assert_close, compare
from tensorclose._engine.plans import plan_for
from tests.outcomes import message, ours, theirs

Point = namedtuple("Point", ["x", "y"])


@dataclasses.dataclass
class Box:
    z: object
    a: object


ONES = torch.ones(3)
OPTIONS = [
    {},
    {"strict": False},
    {"strict": False, "atol": 0.5},
    {"rtol": 1},
    {"rtol": 0, "atol": 0.5, "check_dtype": False},
    {"max_ulps": 4},
    {"bitwise": True},
    {"max_rel_l2": 0.01},
    {"max_mismatches": 1},
    {"max_mismatch_ratio": 0.3, "equal_nan": True},
    {"check_stride": True, "allow_subclasses": False},
    {"ignore": ["*a", "b*", "1"]},
    {"ignore": "*"},
    {"tolerances": {"*b": (0, 2), torch.float16: (0, 2)}},
]


def drawn_arrays(rng):
    size = rng.choice([0, 1, 4, 4, 5000])
    expected = torch.arange(1.0, size + 1).to(rng.choice([torch.float32, torch.float16, torch.int64]))
    actual = expected.clone()
    if rng.random() < 0.2:
        actual[: rng.choice([1, size])] += 1
    forms = [torch.clone] * 12 + [
        torch.Tensor.numpy,
        torch.Tensor.double,
        torch.Tensor.sum,
        lambda t: t[None],
    ]
    form = rng.choice(forms)
    return form(actual), (form if rng.random() < 0.9 else rng.choice(forms))(expected)


def drawn(rng, depth):
    """Two values that mostly have one structure, and mostly are close."""
    kind = rng.choice(["arrays", "arrays", "single", *(["sequence", "dict", "box"] * 2 if depth else [])])
    if kind == "arrays":
        return drawn_arrays(rng)
    if kind == "single":
        values = [None, True, 1, 2, 1.0, 1.25, float("nan"), "text", [], ()]
        expected = rng.choice(values)
        return expected if rng.random() < 0.85 else rng.choice(values), expected
    sides = list(zip(*(drawn(rng, depth - 1) for _ in range(2)), strict=True))
    if kind == "box":
        return tuple(Box(*side) for side in sides)
    if kind == "sequence":
        return tuple(rng.choice([list, tuple, Point._make])(side) for side in sides)
    keys = [["c", "a"], ["c", "a"] if rng.random() < 0.85 else ["c", "b"]]
    return tuple(
        rng.choice([dict, OrderedDict])(zip(names, side, strict=True))
        for names, side in zip(keys, sides, strict=True)
    )


def everything_said(actual, expected, options):
    try:
        assert_close(actual, expected, **options)
        raised = None
    except Exception as error:
        raised = type(error), str(error), getattr(error, "__notes__", [])
    try:
        return raised, compare(actual, expected, **options).to_dict()
    except ValueError as error:
        return raised, str(error)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_full_comparison_says_the_same(options, request):
    rng = random.Random(0)
    cases = [drawn(rng, depth=rng.choice([0, 1, 2, 3])) for _ in range(150)]
    quick = [everything_said(*case, options) for case in cases]
    request.getfixturevalue("without_fast_path")
    for case, said in zip(cases, quick, strict=True):
        assert everything_said(*case, options) == said, case


def leftovers(actual, expected, **options):
    walked = plan_for((), options).screen(actual, expected)
    return [leaf.path for leaf in walked.leaves] if walked else []


@pytest.mark.parametrize(
    "options",
    [{}, {"max_ulps": 1}, {"max_rel_l2": 0.1}, {"bitwise": True}, {"max_mismatches": 1}, {"strict": False},
     {"ignore": "none"}, {"tolerances": {"*": (0, 1)}}],
    ids=str,
)  # fmt: skip
def test_only_the_leaf_that_fails_is_handed_back(options):
    def values(wrong):
        state = (
            torch.nn.Linear(2, 2)
            .requires_grad_(False)
            .apply(lambda layer: [p.fill_(1) for p in layer.parameters()])
            .state_dict()
        )
        return {
            "state": state,
            "point": Point(np.ones(2), jnp.ones(2)),
            "box": Box(ONES, "a"),
            "list": [1, ONES + wrong],
        }

    assert leftovers(values(0), values(0), **options) == []
    assert leftovers(values(5), values(0), **options) == [("list", 1)]


def test_it_looks_through_a_default_device_and_no_other_mode():
    class Lenient(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return function(*args, **(kwargs or {}) | ({"atol": 5.0} if function is torch.isclose else {}))

    twos = ONES + 1
    with torch.device("meta"):
        assert leftovers(ONES, ONES) == []
        assert "Mismatched elements: 3 / 3" in message(twos, ONES)
        assert torch.ones(1).is_meta
        with Lenient():
            assert leftovers(ONES, ONES) == [()]
            assert ours(twos, ONES) is None


def test_remembered_options_are_never_taken_for_others():
    twos = ONES + 1
    for atol in (0.0, -0.0, 0, False):
        assert ours(twos, ONES, rtol=0.5, atol=atol) == theirs(twos, ONES, rtol=0.5, atol=atol)
    limit, globs = torch.tensor(2.0), ["a"]
    assert_close(twos, ONES, rtol=0, atol=limit)
    assert_close({"a": twos, "b": ONES}, {"a": ONES, "b": ONES}, ignore=globs)
    limit.zero_()
    globs[0] = "b"
    assert message(twos, ONES, rtol=0, atol=limit)
    assert message({"a": twos, "b": ONES}, {"a": ONES, "b": ONES}, ignore=globs)


def test_options_are_parsed_once_for_each_set():
    made = []
    remembered = _native.OptionCache(lambda values, named: made.append(values) or len(made))
    assert [remembered.get((value,), {"a": ["b"]}) for value in (1, 1.0, 1, True, 1.0)] == [1, 2, 1, 3, 2]
    endless = []
    endless.append(endless)
    assert [remembered.get((endless,), {}) for _ in range(2)] == [4, 5]


def test_a_report_of_cleared_leaves_holds_no_tensor_and_can_be_pickled():
    tensor = torch.arange(4.0)
    alive, report = weakref.ref(tensor), compare({"a": tensor, "b": None}, {"a": tensor + 1e-6, "b": None})
    del tensor
    gc.collect()
    assert alive() is None
    restored = pickle.loads(pickle.dumps(report))
    assert restored.to_dict() == report.to_dict()
    assert restored.items[0].stats.numel == 4
