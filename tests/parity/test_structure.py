"""Scalars, containers, attributes and options, against the installed torch."""

import collections
import inspect
import itertools
import math
import random
import types

import numpy as np
import pytest
import torch

import tensorclose
from tests.outcomes import agree, message, ours, outcome, theirs

pytestmark = pytest.mark.usefixtures("backend")

ONES, ZEROS = torch.ones(2, 3), torch.zeros(2, 3)
LEAVES = [
    *(None, True, False, np.True_, 0, 1, 2**53 + 1, 2**70, 1.0, 1 + 1e-8, -0.0, 2.0**53, 1e308, -1e308),
    *(math.inf, -math.inf, math.nan, 1j, 1 + 0j, complex(math.nan, 0), complex(0, math.inf)),
    *(np.int8(1), np.uint64(2**64 - 1), np.float16(1.001), np.float32(1), np.float64(1), np.complex64(1j)),
    *("a", np.str_("a"), b"a", [97], (1.0,), {0: 1.0}, {1}, range(1), object(), np.datetime64(1, "s")),
    *(
        torch.tensor(1.0),
        torch.tensor([1.0]),
        torch.nn.Parameter(torch.tensor([1.0])),
        np.array(1.0),
        np.ones(1),
    ),
]


def test_the_signature_starts_as_torchs():
    def described(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    wanted = described(torch.testing.assert_close)
    assert described(tensorclose.assert_close)[: len(wanted)] == wanted


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"check_dtype": False},
        {"equal_nan": True, "allow_subclasses": False},
        {"rtol": 0.5, "atol": 0},
        {"rtol": 1},
    ],
    ids=str,
)
def test_every_two_kinds_of_leaf(options):
    compared = 0
    for actual, expected in itertools.product(LEAVES, LEAVES):
        if (theirs(actual, expected, **options) or [None])[0] is not RuntimeError:
            agree(actual, expected, **options)
            compared += 1
    assert compared > 0.9 * len(LEAVES) ** 2


@pytest.mark.parametrize(
    "rtol", [1e-7, 0.1, 1, True, np.float32(0.1), np.int64(1), torch.tensor(0.1), math.inf]
)
def test_kinds_of_tolerance(rtol):
    for actual, expected in [(1.0, 3.5), (1.1, 1.0), (1.0, 0.0), (7, 3), (ONES * 3.5, ONES), (ONES, ZEROS)]:
        agree(actual, expected, rtol=rtol, atol=0)
        agree(actual, expected, rtol=0, atol=rtol)


def test_python_floats_near_the_tolerance():
    rng = random.Random(0)
    verdicts = set()
    for _ in range(1500):
        expected = rng.uniform(-1, 1) * 10 ** rng.randint(-10, 10)
        boundary = expected + 1e-7 + 1e-7 * abs(expected)
        verdicts.add(agree([boundary + rng.randint(-1, 1) * math.ulp(boundary)], [expected]) is None)
    assert verdicts == {True, False}


def random_structure(rng, faults, depth=0):
    """Both sides draw alike from `rng`, and differ where `faults` says so."""
    kind, size = rng.randrange(8 if depth < 3 else 5), rng.randrange(4)
    fault = faults.random() < 0.04
    if kind < 5:
        return [
            None if not fault else 1,
            not fault,
            1.0 + fault,
            torch.ones(size) + fault,
            np.ones(2 + fault),
        ][kind]
    items = [random_structure(rng, faults, depth + 1) for _ in range(size)][fault:]
    if kind == 5:
        return faults.choice([list, tuple, collections.deque])(items)
    keys = ["b", "a", "c'"] if kind == 6 else [3, "x", (1, 2)]
    mapping = faults.choice([dict, collections.OrderedDict, types.MappingProxyType])
    return mapping(dict(zip(keys, items, strict=False)))


def test_random_structures():
    kinds = collections.Counter()
    for seed in range(1500):
        actual, expected = (
            random_structure(random.Random(seed), random.Random(f"{side}{seed}")) for side in "ae"
        )
        wanted = agree(actual, expected, msg=[None, "mine", lambda text: f"<{text}>"][seed % 3])
        kinds[wanted and wanted[1][:12]] += 1
    assert {None, "mine", "The length o", "The keys of ", "Tensor-likes", "Scalars are "} <= set(kinds)


@pytest.mark.parametrize("msg", ["", 3, lambda text: None, lambda text: 1 / 0])
def test_odd_messages(msg):
    assert agree([ONES], [ZEROS], msg=msg) is not None


def test_a_structure_error_comes_before_an_earlier_mismatch():
    assert "length" in agree([ONES, [1]], [ZEROS, []])[1]


def test_attributes_in_every_combination():
    variants = [
        ONES,
        ZEROS,
        ONES.t(),
        ONES.double(),
        ONES.t().contiguous().t(),
        ONES.to("meta"),
        ONES.to_sparse(),
    ]
    variants += [ZEROS.int().to_sparse_csr(), ONES.to("meta").int(), ONES.to_mkldnn()]
    names = ["check_device", "check_dtype", "check_layout", "check_stride"]
    for flags in itertools.product([False, True], repeat=4):
        for actual, expected in itertools.product(variants, variants):
            agree(actual, expected, **dict(zip(names, flags, strict=True)))


@pytest.mark.parametrize("dtype", "IQ")
def test_unsigned_integers_under_the_names_of_c(dtype):
    """torch knows one of NumPy's two types of each size. It refuses "I" on Windows, and "Q" on Linux."""
    actual, expected = np.arange(8, dtype=dtype).reshape(2, 4)
    known = [each.view(each.dtype.str) for each in (actual, expected)]
    assert ours(actual, torch.from_numpy(known[0]), strict=False) is None
    assert message(actual, expected) == message(*known)


@pytest.mark.parametrize("dtype", [*"?bBhHilLefdFD", "uint32"])
def test_numpy_arrays(dtype):
    actual, expected = np.random.default_rng(0).integers(0, 3, (2, 4, 5)).astype(dtype)
    for other in (actual.copy(), expected, expected.T, expected.astype("f8"), np.asfortranarray(actual)):
        agree(actual, other)
        agree(actual, other, check_stride=True, check_dtype=False)
    agree(actual[0, 0, ...], np.array(7, dtype))
    agree(actual[:0], expected[:0])
    agree(actual.view(np.matrix), expected)


def test_assert_equal():
    for actual, expected in [
        (ONES, ONES + 1e-6),
        (ONES, ONES.clone()),
        (1.0, 1 + 1e-12),
        (ONES, ONES.double()),
    ]:
        wanted = theirs(actual, expected, rtol=0, atol=0, check_dtype=False)
        assert outcome(tensorclose.assert_equal, actual, expected, check_dtype=False) == wanted
    with pytest.raises(TypeError, match="takes no tolerance"):
        tensorclose.assert_equal(1, 1, atol=1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_deprecated_assert_allclose():
    values = [1, 1.00001, [1.0, 2.0], [1, 3], np.array([1.0, 2.001]), math.nan, torch.tensor([1, 2])]
    values += [
        torch.tensor([1.0, 2.0001]).to(dtype)
        for dtype in (torch.half, torch.bfloat16, torch.float, torch.double)
    ]
    for actual, expected in itertools.product(values, values):
        for options in ({}, {"rtol": 0, "atol": 1e-9, "msg": "mine"}, {"equal_nan": False}, {"rtol": 1}):
            wanted = outcome(torch.testing.assert_allclose, actual, expected, **options)
            assert outcome(tensorclose.assert_allclose, actual, expected, **options) == wanted


def test_assert_allclose_warns_at_the_callers_line():
    with pytest.warns(FutureWarning, match="deprecated") as caught:
        tensorclose.assert_allclose(1, 1)
    assert caught[0].filename == __file__
