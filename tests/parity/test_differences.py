"""Where torch is wrong or crashes, the right answer: the table in docs/compatibility.md."""

import collections
import dataclasses
import enum
import math
import random
from decimal import Decimal
from fractions import Fraction

import astropy.units
import numpy as np
import pandas as pd
import pytest
import torch

from tests.outcomes import message, ours, theirs
from tests.parity.data import FLOAT8S

pytestmark = pytest.mark.usefixtures("backend")


def unsigned(*values):
    return torch.tensor(values, dtype=torch.uint64)


class TestIntegers:
    def test_beyond_float32(self):
        actual, expected = torch.tensor([1700000000]), torch.tensor([1700000060])
        assert "difference: 60 " in message(actual, expected, rtol=0, atol=59)
        assert ours(actual, expected, rtol=0, atol=60) is None

    @pytest.mark.parametrize("default", [torch.float32, torch.float64], ids=str)
    def test_at_the_boundary_over_the_whole_range(self, default, default_dtype):
        default_dtype(default)
        rng = random.Random(0)
        for _ in range(150):
            expected = rng.choice([-1, 1]) * (rng.randrange(2**55, 2**62) | 1)
            distance = rng.randrange(1, 2 ** rng.randrange(1, 53))
            sides = torch.tensor([expected + rng.choice([-1, 1]) * distance]), torch.tensor([expected])
            assert ours(*sides, rtol=0, atol=distance) is None
            assert f"difference: {distance} " in message(*sides, rtol=0, atol=distance - 1)

    @pytest.mark.parametrize(
        ("actual", "expected"),
        [
            (torch.tensor([0, 2**63 - 1]), torch.tensor([1, -(2**63)])),
            (torch.tensor([1, -(2**63)]), torch.tensor([0, 1])),
            (unsigned(1, 2**64 - 1), torch.tensor([1, -1])),
            (unsigned(5, 2**64 - 1), torch.tensor([9, -(2**63)])),
            (unsigned(1, 0), unsigned(2, 2**63 + 5)),
        ],
    )
    def test_the_true_difference_is_shown(self, actual, expected):
        one, other = actual[1].item(), expected[1].item()
        text = message(actual, expected, check_dtype=False)
        assert f"absolute difference: {abs(one - other)} at index (1,)" in text
        relative = np.float32(abs(one - other)) / np.float32(abs(other))
        assert f"relative difference: {float(relative)} " in message(
            actual[1:], expected[1:], check_dtype=False
        )

    @pytest.mark.parametrize("dtype", [torch.float16, torch.complex32], ids=str)
    @pytest.mark.parametrize("sign", [1, -1])
    def test_an_overflowing_promotion_equals_no_infinity(self, sign, dtype):
        sides = torch.tensor([sign * 70000], dtype=torch.int32), torch.tensor([sign * math.inf]).to(dtype)
        assert "absolute difference: inf" in message(*sides, check_dtype=False)
        message(*reversed(sides), check_dtype=False, rtol=math.inf, atol=math.inf)
        assert f"but got {sign * 70000}." in message(sides[0][0], sides[1][0], check_dtype=False)

    def test_a_half_default_dtype_does_not_coarsen_them(self, default_dtype):
        default_dtype(torch.bfloat16)
        message(
            torch.tensor([1000], dtype=torch.int16), torch.tensor([1002], dtype=torch.int16), rtol=0, atol=1
        )


class TestNumbers:
    def test_subclasses_and_bools(self):
        class Level(enum.IntEnum):
            LOW, HIGH = 1, 2

        assert ours(Level.LOW, 1) is None
        assert "Expected 2 but got 1." in message(Level.LOW, Level.HIGH)
        assert "<class 'bool'> != <class 'int'>" in message(True, 1)
        assert ours(True, 1.0, check_dtype=False) is None
        message(True, 2, check_dtype=False)

    def test_beyond_a_double(self):
        assert "Absolute difference: 1\n" in message(10**400, 10**400 + 1)
        assert ours(10**400, 10**400 + 1, rtol=0.0, atol=1.0) is None
        assert ours(10**400, 2 * 10**400, rtol=0.5, atol=0) is None
        message(10**400, 2 * 10**400, rtol=0.49, atol=0)
        message(10**400, math.inf, check_dtype=False, rtol=math.inf, atol=math.inf)
        message(10**5000, 10**5000 + 1)
        message(1.5e308 + 1.5e308j, 0j)

    def test_long_doubles(self):
        one = np.longdouble(1)
        assert ours(one, one + np.finfo(one).eps) is None
        message(one, one + np.finfo(one).eps, rtol=0, atol=0)

    def test_durations_are_compared_in_one_unit(self):
        message(np.timedelta64(1, "ns"), np.timedelta64(1, "ps"))
        assert ours(np.timedelta64(1, "s"), np.timedelta64(1000, "ms")) is None
        message(np.timedelta64(2**55, "s"), np.timedelta64(0, "ns"))
        message(np.timedelta64("NaT", "s"), np.timedelta64("NaT", "s"))


@pytest.mark.parametrize("leaf", [1.0, 1, torch.ones(2), np.ones(2), torch.ones(0)])
class TestTolerances:
    @pytest.mark.parametrize("bad", [-1, -1e-300, math.nan, -math.inf, -(10**400), torch.tensor(-1.0)])
    def test_negative_or_nan(self, leaf, bad):
        assert ours(leaf, leaf, rtol=bad, atol=0) == (
            ValueError,
            f"rtol must be neither negative nor NaN, but got {bad}.",
        )
        assert ours(leaf, leaf, rtol=0, atol=bad, msg="mine")[1].startswith("atol must be neither")

    @pytest.mark.parametrize("bad", ["1", b"1", 1j, np.complex64(1), [1], torch.ones(2), np.ones(2)])
    def test_not_a_real_number(self, leaf, bad):
        assert ours(leaf, leaf, rtol=bad, atol=0) == (
            TypeError,
            f"rtol must be a real number, but got {bad!r}.",
        )

    @pytest.mark.parametrize("atol", [Fraction(3, 2), Decimal("1.5"), 10**400])
    def test_any_real_number(self, leaf, atol):
        assert ours(leaf + 1, leaf, rtol=0.0, atol=atol) is None


class TestNarrowDtypes:
    @pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
    def test_float8_is_upcast_exactly(self, dtype):
        every = torch.arange(256, dtype=torch.uint8).view(dtype)
        shifted = torch.arange(1, 257).to(torch.uint8).view(dtype)
        assert ours(every, every.float(), check_dtype=False, rtol=0, atol=0, equal_nan=True) is None
        for part in (slice(None), slice(100)):
            wanted = message(every[part].float(), shifted[part].float(), rtol=0.07, atol=0)
            assert message(every[part], shifted[part], rtol=0.07, atol=0) == wanted

    def test_sparse_float8(self):
        dense = torch.tensor([0.0, 2]).to(torch.float8_e5m2)
        sparse = torch.sparse_coo_tensor([[1]], dense[1:], (2,))
        assert ours(sparse, dense, check_layout=False) is None

    @pytest.mark.parametrize("dtype", [torch.uint4, torch.int1, torch.bits8], ids=str)
    def test_dtypes_without_operators_compare_by_bytes(self, dtype):
        actual, expected = torch.tensor([[0, 1], [0, 0]], dtype=torch.uint8).view(dtype)
        assert ours(actual, actual) is None
        assert "first mismatched element is at index (1,)" in message(actual, expected)
        assert ours(actual, torch.ones(2), check_dtype=False)[0] is TypeError

    @pytest.mark.skipif(not hasattr(torch, "bcomplex32"), reason="this torch has no bcomplex32")
    def test_bcomplex32(self):
        actual, expected = torch.tensor([[1j, 2], [1j, 5 + 4j]]).to(torch.bcomplex32)
        assert "absolute difference: 5.0 at index (1,)" in message(actual, expected)
        assert ours(actual, expected, rtol=0, atol=5) is None


@dataclasses.dataclass
class Output:
    value: object
    label: object = "a"
    seconds: float = dataclasses.field(default=0.0, compare=False)


class TestDataclasses:
    def test_field_by_field(self):
        assert ours(Output(1.0, seconds=1), Output(1 + 1e-9, seconds=2)) is None
        assert ours(Output(torch.ones(1)), Output(torch.ones(1) + 1e-6)) is None
        assert message([Output(1.0)], [Output(2.0)]).endswith("item [0]['value']")
        assert "'dtype'" in message(Output(torch.ones(1)), Output(torch.ones(1).double()))

    def test_an_object_is_not_equal_to_itself_by_identity(self):
        output = Output(math.nan)
        message(output, output)

    def test_fields_without_numbers_use_equality(self):
        assert ours(Output(1, {"x": ["a"], "y": {2}}), Output(1, {"x": ["a"], "y": {2}})) is None
        assert message(Output(1, "a"), Output(1, "b")) == "a != b\n\nThe failure occurred for item ['label']"
        assert ours(Output(["a", 1.0]), Output(["a", 1 + 1e-9])) is None
        message(Output(["a", 1.0]), Output(["b", 1.0]))
        assert ours(Output(torch.ones(1)), Output(1.0))[0] is TypeError

    def test_a_hand_written_eq_is_respected_if_it_gives_a_bool(self):
        @dataclasses.dataclass
        class Angle:
            degrees: object

            def __eq__(self, other):
                return self.degrees % 360 == other.degrees % 360

        assert ours(Angle(10), Angle(370)) is None
        message(Angle(10.0), Angle(10 + 1e-9))
        assert message(Angle(torch.ones(2)), Angle(torch.zeros(2))).endswith("['degrees']")

    def test_without_eq_all_attributes_count(self):
        @dataclasses.dataclass(eq=False)
        class Base:
            pass

        class Derived(Base):
            def __init__(self, value):
                self.value = value

        assert ours(Derived(torch.ones(1)), Derived(torch.ones(1))) is None
        assert message(Derived(torch.ones(1)), Derived(torch.zeros(1))).endswith("['value']")

    @pytest.mark.parametrize(
        "make", [lambda: np.datetime64("2020"), lambda: np.array(["a"]), lambda: bytearray(10**7)]
    )
    def test_more_that_holds_no_number(self, make):
        assert ours(Output(make()), Output(make())) is None

    def test_without_eq_and_with_unset_fields(self):
        @dataclasses.dataclass(eq=False, slots=True)
        class Lazy:
            cached: float = dataclasses.field(init=False)

        filled = Lazy()
        filled.cached = 1.0
        assert ours(Lazy(), Lazy()) is None
        assert ours(Lazy(), filled) is not None


class TestContainers:
    @pytest.mark.parametrize("wrap", [lambda x: [0, x], lambda x: {"k": x}, Output])
    def test_one_that_holds_itself(self, wrap):
        loop = []
        loop.append(wrap(loop))
        kind, text = ours(loop, loop)
        assert kind is ValueError
        assert text.startswith("The container at item [0][")

    def test_depth(self):
        def nested(depth, leaf, width=1):
            for _ in range(depth):
                leaf = [leaf] * width
            return leaf

        assert ours(nested(1000, 1.0), nested(1000, 1.0)) is None
        assert message(nested(1000, 1.0), nested(1000, 2.0)).endswith("[0]" * 1000)
        kind, text = ours(nested(1001, 1.0, width=2), nested(1001, 1.0, width=2))
        assert (kind, text[:54]) == (ValueError, "Containers are nested deeper than 1000, at item [0][0]")

    def test_keys_that_do_not_sort(self):
        assert "Missing keys" in message({1: 0, "a": 0}, {2: 0, "b": 0})

    def test_text_is_no_container(self):
        assert ours(collections.UserString("a"), collections.UserString("a"))[0] is TypeError


@pytest.mark.parametrize("layout", [torch.jagged, torch.strided], ids=str)
class TestNested:
    def build(self, layout, *rows):
        return torch.nested.nested_tensor([torch.tensor(row) for row in rows], layout=layout)

    def test_built_apart(self, layout):
        base = self.build(layout, [1.0, 2], [3.0])
        assert ours(base, self.build(layout, [1.0, 2], [3.0]), check_stride=True) is None
        assert "absolute difference: 1.0" in message(base, self.build(layout, [1.0, 2], [4.0]))
        assert "'shape'" in message(base, self.build(layout, [1.0], [2.0, 3]))
        assert "'dtype'" in message(base, self.build(layout, [1, 2], [3]))
        assert ours(base, self.build(layout, [1, 2], [3]), check_dtype=False) is None
        assert "'shape'" in message(self.build(layout, [1.0], [1.0]), torch.ones(2, 1))

    def test_against_values_with_gaps(self, layout):
        def gapped(*values):
            return torch.nested.nested_tensor_from_jagged(
                torch.tensor(values), torch.tensor([0, 3, 5]), lengths=torch.tensor([2, 1])
            )

        assert ours(gapped(1.0, 2, 9, 3, 9), gapped(1.0, 2, 7, 3, math.nan)) is None
        assert ours(gapped(1.0, 2, 9, 3, 9), self.build(layout, [1.0, 2], [3.0]), check_layout=False) is None
        message(gapped(1.0, 2, 9, 3, 9), gapped(1.0, 2, 9, 4, 9))
        longer = torch.nested.nested_tensor_from_jagged(torch.tensor([1.0, 2, 3, 9]), torch.tensor([0, 2, 3]))
        assert ours(longer, self.build(layout, [1.0, 2], [3.0]), check_layout=False) is None
        message(gapped(1.0, 2, 9, 3, 9), self.build(layout, [1.0, 2], [9.0]), check_layout=False)


class TestSparseAgainstDense:
    def test_duplicates_are_added_in_the_promoted_dtype(self):
        sparse = torch.sparse_coo_tensor([[0, 0]], torch.tensor([200, 100], dtype=torch.uint8), (1,))
        assert ours(sparse, torch.tensor([300]), check_layout=False, check_dtype=False) is None
        message(sparse, torch.tensor([44]), check_layout=False, check_dtype=False)

    @pytest.mark.parametrize("dtype", [torch.uint16, torch.uint64], ids=str)
    def test_dtypes_that_torch_cannot_densify(self, dtype):
        sparse = torch.sparse_coo_tensor([[1]], torch.tensor([7]).to(dtype), (2,))
        assert ours(sparse, torch.tensor([0, 7]).to(dtype), check_layout=False) is None
        message(sparse, torch.tensor([7, 0]).to(dtype), check_layout=False)


def test_an_earlier_overflow_does_not_change_a_message():
    actual, expected = torch.tensor(1j), complex(0, math.nan)
    with pytest.raises(OverflowError):
        math.exp(1000)
    assert "Absolute difference: nan" in message(actual, expected, strict=False)


class TestOtherLibraries:
    def test_labels_and_units_that_torch_drops(self):
        metres, kilometres = (astropy.units.Quantity([1.0, 2.0], unit) for unit in ("m", "km"))
        assert theirs(metres, kilometres) is None
        assert message(metres, kilometres)
        series = pd.Series([1.0, 1.0])
        assert theirs(series[::-1], series) is None
        assert "labels differ" in message(series[::-1], series)
        assert theirs(metres, metres.value) is None
        assert ours(metres, metres.value)[0] is TypeError

    @pytest.mark.parametrize(
        "make", [lambda x: pd.DataFrame({"a": [x]}), lambda x: iter([x]), lambda x: {"a": x}.values()]
    )
    def test_what_torch_refuses(self, make):
        assert theirs(make(1.0), make(1.0))[0] is TypeError
        assert ours(make(1.0), make(1.0)) is None
        assert message(make(2.0), make(1.0))
