"""The greatest error of each cell, against NumPy, on every back end."""

import numpy as np
import pytest
import torch

from tensorclose import compare
from tensorclose._metrics.error_map import NONFINITE_BIN, ErrorMap
from tensorclose._metrics.metrics import MAP_CELLS, bin_of

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(autouse=True)
def small_chunks(backend, monkeypatch):
    monkeypatch.setattr("tensorclose._backends.torch_ops.MEMORY_LIMIT", 4_000_000)


def noisy_pair(shape):
    """Errors of many sizes, so that neighbouring cells differ."""
    rng = np.random.default_rng(0)
    expected = rng.normal(size=shape)
    actual = expected + 1e-5 / rng.random(shape) ** 1.5 * (rng.random(shape) < 0.5)
    return torch.tensor(actual).float(), torch.tensor(expected).float()


def wanted_map(actual, expected, kept=True):
    errors = ((actual.double() - expected.double()).abs() * kept).reshape(-1, expected.shape[-1]).numpy()
    for axis, size in enumerate(errors.shape):
        errors = np.maximum.reduceat(errors, range(0, size, -(-size // MAP_CELLS)), axis)
    bins = np.zeros((MAP_CELLS, MAP_CELLS), int)
    for cell, error in np.ndenumerate(errors):
        bins[cell] = NONFINITE_BIN if np.isnan(error) else bin_of(error) if error else 0
    return ErrorMap.of(np.trim_zeros(bins.ravel(), "b"))


def metrics_of(actual, expected, **options):
    [finding] = compare(actual, expected, **options)._findings
    assert not finding.is_close
    return finding.metrics


@pytest.mark.parametrize(
    "shape",
    [(7,), (40_001,), (20, 30), (9000, 3), (150, 270), (3, 17_000), (5, 1, 70, 90), (300, 50, 3)],
    ids=str,
)
def test_against_numpy(shape):
    actual, expected = noisy_pair(shape)
    actual.view(-1)[5] = torch.nan
    backward = tuple(reversed(range(len(shape))))
    by_columns = actual.permute(backward).contiguous().permute(backward)
    for each in (actual, by_columns):
        assert metrics_of(each, expected).error_map == wanted_map(actual, expected)


def test_what_the_mask_drops_has_no_error():
    actual, expected = noisy_pair((70, 90))
    mask = torch.arange(90) % 7 < 3
    assert metrics_of(actual, expected, mask=mask).error_map == wanted_map(actual, expected, mask)


def test_a_leaf_that_fails_with_no_mismatch_has_a_map():
    expected = noisy_pair((40, 50))[1]
    baseline = expected + 1e-3 * expected.roll(1)
    # Each error is below the baseline's greatest, but their norm is far above its own.
    baseline[0, 0] += 0.02
    actual = expected + 0.01 * expected.roll(2).sign()
    for options in ({"max_rel_l2": 1e-5}, {"baseline": baseline}):
        metrics = metrics_of(actual, expected, **options)
        assert (metrics.mismatches, metrics.error_map) == (0, wanted_map(actual, expected))
