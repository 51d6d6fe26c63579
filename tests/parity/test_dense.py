"""Verdict, exception type and message for dense tensors, against the installed torch."""

import itertools
import math

import pytest
import torch

from tests.outcomes import TORCH_VERSION, agree, message, numbers_in, ours, theirs
from tests.parity import data
from tests.parity.data import COMPLEXES, FLOAT8S, FLOATS, INTEGERS, LAYOUTS, TOLERANCES

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(autouse=True)
def no_notes_in_tiny_chunks(backend, monkeypatch):
    """They are no part of the message, and would take minutes."""
    if backend == "torch-ops":
        monkeypatch.setenv("TENSORCLOSE_NOTES", "0")


@pytest.mark.parametrize(("rtol", "atol"), TOLERANCES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_near_the_tolerance(dtype, rtol, atol, backend):
    count = 200_000 if backend == "kernel" else 500
    actual, expected = data.near_the_tolerance(dtype, count, rtol, atol, seed=1)
    # The count in the message covers all verdicts at once, and the finite pairs give finite maxima.
    assert agree(actual, expected, rtol=rtol, atol=atol) is not None
    finite = actual.isfinite() & expected.isfinite()
    agree(actual[finite], expected[finite], rtol=rtol, atol=atol)
    # Alone, a pair is decided by the screen and the fast path.
    for one, other in zip(actual[:100], expected[:100], strict=True):
        agree(one, other, rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_all_that_torch_calls_close_passes(dtype):
    actual, expected = data.near_the_tolerance(dtype, 4000, None, None, seed=2)
    rtol, atol = torch.testing._comparison.default_tolerances(dtype)
    close = torch.isclose(actual, expected, rtol=rtol, atol=atol)
    assert 0.2 < close.float().mean() < 0.8
    assert agree(actual[close], expected[close]) is None
    assert "(100.0%)" in message(actual[~close], expected[~close])


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(dtype, equal_nan):
    actual, expected = torch.cartesian_prod(*[data.special_values(dtype)] * 2).unbind(1)
    for rtol, atol in TOLERANCES:
        agree(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
    for one, other in zip(actual[:, None], expected[:, None], strict=True):
        agree(one, other, equal_nan=equal_nan)


def agree_but_for_the_last_digit(actual, expected, **options):
    got, wanted = ours(actual, expected, **options), theirs(actual, expected, **options)
    assert (got and got[0]) == (wanted and wanted[0])
    if wanted:
        last_digits = 4 * max(torch.finfo(side.dtype).eps for side in (actual, expected) if side.is_complex())
        assert numbers_in(got[1]) == pytest.approx(numbers_in(wanted[1]), rel=last_digits, abs=0, nan_ok=True)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_values(dtype):
    rng = data.generator(3)
    expected = torch.randn(3000, dtype=torch.complex128, generator=rng)
    actual = expected + 0.01 * torch.randn(3000, dtype=torch.complex128, generator=rng)
    for rtol, atol in [*TOLERANCES, (0.01, 0), (0, 0.01), (0.05, 0.05)]:
        check = agree if dtype == torch.complex32 else agree_but_for_the_last_digit
        check(actual.to(dtype), expected.to(dtype), rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_special_values(dtype):
    parts = [0.0, 1.0, -math.inf, math.nan]
    values = [torch.tensor([complex(*pair)]).to(dtype) for pair in itertools.product(parts, parts)]
    for actual, expected in itertools.product(values, values):
        agree_but_for_the_last_digit(actual, expected)
        agree_but_for_the_last_digit(actual, expected, equal_nan=True, rtol=math.inf, atol=0)


@pytest.mark.parametrize("default", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers(dtype, default, default_dtype):
    default_dtype(default)
    actual, expected = (data.small_integers(dtype, (7, 30), seed) for seed in (4, 5))
    for rtol, atol in TOLERANCES:
        agree(actual, expected, rtol=rtol, atol=atol)
        agree(actual[0, 0], expected[0, 0], rtol=rtol, atol=atol)
        assert agree(actual, actual.clone(), rtol=rtol, atol=atol) is None


def test_any_nonzero_byte_is_true():
    assert ours(torch.tensor([2, 0], dtype=torch.uint8).view(torch.bool), torch.tensor([True, False])) is None


def counts_as_in_float32(actual, expected, equal_nan):
    count = int((~torch.isclose(actual.float(), expected.float(), 0, 0, equal_nan)).sum())
    if count:
        assert f"Mismatched elements: {count} / " in message(actual, expected, equal_nan=equal_nan)
    else:
        assert ours(actual, expected, equal_nan=equal_nan) is None


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_float8(dtype, equal_nan, backend):
    every = torch.arange(256, dtype=torch.uint8).view(dtype)
    rows = every if backend == "kernel" else every[124:130]
    # torch 2.6 crashes while it words a mismatch of float8.
    check = agree if theirs(every[60:62], every[62:64])[0] is AssertionError else counts_as_in_float32
    check(rows[:, None].expand(-1, 256), every.expand(len(rows), -1), equal_nan=equal_nan)
    for value in every[:, None]:
        check(value, value.clone(), equal_nan=equal_nan)
    agree(every[60], every[61])


@pytest.mark.skipif(TORCH_VERSION < (2, 13), reason="older versions crash on float4")
def test_float4():
    actual, expected = (
        torch.tensor(row, dtype=torch.uint8).view(torch.float4_e2m1fn_x2) for row in ([1, 8], [1, 0])
    )
    assert agree(actual, expected) is not None
    assert agree(actual, actual.view(actual.shape)) is None
    assert agree(actual, expected, rtol=1, atol=1) is not None


@pytest.mark.parametrize("expected_layout", LAYOUTS)
@pytest.mark.parametrize("actual_layout", LAYOUTS)
def test_layouts(actual_layout, expected_layout):
    for dtype in (torch.uint8, torch.bfloat16, torch.float32, torch.int64):
        # So few values that both maxima are ties, which the first index must win.
        one, other = torch.randint(1, 4, (2, 2, 5, 3, 9), generator=data.generator(6)).to(dtype)
        agree(LAYOUTS[actual_layout](one), LAYOUTS[expected_layout](other))
        agree(LAYOUTS[actual_layout](one), LAYOUTS[expected_layout](one))
        agree(LAYOUTS[actual_layout](one), LAYOUTS[expected_layout](one), check_stride=True)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1, 1, 1), (2,) * 9])
def test_shapes(shape):
    assert agree(torch.ones(shape), torch.ones(shape)) is None
    agree(torch.ones(shape), torch.zeros(shape))
    agree(torch.ones(shape), torch.ones((*shape, 1)))


@pytest.mark.parametrize("dtype", FLOATS + COMPLEXES + INTEGERS, ids=str)
def test_promotion(dtype):
    def convert(values, to):
        return (values if to.is_signed else values.abs()).to(to) if to.itemsize > 1 else (values % 100).to(to)

    values = torch.randn(60, generator=data.generator(7)) * 3000
    for other in FLOATS + COMPLEXES + INTEGERS:
        check = agree_but_for_the_last_digit if dtype.is_complex or other.is_complex else agree
        if TORCH_VERSION < (2, 13) and {dtype, other} & set(INTEGERS[-3:]):
            continue
        actual, expected = convert(values, dtype), convert(values, other)
        if dtype != other:
            agree(actual, expected)
        check(actual, expected, check_dtype=False)
        check(actual, expected, check_dtype=False, rtol=1e-3, atol=0.3)
        check(actual[0], convert(values + 50, other)[0], check_dtype=False)


def test_a_promotion_may_round_and_a_half_difference_may_overflow():
    assert (
        agree(torch.tensor([2049]), torch.tensor([2048.0]).half(), check_dtype=False, rtol=0, atol=0) is None
    )
    assert agree(torch.tensor([6e4]).half(), torch.tensor([-6e4]).half(), rtol=0, atol=math.inf) is not None
    for overflowing, other in itertools.product([65520, 70000, -70000], [1.0, 65504.0, math.nan]):
        sides = torch.tensor([overflowing]), torch.tensor([other]).half()
        assert agree(*sides, check_dtype=False) is not None
        assert agree(*reversed(sides), check_dtype=False, rtol=1, atol=1) is not None


def test_a_subnormal_difference_counts():
    actual, expected = torch.zeros(2, 200)
    actual[150] = 1e-45
    assert agree(actual, expected, rtol=0, atol=0) is not None


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_flushed_subnormals(dtype):
    actual, expected = torch.cartesian_prod(*[data.special_values(dtype)[1:6]] * 2).unbind(1)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        for rtol, atol in [(0, 0), (1e-3, 0), (None, None)]:
            agree(actual, expected, rtol=rtol, atol=atol)
    finally:
        torch.set_flush_denormal(False)
