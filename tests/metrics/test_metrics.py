"""The metrics of a report, against a plain float64 NumPy reference, on both back ends."""

import math

import numpy as np
import pytest
import torch

from tensorclose import compare
from tensorclose.pairs import default_tolerances
from tests.outcomes import ours
from tests.parity import data

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(autouse=True)
def small_chunks(backend, monkeypatch):
    monkeypatch.setattr("tensorclose._backends.torch_ops.MEMORY_LIMIT", 200_000)


def stats_of(actual, expected, **options):
    [item] = compare(actual, expected, **options).items
    return item.stats


def noisy_pair(dtype, shape, seed):
    rng = data.generator(seed)
    source = torch.complex128 if dtype.is_complex else torch.float64
    expected = torch.randn(shape, dtype=source, generator=rng) * 50
    actual = expected + torch.randn(shape, dtype=source, generator=rng) * 9 * (
        torch.rand(shape, generator=rng) < 0.1
    )
    if expected.numel() > 9:
        expected.view(-1)[1] = 0
        if dtype.is_floating_point and seed % 2:
            actual.view(-1)[[3, 7]] = torch.tensor([math.nan, math.inf], dtype=source)
            expected.view(-1)[7] = math.inf
    return actual.to(dtype), expected.to(dtype)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("shape", [(), (1,), (700,), (45, 70), (3, 1, 40, 5), (300, 2)], ids=str)
@pytest.mark.parametrize("dtype", [*data.FLOATS, torch.complex64, torch.int16, torch.int64], ids=str)
def test_against_numpy(dtype, shape, masked):
    for seed in (0, 1):
        actual, expected = noisy_pair(dtype, shape, seed)
        mask = (
            torch.rand(shape[-1:], generator=data.generator(2)) < 0.7
            if masked
            else torch.ones((), dtype=bool)
        )
        mask.view(-1)[0] = True
        rtol, atol = default_tolerances(dtype)
        kept = mask.expand(shape).numpy()
        failed = ~torch.isclose(actual, expected, rtol, atol).numpy() & kept
        a, e = (
            side.to(torch.complex128 if dtype.is_complex else torch.float64).numpy()
            for side in (actual, expected)
        )
        finite = np.isfinite(a) & np.isfinite(e) & kept
        with np.errstate(all="ignore"):
            errors = np.where(finite, abs(a - e), -1)
            relative = np.where(finite & (e != 0), errors / abs(e), -1)

        if len(shape) == 2:
            actual = actual.t().contiguous().t()
        stats = stats_of(actual, expected, mask=mask if masked else None)
        assert (stats.numel, stats.mismatches) == (kept.sum(), failed.sum())
        assert stats.nonfinite_mismatches == (failed & ~finite).sum()
        assert (stats.max_abs, stats.max_rel) == pytest.approx((errors.max(), relative.max()), rel=1e-14)
        assert stats.max_abs_index == np.unravel_index(errors.argmax(), shape)
        assert stats.max_rel_index == np.unravel_index(relative.argmax(), shape)
        norm = np.linalg.norm
        assert stats.rel_l2 == pytest.approx(norm(errors[finite]) / norm(e[finite]), rel=1e-12)
        assert stats.cosine == pytest.approx(
            np.vdot(a[finite], e[finite]).real / norm(a[finite]) / norm(e[finite])
        )
        assert stats.snr_db == (pytest.approx(-20 * math.log10(stats.rel_l2)) if stats.rel_l2 else math.inf)
        assert sum(count for *_, count in stats.histogram) == finite.sum()
        for low, high, count in stats.histogram:
            assert count == ((errors >= low) & ((errors < high) | (errors == low))).sum()

        candidates = [index for index in np.ndindex(shape) if finite[index] or failed[index]]
        worst = sorted(candidates, key=lambda i: (bool(finite[i]), not failed[i], -errors[i], i))[:5]
        assert [index for index, *_ in stats.worst] == worst
        np.testing.assert_equal([values for _, *values in stats.worst], [[a[i], e[i]] for i in worst])
        if not failed.any():
            assert (stats.region, stats.mismatch_map) == (None, None)
        elif shape:
            assert stats.region == tuple(slice(along.min(), along.max() + 1) for along in failed.nonzero())
            grid = failed.reshape(-1, shape[-1]).astype(int)
            for axis, size in enumerate(grid.shape):
                grid = np.add.reduceat(grid, range(0, size, -(-size // 32)), axis)
            assert np.array_equal(stats.mismatch_map, grid)


@pytest.mark.parametrize("dtype", [*data.FLOATS, torch.complex64, torch.int32], ids=str)
def test_passing_atol_passes_and_is_tight(dtype):
    for seed in range(0, 24, 2):
        actual, expected = noisy_pair(dtype, (60,), seed)
        for rtol in (0, 0.01):
            atol = stats_of(actual, expected, rtol=rtol, atol=0).passing_atol
            assert atol == float(f"{atol:.1e}")
            assert ours(actual, expected, rtol=rtol, atol=atol) is None
            assert atol == 0 or ours(actual, expected, rtol=rtol, atol=0.89 * atol) is not None


def test_passing_atol_at_the_edges():
    assert stats_of(torch.tensor([1.5]), torch.tensor([1.0]), rtol=0, atol=0).passing_atol == 0.5
    assert stats_of(torch.tensor([9.95]), torch.tensor([0.0])).passing_atol == 10
    assert stats_of(torch.tensor([math.nan, 2]), torch.ones(2)).passing_atol is None
    assert stats_of(torch.tensor([6e4]).half(), torch.tensor([-6e4]).half()).passing_atol is None


@pytest.mark.parametrize("dtype", [*data.FLOATS, torch.float8_e4m3fn], ids=str)
def test_ulps(dtype):
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    tiny, zero = torch.tensor([[3], [0]], dtype=bits).view(dtype)
    negated = lambda tensor: (tensor.view(bits) ^ torch.iinfo(bits).min).view(dtype)  # noqa: E731
    assert stats_of(zero, negated(zero)).max_ulps == 0
    assert stats_of(tiny, negated(tiny)).max_ulps == 6
    largest = torch.tensor([torch.finfo(dtype).max], dtype=torch.float64).to(dtype)
    assert stats_of(largest, negated(largest)).max_ulps == 2 * largest.view(bits).item()
    assert stats_of(tiny, tiny.double() if dtype != torch.float64 else tiny.float()).max_ulps is None


@pytest.mark.parametrize("magnitude", [1e-320, 1e-200, 1e200, 8e307])
def test_norms_neither_overflow_nor_underflow(magnitude):
    expected = torch.full((600,), magnitude, dtype=torch.float64)
    stats = stats_of(-2 * expected, expected)
    assert (stats.rel_l2, stats.cosine) == pytest.approx((3, -1))


def test_integers_beyond_a_double():
    stats = stats_of(torch.tensor([2**62 + 1, 5]), torch.tensor([2**62, 5]))
    assert (stats.mismatches, stats.max_abs, stats.worst[0]) == (1, 1, ((0,), 2**62 + 1, 2**62))


def test_nothing_finite_and_nothing_at_all():
    stats = stats_of(torch.full((3,), math.nan), torch.ones(3))
    assert (stats.nonfinite_mismatches, stats.max_abs, stats.rel_l2, stats.cosine) == (3, None, None, None)
    assert stats_of(torch.ones(0, 3), torch.ones(0, 3)).numel == 0


def test_a_huge_broadcast_is_not_walked():
    stats = stats_of(torch.tensor([1.0, 2]).expand(2**50, 2), torch.ones(2).expand(2**50, 2))
    assert (stats.numel, stats.mismatches, stats.region) == (2**51, 2**50, (slice(0, 2**50), slice(1, 2)))
    assert stats.rel_l2 == pytest.approx(math.sqrt(0.5))


def test_threads_change_nothing(backend, monkeypatch):
    if backend != "kernel":
        pytest.skip("only the kernel has threads of its own")
    actual, expected = noisy_pair(torch.float32, (1500, 1100), seed=1)
    reports = set()
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("TENSORCLOSE_NUM_THREADS", threads)
        reports.add(str(compare(actual, expected).to_dict()))
    assert len(reports) == 1
