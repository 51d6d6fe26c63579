"""Planted bugs get their cause, and unrelated data gets none."""

import math

import numpy as np
import pytest
import torch

from tensorclose import compare
from tensorclose._backends.kernel import Kernel
from tests.outcomes import theirs
from tests.parity.data import generator

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(autouse=True)
def small_chunks(backend, monkeypatch):
    monkeypatch.setattr("tensorclose._backends.torch_ops.MEMORY_LIMIT", 2_000_000)


def random(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=generator(seed), dtype=torch.float64).to(dtype)


def causes(actual, expected, **options):
    [item] = compare(actual, expected, **options).items
    return {cause.kind: cause.text for cause in item.causes}


def spoiled(tensor, box, value=None):
    copy = tensor.clone()
    copy[box] = random(*copy[box].shape, seed=9).to(copy.dtype) + 9 if value is None else value
    return copy


BUGS = {
    "transposed": (lambda t: t.transpose(-1, -2).contiguous(), "transposed", "transposed"),
    "flattened": (lambda t: t.flatten(), "reshaped", "reshaped to"),
    "unsqueezed": (lambda t: t[None], "reshaped", "size 1"),
    "broadcast": (lambda t: t.expand(3, *t.shape), "reshaped", "broadcast to (3,"),
    "scaled up": (lambda t: t * 8, "scaled", "by 8."),
    "scaled down": (lambda t: t / 8, "scaled", "by 0.125 (1 / 8)."),
    "negated": (lambda t: -t, "scaled", "by -1."),
    "offset": (lambda t: t - 2, "offset", "minus 2."),
    "shifted right": (lambda t: t.roll(1, -1), "shifted", "by 1 along"),
    "shifted up": (
        lambda t: spoiled(t.roll(-3, -2), (..., slice(-3, None), slice(None))),
        "shifted",
        "by -3 along",
    ),
    "row": (lambda t: spoiled(t, (..., 5, slice(None))), "region", "one row"),
    "last column": (lambda t: spoiled(t, (..., -1)), "region", "the last column"),
    "last tile": (
        lambda t: spoiled(t, (..., slice(64, None))),
        "region",
        "64:104], the last partial block of 64",
    ),
    "every fourth": (lambda t: spoiled(t, (..., slice(1, None, 4))), "region", "regular stride of 4"),
    "unwritten": (lambda t: spoiled(t, (..., slice(40, None)), 0), "zeros", "0 at every mismatch"),
    "all zeros": (torch.zeros_like, "zeros", "Actual is all zeros"),
    "nan": (lambda t: spoiled(t, (..., 2, 3), math.nan), "nonfinite", "in actual at"),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("shape", [(104, 104), (2, 20, 104)], ids=str)
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug(bug, shape, dtype):
    plant, kind, phrase = BUGS[bug]
    expected = random(*shape, dtype=dtype)
    found = causes(plant(expected), expected)
    assert phrase in found.get(kind, ""), found
    assert set(found) <= {kind, "region"}


@pytest.mark.parametrize("bug", ["transposed", "scaled up", "offset", "shifted right", "flattened", "row"])
def test_in_numpy_and_in_integers(bug):
    plant, kind, phrase = BUGS[bug]
    expected = (random(30, 30) * 1000).long()
    assert phrase in causes(plant(expected).numpy(), expected.numpy())[kind]


def test_a_permutation_and_a_complex_scale():
    expected = random(4, 4, 4, 3)
    assert causes(expected.permute(2, 0, 1, 3), expected) == {
        "transposed": "Actual is expected permuted by (2, 0, 1, 3)."
    }
    spectrum = torch.fft.fft(random(64))
    assert "(1 / 8)" in causes(torch.fft.fft(random(64), norm="ortho"), spectrum)["scaled"]


@pytest.mark.parametrize(
    "narrow", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2], ids=str
)
def test_rounding(narrow):
    expected = random(50, 9)
    wanted = {"rounded": f"Equal after rounding to {str(narrow).removeprefix('torch.')}."}
    assert causes(expected.to(narrow), expected) == wanted
    assert causes(expected.to(narrow).float(), expected) == wanted
    assert causes(expected, expected.to(narrow).float()) == wanted
    assert "rounded" not in causes(spoiled(expected.to(narrow).float(), (49, 8), expected[49, 8]), expected)


def test_a_rounded_transposition():
    expected = random(20, 30)
    assert "to the precision of bfloat16" in causes(expected.t().bfloat16().float(), expected)["transposed"]


def test_a_real_matmul():
    left, right = random(60, 2000), random(2000, 70, seed=1)
    reference = (left.double() @ right.double()).float()
    text = causes(left @ right, reference)["noise"]
    atol = float(text.split("atol=")[1].split()[0])
    assert compare(left @ right, reference, rtol=1.3e-6, atol=atol)
    assert list(causes(left @ right * 8, reference)) == ["scaled"]


@pytest.mark.parametrize("bug", ["transposed", "scaled up", "offset", "shifted right", "flattened"])
def test_one_exception_refutes_a_cause(bug):
    plant, kind, _ = BUGS[bug]
    expected = random(104, 104)
    actual = plant(expected).clone()
    actual.view(-1)[-50] += 0.3
    assert kind not in causes(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_unrelated_data_gets_no_cause(dtype):
    for seed, shape in enumerate(
        [(), (2,), (3,), (4,), (16,), (2, 2), (3, 3), (8, 8), (5, 5, 5), (40, 60)] * 4
    ):
        actual, expected = ((random(*shape, seed=seed + side) * 1000).to(dtype) for side in (0, 100))
        assert causes(actual, expected) == {}
        # One pair of scalars is close in bfloat16 by chance, and then only the shapes do differ.
        wanted = ["reshaped"] if theirs(actual, expected) is None else []
        assert list(causes(actual.reshape(1, -1), expected.flatten())) == wanted
        scattered = torch.where(torch.rand(shape, generator=generator(seed)) < 0.1, actual, expected)
        assert all(not item.causes for item in compare(scattered, expected).items)


@pytest.mark.parametrize(("dtype", "huge"), [(torch.float32, -1e9), (torch.float16, -1e4)], ids=str)
def test_huge_values_do_not_excuse_the_others(dtype, huge):
    actual, expected = random(2, 16, 16, dtype=dtype)
    future = torch.ones(16, 16).triu(1).bool()
    expected = expected.masked_fill(future, huge)
    assert causes(actual.masked_fill(future, huge), expected) == {}
    assert causes(actual.masked_fill(future, 2 * huge), expected) == {}
    assert causes(*(spoiled(random(1000, dtype=dtype, seed=n), 0, n * huge) for n in (2, 1))) == {}


@pytest.mark.parametrize("options", [{"max_rel_l2": 1e-3}, {"bitwise": True}, {}], ids=str)
def test_tiny_values_do_not_match_in_every_arrangement(options):
    actual, expected = random(2, 8, 8) * 1e-6
    assert causes(actual, expected, **options) == {}
    assert causes(actual[:4], expected[:, :4], **options) == {}
    assert causes(actual.flatten(), expected, **options) == {}
    assert list(causes(expected[:4].T, expected[:4], **options)) == ["transposed"]


@pytest.mark.parametrize(
    ("dtype", "fault"), [(torch.float32, 0.01), (torch.bfloat16, 1), (torch.float16, 5)], ids=str
)
def test_a_fault_among_masked_scores_is_not_noise(dtype, fault):
    future = torch.ones(64, 64).triu(1).bool()
    expected = random(64, 64).masked_fill(future, -1e4)
    actual = (expected * (1 + 1e-7 * random(64, 64, seed=1))).to(dtype)
    actual[40:, :10] += fault
    assert "[40:64, 0:10]" in causes(actual, expected, check_dtype=False)["region"]
    assert causes(expected.masked_fill(future, torch.finfo(torch.float32).min), expected) == {}


def test_what_agrees_as_it_stands_is_not_rearranged():
    for same in (torch.full((4, 4), math.nan), spoiled(torch.eye(4), (1, 1), math.nan)):
        assert list(causes(same, same)) == ["nonfinite"]
    assert causes(spoiled(torch.eye(4), (0, 3), -0.0), torch.eye(4), bitwise=True) == {}
    symmetric = (random(32, 32) + random(32, 32).T) * 1e-4
    assert causes(symmetric + random(32, 32, seed=1) * 2e-6, symmetric, max_rel_l2=1e-3) == {}


def test_huge_integers_have_only_an_exact_offset():
    times, jitter = torch.arange(100) + 17 * 10**14, torch.arange(100) * 37 % 200 + 1000
    assert causes(times + jitter, times) == causes(times * 1000 + jitter, times * 1000) == {}
    assert causes(times * 1000 + 7, times * 1000) == {"offset": "Actual is expected plus 7."}


@pytest.mark.parametrize(
    ("dtype", "spread"), [(torch.float32, 1e-3), (torch.float16, 0.01), (torch.bfloat16, 0.02)], ids=str
)
def test_clustered_values_tell_an_offset_from_a_scale(dtype, spread):
    weight = (1 + spread * random(4096)).to(dtype)
    assert list(causes(weight + 0.25, weight)) == list(causes(weight + 1, weight)) == ["offset"]
    assert list(causes(weight * 1.25, weight)) == list(causes(weight * 2, weight)) == ["scaled"]


def test_timestamps_tell_an_offset_from_a_scale():
    times, jitter = (torch.arange(100) + 17 * 10**8) * 10**9, torch.arange(100) * 370_001 % 10**6
    assert causes(times + 10**10, times) == {"offset": "Actual is expected plus 10000000000."}
    assert causes(times + 10**10 + jitter, times) == {}
    assert list(causes(times * 2, times)) == ["scaled"]


def test_a_fault_in_the_zeros_of_a_mask_is_not_noise():
    future = torch.ones(64, 64).triu(1)
    assert list(causes(spoiled(future * (64 - 1e9), (63, slice(8)), -5000), future * -1e9)) == [
        "zeros",
        "region",
    ]


def test_what_a_cause_says_is_exact():
    values = random(64)
    assert (
        "passes" not in causes(values.nextafter(2 * values), values, rtol=0, atol=1, max_rel_l2=1e-9)["noise"]
    )
    assert list(causes(torch.zeros(64), torch.ones(64))) == ["zeros"]
    assert causes(values + 1000.4, values) == {"offset": "Actual is expected plus 1000.4."}


def test_similar_values_are_not_renamed():
    integers = torch.tensor([[1000, 2000, 3000], [1005, 1990, 3011]])
    for actual, expected in (integers, random(2, 64) * 1e-8, 1 + random(2, 64) * 1e-3):
        assert not any(item.causes for item in compare({"a": actual}, {"b": expected}).items)


def test_renamed():
    expected = {f"layer{n}.weight": random(4, 4, seed=n) for n in range(40)} | {"gone": random(4, 4, seed=77)}
    actual = {f"module.{name}": tensor.bfloat16() for name, tensor in expected.items() if name != "gone"}
    actual["new"] = np.ones((4, 4))
    explained = {
        item.path[0]: [cause.text for cause in item.causes] for item in compare(actual, expected).items
    }
    for n in range(40):
        assert explained[f"layer{n}.weight"] == [
            f"Renamed: actual has these values under module.layer{n}.weight."
        ]
    assert explained["gone"] == explained["new"] == []


def test_many_equal_dimensions_are_not_read_once_for_each_order(monkeypatch):
    read, is_close = [], Kernel.is_close

    def counted(self, operands, tolerance):
        read.append(operands.expected.numel())
        return is_close(self, operands, tolerance)

    monkeypatch.setattr(Kernel, "is_close", counted)
    for side in (0, 1):
        sides = torch.ones(2, *[2] * 16).unbind()
        sides[side].view(-1)[-2] = 1.5
        assert compare(*sides).items[0].causes == ()
    assert sum(read) <= 4 * 2**16


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy])
@pytest.mark.parametrize("seed", range(10))
def test_noise_of_complex_values(seed, convert):
    left, right = (
        torch.complex(random(32, 32, seed=seed + n), random(32, 32, seed=seed + n + 100)) for n in (0, 50)
    )
    exact = (left.cdouble() @ right.cdouble()).cfloat()
    [item] = compare(convert(left @ right), convert(exact), rtol=0, atol=0).items
    assert [cause.kind for cause in item.causes] == ["noise"]


def test_a_complex_value_without_a_modulus_has_no_cause():
    actual, expected = torch.tensor([[1.5e308 + 1.5e308j, 1, 2, 3], [1, 2, 3, 4]], dtype=torch.complex128)
    assert compare(actual, expected).items[0].causes == ()


@pytest.mark.parametrize("backend", ["kernel"], indirect=True)
def test_noise_in_a_large_tensor_is_confirmed_on_every_element():
    def kinds(actual, expected):
        return [cause.kind for cause in compare(actual.bfloat16(), expected.bfloat16()).items[0].causes]

    expected = random(1201, 1024)
    actual = expected + 4e-3 * random(1201, 1024, seed=1)
    assert kinds(actual, expected) == ["noise"]
    wrong = actual.clone()
    wrong[700, 500] += 0.5
    assert "noise" not in kinds(wrong, expected)
    # Masked scores raise the typical value so far that the wrong element would fit.
    wrong[:, 512:] = expected[:, 512:] = -1e4
    assert "noise" not in kinds(wrong, expected)


def test_a_few_rows_are_no_stride():
    expected, generator = random(60, 30), torch.Generator().manual_seed(0)
    for _ in range(60):
        rows = torch.randperm(60, generator=generator)[:3]
        assert "stride" not in causes(spoiled(expected, rows), expected).get("region", ""), rows


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: weights + 0.01 * random(64, 64, seed=1).sign(),
        lambda weights: weights + 0.004,
        lambda weights: weights * 1.004,
        lambda weights: (weights.view(torch.int32) & -0x10000).view(torch.float32),
    ],
    ids=["an optimiser's step", "an offset of half a step", "a scale of half a step", "truncation"],
)
def test_a_real_change_in_bfloat16_is_not_noise(change):
    weights = random(64, 64)
    assert "noise" not in causes(change(weights).bfloat16(), weights.bfloat16(), rtol=0, atol=0)
