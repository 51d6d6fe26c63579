"""The options beyond torch's. Every case also checks that `compare` and `assert_close` agree."""

import dataclasses
import itertools
import math
import types
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tests.outcomes import message, ours
from tests.parity.test_structure import LEAVES

pytestmark = pytest.mark.usefixtures("backend")

ONES = torch.ones(10)


def passes(actual, expected, strict=True, **options):
    outcome = ours(actual, expected, strict=strict, **options)
    assert outcome is None or outcome[0] in (AssertionError, TypeError), outcome
    assert compare(actual, expected, strict=strict, **options).ok == (outcome is None)
    return outcome is None


def with_values(*values, dtype=torch.float32):
    return torch.tensor([*values, *[1.0] * (10 - len(values))], dtype=dtype)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_ulps": 1}, {"check_dtype": False, "max_rel_l2": 0.1}], ids=str)
def test_the_two_functions_agree_on_every_kind_of_leaf(options, strict):
    verdicts = {passes(*sides, strict=strict, **options) for sides in itertools.product(LEAVES[::2], LEAVES)}
    assert verdicts == {False, True}


CRITERIA = [
    {"max_ulps": 2**64},
    {"max_rel_l2": math.inf},
    {"bitwise": True},
    {"max_mismatches": 10},
    {"max_mismatch_ratio": 1},
    {"max_rel_l2": 9, "rtol": math.inf, "atol": math.inf, "max_mismatches": 10},
    {"mask": True},
]


@pytest.mark.parametrize("options", CRITERIA, ids=str)
@pytest.mark.parametrize("odd", [math.nan, math.inf, -math.inf])
def test_a_nonfinite_mismatch_passes_no_criterion(odd, options):
    largest = torch.finfo().max
    for actual, expected in [
        (with_values(odd), ONES),
        (ONES * odd, ONES),
        (with_values(odd), with_values(largest)),
    ]:
        assert not passes(actual, expected, **options)
        assert not passes(expected, actual, equal_nan=True, **options)
    assert not passes(odd, 1.0, **options)
    assert passes(with_values(odd), with_values(odd), **options) == (odd == odd or "bitwise" in options)
    assert passes(with_values(odd), with_values(odd), equal_nan=True, **options)


def test_max_ulps():
    two_steps = with_values(1 + 2 * 2**-23)
    assert passes(two_steps, ONES, max_ulps=2)
    assert "Greatest distance in ULPs: 2 (up to 1 allowed)" in message(two_steps, ONES, max_ulps=1)
    assert passes(with_values(0.0), with_values(-0.0), max_ulps=0)
    assert passes(with_values(1.5), ONES, max_ulps=2**22)
    assert not passes(with_values(1.5), ONES, max_ulps=2**22, rtol=0.1, atol=0)
    assert not passes(ONES.double(), ONES, max_ulps=9, check_dtype=False)
    assert passes(1.0, 1 + 2**-52, max_ulps=1)
    assert not passes(1.0, 1 + 2**-51, max_ulps=1)


def test_max_rel_l2():
    assert passes(with_values(2.0), ONES, max_rel_l2=0.32)
    assert "Relative L2 error: 0.316" in message(with_values(2.0), ONES, max_rel_l2=0.31)
    assert not passes(with_values(2.0), ONES, max_rel_l2=0.32, rtol=0, atol=0.5)
    assert passes(0 * ONES, 0 * ONES, max_rel_l2=0)
    assert not passes(1e-30 * ONES, 0 * ONES, max_rel_l2=math.inf)
    assert not passes(np.array([1e300, 1e-300]), np.array([1e300, 0]), max_rel_l2=0)


@pytest.mark.parametrize("options", [{"max_ulps": 5}, {"max_rel_l2": 0.5}], ids=str)
def test_integers_keep_their_usual_rule(options):
    assert not passes(torch.tensor([100, 101]), torch.tensor([100, 100]), **options)
    assert not passes(101, 100, **options)
    assert passes(torch.tensor([101]), torch.tensor([100]), rtol=0, atol=1, **options)


def test_bitwise():
    assert not passes(with_values(0.0), with_values(-0.0), bitwise=True)
    assert not passes(0.0, -0.0, bitwise=True)
    payloads = torch.tensor([[0x7FC00000], [0x7FC00001]], dtype=torch.int32).view(torch.float32)
    assert not passes(*payloads, bitwise=True, equal_nan=True)
    assert not passes(torch.tensor([1j]).conj(), torch.tensor([1j]), bitwise=True)
    assert not passes(torch.tensor([1]), torch.tensor([2]), bitwise=True, rtol=0, atol=1)


def test_bitwise_on_sparse_tensors_and_integers():
    zeros = [torch.sparse_coo_tensor([[0]], [zero], (2,), check_invariants=True) for zero in (-0.0, 0.0)]
    assert not compare(*zeros, bitwise=True)
    assert not passes(torch.tensor([1]).int(), torch.tensor([1]), bitwise=True, check_dtype=False)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_bsc], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex128], ids=str)
def test_a_densified_tensor_keeps_its_bits(layout, dtype):
    dense = torch.tensor([[0, 0, 2], [3, 0, 0]], dtype=dtype)
    blocksize = (1, 1) if layout is torch.sparse_bsc else None
    positive, negative = (dense.to_sparse(layout=layout, blocksize=blocksize) for _ in range(2))
    positive.values()[positive.values() == 2] = 0.0
    negative.values()[negative.values() == 2] = -0.0
    dense[0, 2] = -0.0
    assert passes(negative, dense, bitwise=True, check_layout=False)
    assert not passes(positive, dense, bitwise=True, check_layout=False)
    assert passes(negative, positive, bitwise=True, mask=[True, True, False])
    assert not passes(negative, positive, bitwise=True, mask=[False, False, True])


def test_numbers_keep_their_types_under_every_criterion():
    for criterion in ({"max_ulps": 0}, {"max_rel_l2": 0}, {"bitwise": True}):
        assert not passes(1, 1.0, **criterion)
    assert passes(1, 1.0, max_rel_l2=0, check_dtype=False)
    assert not passes(2**53 + 1, 2.0**53, max_ulps=0, check_dtype=False)
    assert not passes(True, 1, bitwise=True, check_dtype=False)
    assert not passes(np.int8(1), np.int64(1), bitwise=True)
    assert not passes(torch.tensor(1), True, bitwise=True, strict=False)
    assert passes([np.int8(1), 2**70], [np.int8(1), 2**70], bitwise=True)


def test_a_criterion_changes_nothing_else_about_numpy_scalars():
    assert passes(np.float32(1), 1.0, max_rel_l2=0.1)
    for criterion in ({}, {"max_rel_l2": 0.1}, {"max_ulps": 1}):
        assert not compare(np.float16(1.001), np.float16(1), atol=0, **criterion)


def test_an_int_is_not_rounded_to_the_other_side():
    assert not compare(np.int64(257), torch.tensor(256.0).bfloat16(), rtol=0, atol=0)
    for sides in [(torch.tensor(256.0).bfloat16(), 257), (2049, torch.tensor(2048.0).half())]:
        assert not compare(*sides, rtol=0, atol=0)
        assert compare(*sides, rtol=0, atol=1)


def test_tolerances_for_numpy_scalars_and_invalid_ones_behind_them():
    sides = np.float32(1), np.float32(1.5)
    assert not passes(*sides, tolerances={np.float32: (0, 0)}, rtol=1, atol=1)
    assert passes(*sides, tolerances={np.float32: (0, 1)})
    assert not passes(*sides, tolerances={np.float64: (0, 1)})
    with pytest.raises(ValueError, match="rtol must be"):
        compare(*sides, tolerances={"*": (0, 1)}, rtol=math.nan)


def test_a_namespace_is_walked_and_a_dataclass_can_be_ignored_field_by_field():
    [item] = compare(SimpleNamespace(x=ONES), SimpleNamespace(x=ONES[None])).items
    assert (item.path, item.status) == (("x",), "shape")
    point = dataclasses.make_dataclass("Point", ["x", "y"])(1, 2)
    assert passes({"p": point, "w": ONES}, {"w": ONES}, ignore="p.[xy]")
    assert not passes({"p": point, "w": ONES}, {"w": ONES}, ignore="p.x")


def test_a_wrong_shape_comes_before_the_mask():
    assert compare(ONES, ONES[:3], mask=ONES > 0).items[0].status == "shape"


def test_budgets():
    three_wrong = with_values(5, 5, 5)
    assert passes(three_wrong, ONES, max_mismatches=3)
    assert "3 / 10 (30.0%) (up to 2 allowed)" in message(three_wrong, ONES, max_mismatches=2)
    assert passes(three_wrong, ONES, max_mismatch_ratio=0.3)
    assert not passes(three_wrong, ONES, max_mismatch_ratio=0.29)
    assert not passes(three_wrong, ONES, max_mismatch_ratio=0.5, max_mismatches=2)
    assert not passes(three_wrong, ONES, max_mismatch_ratio=0.5, mask=torch.arange(10) < 5)
    assert not passes(5.0, 1.0, max_mismatches=1)


def test_a_budget_and_a_norm_cover_a_tensor_however_it_is_stored():
    def nested(tensor):
        return torch.nested.nested_tensor(list(tensor.chunk(5)), layout=torch.jagged)

    assert not passes(nested(with_values(5, 1, 5, 1, 5)), nested(ONES), max_mismatches=2)
    assert passes(nested(with_values(5, 1, 5, 1, 5)), nested(ONES), max_mismatches=3)
    assert not passes(with_values(0, 5).to_sparse(), with_values(5, 0).to_sparse(), max_mismatches=9)
    actual, expected = (np.ma.array([value] + [0] * 99, mask=[0] + [1] * 99) for value in (0.02, 0.01))
    assert not passes(actual, expected, max_rel_l2=0.5)
    assert not passes(actual, expected, max_mismatch_ratio=0.5)


@pytest.mark.parametrize("convert", [torch.tensor, np.array, list, jnp.array])
def test_mask(convert):
    mask = convert([False] + [True] * 9)
    assert passes([with_values(math.nan).expand(3, 10)], [ONES.expand(3, 10)], mask=mask)
    assert passes(with_values(7).to_sparse(), ONES.to_sparse(), mask=mask)
    assert "1 / 9" in message(with_values(7, 7).numpy(), ONES.numpy(), mask=mask)


def test_tolerances():
    expected = {"a": {"w": ONES, "half": ONES.half()}, "n": 1.0}
    actual = {"a": {"w": ONES + 0.1, "half": ONES.half() + 0.5}, "n": 1.01}
    loose = {"rtol": 0, "atol": 0.2}
    assert passes(actual, expected, tolerances={torch.float16: (0, 0.5)}, **loose)
    assert passes(actual, expected, tolerances={np.float16: (0, 0.5), "*.w": (0.2, 0), "n": (0, 1)})
    assert not passes(actual, expected, tolerances={torch.float16: (0, 0.5), "a.half": (0, 0)}, **loose)
    assert not passes(actual, expected, tolerances={"a.*": (0, 0.2), "a.half": (0, 1)}, **loose)
    assert not passes(actual, expected, tolerances={"A.*": (0, 1)}, **loose)


@dataclasses.dataclass
class Run:
    loss: float
    labels: dict


def test_ignore():
    expected = {"layers": [{"w": ONES, "b": ONES}], "optimizer": {"step": 1}}
    actual = {"layers": [{"w": ONES, "b": "anything"}]}
    assert passes(actual, expected, ignore=["layers.*.b", "optimizer.*"])
    assert passes(actual, expected, ignore=("*.b", "optimizer"))
    assert not passes(actual, expected, ignore="*.b")
    assert not passes(actual, expected, ignore=["*.b", "optimizer.lr"])
    assert passes([1, 2], [1], ignore="1")
    assert passes(Run(1.0, {"host": "a"}), Run(1.0, {"host": "b"}), ignore="labels.host")
    assert passes({}, {}, ignore="x")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"max_ulps": -1}, "max_ulps"),
        ({"max_ulps": 1.5}, "max_ulps"),
        ({"max_rel_l2": math.nan}, "max_rel_l2"),
        ({"max_mismatches": 0.5}, "max_mismatches"),
        ({"max_mismatch_ratio": 1.1}, "max_mismatch_ratio"),
        ({"max_rel_l2": 1, "max_mismatches": 1}, "max_mismatches needs an elementwise rule"),
        ({"mask": torch.zeros(10, dtype=torch.bool)}, "mask leaves nothing"),
        ({"mask": torch.ones(3, dtype=torch.bool)}, "mask of shape"),
        ({"mask": torch.ones(2, 10, dtype=torch.bool)}, "mask of shape"),
        ({"mask": ONES}, "mask must be"),
        ({"ignore": "*"}, "ignore"),
        ({"ignore": "w"}, "ignore"),
        ({"tolerances": {"unused": (-1, 0)}}, "tolerances"),
        ({"tolerances": {"w": 1}}, "tolerances"),
    ],
)
@pytest.mark.parametrize("function", [assert_close, compare])
def test_an_invalid_option_is_named(function, options, named):
    with pytest.raises(ValueError, match=named):
        function({"w": ONES}, {"w": ONES}, **options)


class Cache:
    __slots__ = ("__dict__", "keys")

    def __init__(self, keys, name="cache"):
        self.keys, self.layers, self.name = keys, [types.MappingProxyType({"values": keys})], name


class TestNotStrict:
    @pytest.mark.parametrize(
        ("actual", "close", "far"),
        [
            (ONES, np.ones(10, "f4"), np.zeros(10, "f4")),
            (jnp.ones(10, "bfloat16"), ONES.bfloat16(), 2 * ONES.bfloat16()),
            (torch.tensor(0.1), 0.1, 0.2),
            (3, np.array(3, "i1"), np.array(4)),
            ("a", "a", "b"),
            ({1}, {1}, {2}),
            (Cache(ONES), Cache(ONES + 1e-7), Cache(ONES + 1)),
            (Cache(ONES), Cache(ONES), Cache(ONES, name="other")),
        ],
    )
    def test_each_refusal_is_lifted(self, actual, close, far):
        assert ours(actual, close)[0] is TypeError
        assert passes(actual, close, strict=False)
        assert passes(close, actual, strict=False)
        assert compare(actual, close)
        assert not passes(actual, far, strict=False)

    def test_nothing_is_broadcast(self):
        for actual, expected in [(torch.ones(1), 1.0), (np.ones(1), [1.0]), (torch.ones(1), "a")]:
            assert not passes(actual, expected, strict=False)

    def test_one_tolerance_alone(self):
        assert passes(with_values(1.05, 1e-6), with_values(1, 0), strict=False, rtol=0.1)
        assert not passes(with_values(1.05), ONES, strict=False, atol=0.01)

    @pytest.mark.parametrize("size", [100, 100 * 2**30])
    @pytest.mark.parametrize(
        "dtype", [torch.float32, torch.uint16, torch.float8_e4m3fn, torch.complex32], ids=str
    )
    def test_a_ratio_counts_the_zeros_of_a_sparse_tensor(self, size, dtype):
        actual, expected = (
            torch.sparse_coo_tensor([[7, 9]], torch.tensor([1.0, last]).to(dtype), (size,)) for last in (2, 3)
        )
        assert passes(expected, expected, strict=False)
        assert passes(actual, expected, strict=False, max_mismatch_ratio=1 / size)
        assert not passes(actual, expected, strict=False, max_mismatch_ratio=0.9 / size)
        assert not passes(actual, expected, strict=False, max_mismatch_ratio=1, max_mismatches=0)

    @pytest.mark.parametrize("size", [3, 2**40])
    def test_sparse_tensors_by_value(self, size):
        def coo(indices, values):
            return torch.sparse_coo_tensor([indices], values, (size,))

        assert passes(coo([1, 1, 2], [1.0, 2, 0]), coo([1], [3.0]), strict=False)
        assert not passes(coo([1], [3.0]), coo([2], [3.0]), strict=False)
