"""`baseline=`: emulated kernels, each of the four tests, and baselines that cannot serve."""

import dataclasses
import math
import re

import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tensorclose._backends import torch_ops
from tensorclose._base.dtypes import DTYPES
from tensorclose._objections import slice_sums
from tests.backends.test_torch_ops import Meter
from tests.objections.kernels import FAMILIES
from tests.outcomes import message, ours

DTYPES_OF_KERNELS = [torch.float32, torch.float16, torch.bfloat16]


def rounded(*shape, dtype=torch.bfloat16, seed=0):
    """An exact result, and the same rounded to nearest."""
    exact = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return exact, exact.to(dtype)


def failed_tests(actual, expected, baseline, **options):
    """The names of the tests that fail. The assertion and the report must agree on them."""
    outcome = ours(actual, expected, baseline=baseline, **options)
    report = compare(actual, expected, baseline=baseline, **options)
    names = re.findall(r"(\w+) test:", str(report))
    assert report.ok == (outcome is None) == (not names)
    assert names == re.findall(r"(\w+) test:", outcome[1] if outcome else "")
    return names


@pytest.mark.parametrize("dtype", DTYPES_OF_KERNELS, ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_correct_kernels_pass_and_bugs_fail(name, dtype):
    family = FAMILIES[name]
    for seed in range(3):
        arguments = family.arguments(dtype, seed)
        exact, baseline = (
            family.reference(*(each.double() for each in arguments)),
            family.reference(*arguments),
        )
        passing = {
            kernel
            for kernel, function in (family.correct | family.bugs).items()
            if ours(function(*arguments), exact, baseline=baseline) is None
        }
        assert passing == set(family.correct), seed


class TestEachTest:
    @pytest.fixture(autouse=True)
    def in_both_back_ends(self, backend, monkeypatch):
        monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 40_000)

    def test_the_baseline_itself_passes(self):
        exact, baseline = rounded(5, 40)
        assert failed_tests(baseline, exact, baseline) == []
        assert compare(baseline, exact, baseline=baseline).items[0].stats.mismatches == 0

    def test_norm(self):
        exact, baseline = rounded(2000)
        noise, _ = rounded(2000, seed=1)
        assert failed_tests((exact * (1 + 0.008 * noise)).bfloat16(), exact, baseline) == ["Norm"]

    def test_maximum(self):
        exact, baseline = rounded(3000)
        actual = baseline.clone()
        actual[77] += 0.1
        assert failed_tests(actual, exact, baseline) == ["Maximum"]
        assert "Mismatched elements: 1 / 3000" in message(actual, exact, baseline=baseline)
        assert "at index (77,)" in message(actual, exact, baseline=baseline)

    @pytest.mark.parametrize(
        ("index", "cuts"),
        [
            (np.s_[1], r"1, ., :"),
            (np.s_[:, 4], r"., 4, :"),
            (np.s_[..., 17], ":, :, 17"),
            ((2, 3), "2, 3, :"),
        ],
    )
    def test_a_slice_of_small_values(self, index, cuts, monkeypatch):
        exact, _ = rounded(3, 6, 20)
        exact[index] *= 1e-4
        actual = exact.clone()
        actual[index] *= 1.2
        for limit in (slice_sums._SLICES_IN_A_BAND, 4):
            monkeypatch.setattr(slice_sums, "_SLICES_IN_A_BAND", limit)
            assert failed_tests(actual.bfloat16(), exact, exact.bfloat16()) == ["Slice"]
            # A wrong index of one dimension may also be named by one of its rows.
            assert re.search(rf"in \[{cuts}\]", message(actual.bfloat16(), exact, baseline=exact.bfloat16()))

    def test_a_lucky_slice_of_the_baseline_is_no_limit(self):
        exact, _ = rounded(30, 40)
        noises = (1 + 1e-4 * rounded(30, 40, seed=seed)[0] for seed in (1, 2))
        actual, baseline = ((exact * noise).float() for noise in noises)
        baseline[7] = exact[7]
        assert failed_tests(actual, exact, baseline) == []

    def test_a_slice_of_zeros_may_hold_what_cancelling_leaves(self):
        exact, _ = rounded(10, 20)
        exact[0] = 0
        actual, baseline = exact.bfloat16(), exact.bfloat16()
        actual[0] = 1e-6
        assert failed_tests(actual, exact, baseline) == []
        actual[0] = 1e-4
        assert failed_tests(actual, exact, baseline) == ["Slice"]

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
    @pytest.mark.parametrize("fill", [-1e4, -1e9, -3e38])
    def test_masked_scores_hide_nothing(self, fill, dtype):
        scores, _ = rounded(6, 12)
        exact, wrong = (each.masked_fill(torch.arange(12) > 9, fill) for each in (scores, scores * 1.1))
        assert failed_tests(exact.to(dtype), exact, exact.to(dtype)) == []
        assert "Norm" in failed_tests(wrong.to(dtype), exact, exact.to(dtype))

    def test_bias(self):
        exact, baseline = rounded(40, 50)
        truncated = (exact.float().view(torch.int32) & -0x10000).view(torch.float32).bfloat16()
        assert failed_tests(truncated, exact, baseline) == ["Bias"]
        assert "toward zero" in message(truncated, exact, baseline=baseline)

    def test_rounding_passes_against_an_exact_baseline(self):
        assert failed_tests(torch.tensor(1 + 2**-23), torch.tensor(1.0).double(), torch.tensor(1.0)) == []
        assert failed_tests(torch.tensor(1 + 2**-20), torch.tensor(1.0).double(), torch.tensor(1.0))

    def test_the_factor(self):
        exact, _ = rounded(500)
        baseline, actual = (exact * (1 + size * rounded(500, seed=1)[0]) for size in (1e-6, 3e-6))
        assert "3 times the baseline's" in message(actual, exact, baseline=baseline)
        assert failed_tests(actual, exact, baseline, baseline_factor=4) == []

    @pytest.mark.parametrize("size", [1e-300, 1e-160, 1e160, 4e307])
    def test_extreme_magnitudes(self, size):
        exact, noise = rounded(100)[0] * size, rounded(100, seed=1)[0]
        baseline = exact * (1 + 1e-9 * noise)
        assert failed_tests(exact * (1 - 1e-9 * noise), exact, baseline) == []
        for actual in (exact * (1 + 1e-8 * noise), -exact):
            assert failed_tests(actual, exact, baseline) == ["Norm", "Maximum"]

    def test_complex_numbers(self):
        exact = torch.view_as_complex(rounded(20, 20, 2)[0])
        baseline = exact.to(torch.complex64)
        assert failed_tests(baseline.clone(), exact, baseline) == []
        assert "Norm" in failed_tests(baseline.conj(), exact, baseline)
        assert "Norm" in failed_tests(baseline.real, exact, baseline, check_dtype=False)

    @pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
    def test_nan_and_infinity(self, special):
        exact, baseline = rounded(50)
        actual = baseline.clone()
        actual[3] = special
        assert "NaN or infinities: 1" in message(actual, exact, baseline=baseline, equal_nan=True)
        exact[3] = baseline[3] = special
        assert_close(actual, exact, baseline=baseline, equal_nan=True)
        assert (ours(actual, exact, baseline=baseline) is None) == math.isinf(special)
        assert "Norm" in failed_tests(actual * 2, exact, baseline, equal_nan=True)

    def test_a_mask(self):
        exact, baseline = rounded(4, 30)
        actual, mask = baseline.clone(), torch.arange(30) < 20
        actual[:, 20:], baseline[:, 25:] = 9, torch.nan
        assert failed_tests(actual, exact, baseline, mask=mask) == []
        actual[0, 19] += 1
        assert "Maximum" in failed_tests(actual, exact, baseline, mask=mask)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (40, 1), (1, 40), (2, 1, 20, 1), (17, 300), (300, 3)])
def test_shapes_and_libraries(shape):
    exact, baseline = rounded(*shape, dtype=torch.float16)
    for convert in (lambda x: x, torch.Tensor.numpy, lambda x: x.numpy().copy(order="F")):
        sides = [convert(side) for side in (baseline, exact, baseline * 1.1)]
        assert failed_tests(sides[0], sides[1], sides[0]) == []
        assert bool(failed_tests(sides[2], sides[1], sides[0])) == bool(exact.numel())


def test_the_baseline_has_the_structure_of_expected():
    @dataclasses.dataclass
    class Output:
        logits: object
        rest: object

    def result(logits, loss, steps=3):
        return Output(logits, {"loss": [loss], "steps": torch.tensor(steps), "done": True, "cache": None})

    exact, baseline = rounded(20)
    expected, trusted = result(exact, 0.5), result(baseline, 0.5001)
    assert_close(result(baseline, 0.4999), expected, baseline=trusted)
    assert "['loss'][0]" in message(result(baseline, 0.499), expected, baseline=trusted)
    assert "['steps']" in message(result(baseline, 0.5, steps=4), expected, baseline=trusted)


def test_actual_has_the_dtype_of_the_baseline():
    exact, baseline = rounded(20)
    assert "torch.float32 != torch.bfloat16" in message(baseline.float(), exact, baseline=baseline)
    assert_close(baseline.float(), exact, baseline=baseline, check_dtype=False)


def test_other_criteria_hold_too():
    exact, baseline = rounded(200)
    assert message(baseline, exact, baseline=baseline, rtol=1e-4, atol=0)
    assert message(baseline, exact, baseline=baseline, max_rel_l2=1e-4)
    assert message(baseline * 1.1, exact, baseline=baseline, rtol=1, atol=1, max_mismatches=200)


def test_a_baseline_that_cannot_serve_is_refused_by_name():
    exact, baseline = rounded(20)
    for given, text in [
        ({}, "lacks this item"),
        (baseline, "lacks this item"),
        ({"w": None}, "must be an array"),
        ({"w": baseline[:5]}, r"has the shape \(5,\)"),
        ({"w": baseline / 0}, "NaN or infinite where expected is finite"),
        ({"w": baseline * 0.5}, "even zeros would pass"),
        ({"w": exact * 1e200}, "even zeros would pass"),
        ({"w": baseline.to("meta")}, "meta device"),
    ]:
        for function in (assert_close, compare):
            with pytest.raises(ValueError, match=f"(?s){text}.*\\['w'\\]"):
                function({"w": baseline}, {"w": exact}, baseline=given, check_dtype=False)


def test_invalid_options_and_arrays():
    exact, baseline = rounded(4, 4)
    for factor in (-1, math.nan, math.inf):
        assert ours(baseline, exact, baseline=baseline, baseline_factor=factor)[0] is ValueError
    assert "needs an elementwise rule" in ours(baseline, exact, baseline=baseline, max_mismatches=1)[1]
    masked = np.ma.masked_less(exact.numpy(), 0)
    for sides in ([exact.to_sparse()] * 3, [exact.numpy(), exact.numpy(), masked]):
        assert "need plain, dense arrays" in ours(*sides[:2], baseline=sides[2])[1]


def test_a_list_of_numbers_may_change_after_the_call():
    baseline = [1.001]
    assert_close([1.001], [1.0], baseline=baseline)
    baseline[0] = 1.2
    assert message([1.1], [1.0], baseline=[1.001])


def test_causes_are_found_under_the_baselines_noise():
    def kinds(actual):
        return [cause.kind for cause in compare(actual, exact, baseline=baseline).items[0].causes]

    left, right = FAMILIES["product"].arguments(torch.bfloat16, 0)
    exact, baseline = left.double() @ right.double(), left @ right
    assert kinds(torch.cat([baseline[:64], 0 * baseline[64:]])) == ["zeros", "region"]
    assert kinds(baseline * 2) == ["scaled"]
    assert kinds((exact * (1 + 0.008 * rounded(70, 90)[0])).bfloat16()) == ["precision"]


def test_memory_is_bounded_on_a_device(monkeypatch):
    monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 1 << 20)
    exact, baseline = rounded(100, 200)
    with Meter(exact, baseline) as meter:
        assert_close(baseline, exact, baseline=baseline)
    assert 0 < meter.peak <= torch_ops.MEMORY_LIMIT


@pytest.mark.parametrize("name", [name for name in DTYPES if name.startswith(("float", "bfloat"))])
def test_the_least_normal_value_of_each_float(name):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    dtype = DTYPES[name]
    if dtype.is_long_double or dtype.is_opaque_in_torch or not (dtype.in_numpy or hasattr(ml_dtypes, name)):
        pytest.skip("ml_dtypes has no such float")
    assert ml_dtypes.finfo(getattr(ml_dtypes, name, name)).minexp == dtype.least_exponent
