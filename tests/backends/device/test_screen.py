"""No screen clears what the exact rule fails, and a device on which one would is found out."""

import itertools

import pytest
import torch

from tensorclose import assert_close, compare
from tensorclose._backends.device.norm import Squares
from tensorclose._backends.device.screen import cleared
from tensorclose._backends.device.traits import has_sound_screens
from tensorclose._options.tolerances import Tolerance
from tests.outcomes import agree, message, ours
from tests.parity import data
from tests.standin_device import DEVICE, metered

BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
RTOLS = [0, 1e-44, 1e-7, 1.3e-6, 1e-3, 1.6e-2, 0.3, 1]
ATOLS = [0, 1e-44, 1e-7, 1e-5, 2e-2, 7, 1e5, torch.inf]


def values_of(dtype):
    """Every value of a half type, or some from all over another."""
    if dtype.itemsize == 2:
        return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    words = torch.randint(-(2**63), 2**63 - 1, (2**12,), generator=data.generator(0))
    return words.to(BITS[dtype.itemsize]).view(dtype)


@pytest.mark.parametrize("dtype", data.FLOATS, ids=str)
def test_no_value_near_the_limit_is_wrongly_cleared(dtype, device):
    expected = values_of(dtype)
    steps = torch.arange(-2, 3, dtype=BITS[dtype.itemsize])[:, None, None]
    sides = torch.tensor([[-1.0], [1.0]])
    for rtol, atol in itertools.product(RTOLS, ATOLS):
        limits = atol + rtol * expected.double().abs()
        actual = ((expected.double() + sides * limits).to(dtype).view(steps.dtype) + steps).view(dtype)
        pair = actual.to(device), expected.to(device).expand_as(actual)
        is_cleared = cleared(*pair, Tolerance(rtol, atol, equal_nan=False))
        assert not (is_cleared & ~torch.isclose(*pair, rtol=rtol, atol=atol)).any(), (rtol, atol)
        assert is_cleared.any()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64], ids=str)
def test_no_difference_of_integers_wraps_into_a_pass(dtype, device):
    least, greatest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = [least, least + 1, 0, 1, 2, greatest // 2, greatest - 1, greatest]
    pairs = list(itertools.product(values, values))
    actual, expected = torch.tensor(pairs, dtype=dtype).to(device).T
    for atol in [0, 0.9, 1, 2.5, 127, 2.0**31, 2.0**63, 1e300]:
        found = cleared(actual, expected, Tolerance(0, atol, equal_nan=False)).tolist()
        assert all(abs(a - e) <= atol for (a, e), is_cleared in zip(pairs, found, strict=True) if is_cleared)
        assert all(
            is_cleared
            for (a, e), is_cleared in zip(pairs, found, strict=True)
            if abs(a - e) <= min(atol, 100)
        )


@pytest.mark.parametrize("dtype", [*data.FLOATS, torch.complex64], ids=str)
def test_the_norm_gets_the_verdict_of_the_cpu_at_every_scale(dtype, device):
    base = torch.randn(300, generator=data.generator(1), dtype=torch.float64)
    for scale, error in itertools.product(
        [1e-320, 1e-170, 1e-42, 1e-21, 1e-6, 1, 1e4, 1e19, 1e160], [0.98, 1.02]
    ):
        actual, expected = ((base * scale * factor).to(dtype) for factor in (1 + 0.1 * error, 1))
        on_device = ours(actual.to(device), expected.to(device), max_rel_l2=0.1)
        assert on_device == ours(actual, expected, max_rel_l2=0.1), (scale, error)


def test_a_long_sum_of_squares_loses_nothing(device):
    errors = torch.full((1 << 24,), 0.1, device=device)
    assert Squares.of(errors, errors * 0).errors.item() == pytest.approx(0.01 * len(errors), rel=1e-4)


@pytest.mark.parametrize(
    "dtype", [*data.FLOATS, *data.COMPLEXES, torch.bool, torch.uint8, torch.int32, torch.int64], ids=str
)
def test_the_screens_pass_their_trial(dtype, device):
    assert has_sound_screens(device, dtype)


def test_a_device_that_misjudges_gets_the_exact_rule(change_operators):
    def careless(run, *arguments, alpha=1):
        return run(*arguments, alpha=alpha if alpha == 1 else 2 * alpha)

    change_operators({"sub": careless}.get)
    expected = torch.ones(8, device=DEVICE)
    assert cleared(expected * 1.15, expected, Tolerance(0.1, 0, equal_nan=False)).all()
    assert agree(expected * 1.15, expected, rtol=0.1, atol=0)
    assert not agree(expected * 1.05, expected, rtol=0.1, atol=0)


def adds_in_float32(run, tensor, other, **keywords):
    """As CUDA adds a number to a half type."""
    if torch.is_tensor(other) or tensor.dtype not in (torch.float16, torch.bfloat16):
        return run(tensor, other, **keywords)
    return (tensor.cpu().float() + other).to(DEVICE, tensor.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_notes_count_as_the_device_rounds(dtype, change_operators):
    expected = values_of(dtype)
    expected = expected[expected.isfinite() & (expected.abs() < 1)]
    options = {"rtol": 2e-2, "atol": 2e-2 if dtype == torch.float16 else 3e-3}
    actual = (expected.double() * (1 + options["rtol"]) + options["atol"]).to(dtype)
    on_the_cpu = compare(actual, expected, **options).failures[0].stats.mismatches

    change_operators({"add": adds_in_float32}.get)
    actual, expected = actual.to(DEVICE), expected.to(DEVICE)
    count = int((~torch.isclose(actual, expected, **options)).sum())
    assert count != on_the_cpu
    assert compare(actual, expected, **options).failures[0].stats.mismatches == count
    assert f"elements: {count} /" in agree(actual, expected, **options)[1]
    assert f"elements: {count} /" in message(actual, expected, max_mismatches=count - 1, **options)
    with metered(free_memory=0):
        assert_close(actual, expected, max_mismatches=count, **options)


def test_a_device_has_the_last_word_where_the_host_cannot_follow_it(change_operators):
    def flushing(run, *arguments, **keywords):
        result = run(*arguments, **keywords)
        is_subnormal = result.abs() < torch.finfo(result.dtype).tiny if result.is_floating_point() else None
        return result if is_subnormal is None else result.masked_fill_(is_subnormal, 0)

    change_operators({"mul": flushing}.get)
    expected = torch.tensor([2e-38, 1.0, 2.0])
    for factors in ([1.05, 1, 1], [1.05, 1, 2]):
        pair = (expected * torch.tensor(factors)).to(DEVICE), expected.to(DEVICE)
        assert agree(*pair, rtol=0.1, atol=0)
        assert not compare(*pair, rtol=0.1, atol=0)
