"""What a comparison costs on the stand-in: launches, waits, bytes and memory. None of it is a time."""

import contextlib
import gc

import pytest
import torch

from tensorclose import assert_close, compare
from tensorclose._backends import torch_ops
from tests.outcomes import ours, theirs
from tests.standin_device import DEVICE, metered

LARGE = 1 << 22
MB, MIB = 10**6, 1 << 20
# More than a few scalars, and less than any tensor here.
SCALARS = 256


def noisy_pair(count, dtype=torch.float32, noise=1e-7):
    rng = torch.Generator().manual_seed(0)
    expected = torch.randn(count, generator=rng)
    actual = expected * (1 + noise * torch.randn(count, generator=rng))
    return actual.to(DEVICE, dtype), expected.to(DEVICE, dtype)


def cost_of(function, *arguments, passes=True, **options):
    """The cost of a call, once the device has had its trial for the dtype."""
    with contextlib.suppress(AssertionError):
        function(*arguments, **options)
    with metered() as cost:
        try:
            has_passed = function(*arguments, **options)
        except AssertionError:
            has_passed = False
    assert (has_passed is None or bool(has_passed)) == passes
    return cost


@pytest.mark.parametrize("count", [16, LARGE])
@pytest.mark.parametrize(("dtype", "most_moved"), [(torch.float32, 210 * MB), (torch.bfloat16, 105 * MB)])
def test_a_pass(count, dtype, most_moved):
    pair = noisy_pair(count, dtype)
    cost = cost_of(assert_close, *pair)
    assert (cost.launches, cost.waits, cost.transferred) == (6, 1, 0)
    assert cost.moved <= most_moved
    assert cost.peak < cost_of(torch.testing.assert_close, *pair).peak


def test_small_leaves_share_their_launches_and_the_wait():
    pairs = [noisy_pair(8 + number, [torch.float32, torch.float16][number % 2]) for number in range(200)]
    actual, expected = (dict(enumerate(side)) for side in zip(*pairs, strict=True))
    cost = cost_of(assert_close, actual, expected)
    assert (cost.launches, cost.waits, cost.transferred < SCALARS) == (17, 1, True)
    floats = [
        dict(list(side.items())[::2]) | dict(enumerate(list(side.values())[::2], 200))
        for side in (actual, expected)
    ]
    cost = cost_of(assert_close, *floats)
    assert (cost.launches, cost.waits) == (10, 1)

    actual[7] = actual[7] + 1
    cost = cost_of(assert_close, actual, expected, passes=False)
    assert cost.launches <= 60
    assert cost.waits <= 8
    assert ours(actual, expected) == theirs(actual, expected)


@pytest.mark.parametrize(("atol", "launches", "most_moved"), [(0, 2, 45 * MB), (1, 7, 300 * MB)])
def test_a_pass_of_integers(atol, launches, most_moved):
    expected = torch.arange(LARGE, dtype=torch.int32, device=DEVICE) * 500
    cost = cost_of(assert_close, expected + atol, expected, rtol=0, atol=atol)
    assert (cost.launches, cost.waits, cost.transferred) == (launches, 1, 0)
    assert cost.moved <= most_moved


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_pass_by_the_norm(dtype):
    cost = cost_of(assert_close, *noisy_pair(LARGE, dtype, noise=1e-2), max_rel_l2=2e-2)
    assert (cost.launches, cost.waits, cost.transferred) == (10 if dtype == torch.float32 else 12, 1, 0)
    assert cost.moved <= 450 * MB


@pytest.mark.parametrize(
    "options",
    [
        {"equal_nan": True},
        {"equal_nan": True, "max_ulps": 64},
        {"equal_nan": True, "max_rel_l2": 1e-3},
        {"equal_nan": True, "rtol": 0, "atol": 0, "max_mismatch_ratio": 0.9},
        {"mask": torch.arange(4096).to(DEVICE) > 0},
    ],
    ids=lambda options: "+".join(options),
)
def test_a_pass_that_no_screen_clears_stays_on_the_device(options):
    actual, expected = noisy_pair(4096)
    actual[0] = expected[0] = torch.nan
    actual[1] = expected[1] = -torch.inf
    assert cost_of(assert_close, actual, expected, **options).transferred < SCALARS


def test_a_pass_against_a_baseline_sends_only_sums():
    actual, expected = (side.view(256, 256) for side in noisy_pair(1 << 16, noise=1e-3))
    cost = cost_of(assert_close, actual, expected, baseline=actual.clone())
    assert cost.transferred < actual.nbytes / 8


def test_a_small_failure():
    pair = noisy_pair(16, noise=0.1)
    asserted, compared = (cost_of(function, *pair, passes=False) for function in (assert_close, compare))
    assert (asserted.launches, asserted.waits) == (34, 5)
    assert (compared.launches, compared.waits) == (20, 4)


@pytest.mark.parametrize("function", [assert_close, compare])
@pytest.mark.parametrize("fault", [lambda x: x * 1.5, lambda x: x.flip(0), lambda x: x.clamp(max=1)])
def test_a_large_failure_crosses_once(function, fault):
    actual, expected = noisy_pair(LARGE)
    cost = cost_of(function, fault(actual), expected, passes=False)
    assert 0 <= cost.transferred - 2 * actual.nbytes < SCALARS
    assert cost.seconds < 2.5e-3
    assert cost.peak <= 65 * MIB


def test_a_broadcast_crosses_as_what_it_stores():
    actual, expected = (side.expand(1 << 20, 64) for side in noisy_pair(64, noise=0.1))
    assert cost_of(assert_close, actual, expected, passes=False).transferred < 1024


@pytest.mark.parametrize(
    "options",
    [{}, {"max_rel_l2": 1e-3}, {"max_ulps": 2}, {"max_mismatches": 1}],
    ids=lambda each: "+".join(each),
)
@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.bfloat16, torch.complex128, torch.int64], ids=str)
def test_temporaries_stay_within_the_limit(dtype, options, monkeypatch):
    monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", MIB)
    actual, expected = (torch.full((128, 256), value).to(DEVICE, dtype).T for value in (8.0, 1.0))
    rows = list(actual), list(expected)
    for pair in (actual, expected), (rows[0][:40], rows[1][:40]):
        assert cost_of(assert_close, *pair, passes=False, rtol=1e-3, atol=1, **options).peak <= MIB


def test_a_kept_failure_or_report_holds_no_memory():
    with metered() as cost:
        with pytest.raises(AssertionError) as failure:
            assert_close(*noisy_pair(4096, noise=0.1))
        report = compare(*noisy_pair(4096, noise=0.1))
        gc.collect()
        assert cost.held == 0
    assert failure.value.__notes__
    assert report.failures


def test_a_variable_turns_the_screens_off(monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_DEVICE_SCREEN", "0")
    pair = noisy_pair(16)
    assert cost_of(assert_close, *pair).launches == cost_of(torch.testing.assert_close, *pair).launches
    assert cost_of(assert_close, *pair, max_rel_l2=0.1).transferred


def test_a_view_with_gaps_crosses_at_once_from_a_full_device():
    actual, expected = (side[::2] for side in noisy_pair(4096, noise=0.1))
    with metered(free_memory=0) as cost:
        assert not compare(actual, expected)
    assert cost.waits <= 8


def test_a_mask_and_a_negated_view_on_a_full_device():
    ones, mask = torch.ones(4).to(DEVICE), (torch.arange(4) < 2).to(DEVICE)
    nothing, negated = mask & False, torch.full((4,), -1j).to(DEVICE).conj().imag
    with metered(free_memory=0):
        assert_close(negated, ones, mask=mask)
        assert not compare(negated, torch.full((4,), -1.0), check_device=False)
        with pytest.raises(ValueError, match="leaves nothing"):
            assert_close(ones, ones, mask=nothing)
