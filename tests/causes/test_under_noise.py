"""Bugs on top of real rounding noise get their name, and what has none gets no cause."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tensorclose import assert_close, compare
from tensorclose._causes import pieces
from tests.objections.kernels import FAMILIES, changed, product_in_blocks

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def factors(*shape):
    return 1.5 + random(*shape, seed=7).tanh()


def in_tiles(result):
    for rows, columns in [(0, 32), (16, 80), (48, 0)]:
        result = changed(result, np.s_[rows : rows + 16, columns : columns + 16], lambda x: x + 20)
    return result


def causes(actual, expected, **options):
    report = compare(actual, expected, **options)
    assert not report.ok
    return {cause.kind: cause.text for item in report.failures for cause in item.causes}


# What each bug does to a right result in float32, its kind, and a part of its sentence.
BUGS = {
    "a scale": (lambda y: y * 0.6, "scaled", "by 0.6"),
    "a scale of 1.02": (lambda y: y * 1.02, "scaled", "by 1.02"),
    "an offset": (lambda y: y + 0.3, "offset", "plus 0."),
    "a factor for each row": (lambda y: y * factors(96, 1), "scaled", "each row"),
    "a factor for each column": (lambda y: y * factors(96), "scaled", "each column"),
    "a bias for each column": (lambda y: y + 3 * random(96), "offset", "each column"),
    "groups of columns": (lambda y: y * factors(3).repeat_interleave(32), "scaled", "group of 32 columns"),
    "groups in a row": (
        lambda y: y * factors(96, 3).repeat_interleave(32, 1),
        "scaled",
        "32 values in a row",
    ),
    "blocks": (lambda y: y * factors(3, 3).kron(torch.ones(32, 32)), "scaled", "block of 32 by 32"),
    "transposed": (lambda y: y.T, "transposed", "transposed"),
    "a batch that repeats its first": (
        lambda y: changed(y, np.s_[24:], lambda x: y[:24].repeat(3, 1)),
        "region",
        "[24:96, :]",
    ),
    "shifted": (lambda y: y.roll(1, 1), "shifted", "by 1 along dim 1"),
    "reversed": (lambda y: y.flip(0), "permuted", "dim 0 reversed"),
    "interleaved": (lambda y: torch.stack(y.chunk(2, 1), -1).flatten(1), "permuted", "dim 1 interleaved"),
    "in halves": (lambda y: torch.cat([y[:, ::2], y[:, 1::2]], 1), "permuted", "dim 1 in two halves"),
    "rows in any order": (lambda y: y[random(96).argsort()], "permuted", "dim 0 in another order"),
    "two rows exchanged": (
        lambda y: y[[0, 2, 1, *range(3, 96)]],
        "permuted",
        "from index 1 on it has 2, 1, 3",
    ),
    "cut off above": (lambda y: y.clamp(max=20), "clamped", "cut off above at 20."),
    "cut off on both sides": (lambda y: y.clamp(-16, 24), "clamped", "below at -16 and above at 24"),
    "padded": (lambda y: functional.pad(y, (0, 0, 0, 32)), "padded", "32 more at the end of dim 0"),
    "cropped": (lambda y: y[:, :90], "padded", "6 fewer at the end of dim 1"),
    "a wrong row": (lambda y: changed(y, 20, lambda x: x + 9), "region", "[20, :], one row"),
    "no last tile": (lambda y: changed(y, np.s_[:, 64:], torch.zeros_like), "zeros", "0 at every mismatch"),
    "three tiles": (in_tiles, "region", "3 tiles, each one block of 16 by 16: [0:16, 32:48]"),
}


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_product(bug, dtype, has_baseline):
    plant, kind, phrase = BUGS[bug]
    left, right = random(96, 200).to(dtype), random(200, 96, seed=1).to(dtype)
    actual = plant(product_in_blocks(left.float(), right.float())).to(dtype)
    # The reference rounds each of its two halves, so it has noise beyond that of the result's own rounding.
    trusted = left[:, :100] @ right[:100] + left[:, 100:] @ right[100:]
    if has_baseline:
        found = causes(actual, left.double() @ right.double(), baseline=trusted)
    else:
        found = causes(actual, trusted)
    assert phrase in found.get(kind, ""), found
    assert found.keys() <= {kind, "region"}


@pytest.mark.parametrize(
    "bug", [name for name, (_, kind, _) in BUGS.items() if kind not in ("region", "zeros")]
)
def test_one_exception_refutes_a_cause_in_any_piece(bug, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ELEMENTS", 1000)
    plant, kind, _ = BUGS[bug]
    expected = 14 * random(96, 96)
    actual = plant(expected).clone()
    assert kind in causes(actual.bfloat16(), expected.bfloat16())
    actual[89, 77] += 9 if actual[89, 77] < 0 else -9
    assert kind not in causes(actual.bfloat16(), expected.bfloat16())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_emulated_bugs_are_not_noise_and_correct_kernels_are_nothing_else(name, dtype):
    family = FAMILIES[name]
    arguments = family.arguments(dtype, seed=0)
    expected = family.reference(*arguments)
    for kernel, function in (family.correct | family.bugs).items():
        kinds = {cause.kind for cause in compare(function(*arguments), expected).items[0].causes}
        assert kinds <= {"noise"} if kernel in family.correct else "noise" not in kinds, kernel


def quantized(weights):
    steps = weights.abs().amax(-1, keepdim=True) / 127
    return (weights / steps).round() * steps


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "change",
    [
        quantized,
        lambda weights: weights + 0.01 * random(64, 64, seed=1).sign(),
        lambda weights: weights + 3e-4 * random(64, 64, seed=1).sign(),
        lambda weights: weights + 0.005 * random(64, 4, seed=1) @ random(4, 64, seed=2),
        lambda weights: random(64, 64, seed=1),
        lambda weights: weights.flatten()[random(4096).argsort()].view(64, 64),
        lambda weights: weights.tanh(),
    ],
    ids=["8 bits", "a step", "a small step", "LoRA", "unrelated", "shuffled", "another function"],
)
def test_a_real_change_has_no_cause(change, dtype):
    weights = random(64, 64)
    actual, expected = change(weights).to(dtype), weights.to(dtype)
    # What is lost in the rounding of the dtype cannot be told from it.
    is_lost = (actual - expected).float().norm() < 0.65 * torch.finfo(dtype).eps * weights.norm()
    assert causes(actual, expected, rtol=0, atol=0).keys() <= ({"noise"} if is_lost else set())


def test_cells_that_fit_whatever_went_wrong_are_no_cause():
    for actual, expected in [
        (random(40).diag(), random(40, seed=1).diag()),
        (random(40, 1).expand(40, 40), random(40, 1, seed=1).expand(40, 40)),
        (torch.ones(512), 1 + 0.012 * random(512)),
    ]:
        assert causes(actual, expected) == {}


def test_signs_of_columns_and_factors_of_channels():
    vectors = random(10, 10).double()
    assert "each column, from -1 to 1" in causes(vectors * random(10).sign(), vectors)["scaled"]
    images = random(2, 3, 8, 8)
    assert "each index of dim 1" in causes(images * factors(3, 1, 1), images)["scaled"]


def test_noise_of_a_result_that_was_upcast():
    left, right = random(64, 256), random(256, 48, seed=1)
    assert "by 1.66" in causes((left.bfloat16() @ right.bfloat16()).float(), 0.6 * left @ right)["scaled"]


def test_truncation():
    source = random(64, 48)
    cut = (source.view(torch.int32) & -0x10000).view(torch.float32).bfloat16()
    for expected in (source, source.bfloat16()):
        assert causes(cut, expected, rtol=0, atol=0) == {
            "truncated": "Actual is expected rounded toward zero to bfloat16, not to nearest."
        }
    assert "down to an integer" in causes((9 * source).floor().int(), (9 * source).round().int())["truncated"]
    integers = (9 * source).round().int()
    assert "truncated" not in causes(changed(integers, np.s_[:32], lambda x: x - 1), integers)


def test_integers_that_overflow_or_saturate():
    exact = (100 * random(16, 16)).int()
    assert causes(exact.to(torch.int8).int(), exact) == {
        "wrapped": "Actual is expected wrapped round the range of int8."
    }
    assert causes(exact.clamp(-128, 127), exact) == {
        "clamped": "Actual is expected cut off below at -128 and above at 127."
    }
    assert "wrapped" not in causes(changed(exact, np.s_[:2], lambda x: x + 256), exact)


def test_the_conjugate():
    spectrum = torch.fft.fft(random(64))
    assert list(causes(torch.fft.ifft(random(64), norm="forward"), spectrum)) == ["conjugated"]
    assert "conjugated" not in causes(spectrum.conj() * 1.1, spectrum)


def test_precision():
    left, right = random(64, 256), random(256, 48, seed=1)
    assert "TF32" in causes(left.half().float() @ right.half().float(), left @ right)["precision"]
    assert "bfloat16" in causes(left.bfloat16().float() @ right.bfloat16().float(), left @ right)["precision"]
    assert causes(functional.gelu(left, approximate="tanh"), functional.gelu(left)) == {}

    left, right = random(64, 2048).bfloat16(), random(2048, 48, seed=1).bfloat16()
    accumulated = sum(map(torch.matmul, left.split(16, 1), right.split(16)))
    assert list(causes(accumulated, left.double() @ right.double(), baseline=left @ right)) == ["precision"]


def test_two_leaves_that_are_swapped():
    keys, values, other = random(3, 8, 8)
    actual, expected = {"k": values, "q": -other.abs(), "v": keys}, {"k": keys, "q": other, "v": values}
    kinds = [[cause.kind for cause in item.causes] for item in compare(actual, expected).items]
    assert kinds == [["swapped"], [], ["swapped"]]
    with pytest.raises(AssertionError, match="Swapped: actual has the values of v, which has these in turn"):
        assert_close(actual, expected)
    assert causes({"k": values, "v": other}, {"k": keys, "v": values}) == {}


def test_constant_arrays_are_not_padded():
    assert causes(torch.ones(8), torch.ones(6)) == {}


def test_a_store_by_columns():
    expected = random(2, 10, 12)
    assert "transposed, and then read" in causes(expected.mT.reshape(2, 10, 12), expected)["transposed"]
    assert "and then transposed" in causes(expected.reshape(2, 12, 10).mT, expected)["transposed"]


@pytest.mark.parametrize("fill", [-1e4, -1e9])
@pytest.mark.parametrize("has_baseline", [False, True])
def test_masked_scores_give_no_false_fit(fill, has_baseline):
    def masked(scores):
        return scores.masked_fill(torch.ones(64, 64).triu(1).bool(), fill)

    scores = random(64, 64)
    expected = masked(scores)
    options = {"baseline": expected.bfloat16()} if has_baseline else {"check_dtype": False}
    for actual in (masked(random(64, 64, seed=1)), masked(scores + 2), scores):
        assert not causes(actual.bfloat16(), expected, **options).keys() & {"scaled", "offset", "noise"}


def test_patterns_that_are_there_by_chance():
    ones, half = torch.ones(300), random(300) > 0
    for actual, expected, options, kinds in [
        (torch.zeros(64) * random(64), torch.zeros(64), {"bitwise": True}, {"zeros"}),
        (torch.zeros(300), half * -1e9, {}, {"zeros"}),
        (ones * half, ones, {}, {"zeros"}),
        (half, ones.bool(), {}, {"zeros"}),
        (torch.zeros(8), torch.tensor([0.0, 0, 0, 0, 5, 6, 7, 8]), {}, {"zeros"}),
        (ones * 1e9, random(300), {}, set()),
        (torch.tensor([-torch.inf, -torch.inf, 1]), torch.tensor([-torch.inf, -torch.inf, 2]), {}, set()),
        (torch.tensor(1j), torch.tensor(2 + 0j), {}, set()),
        (1e-6 + 1e-7 * random(4, 8), 1e-6 + 1e-7 * random(8, 4, seed=1), {}, set()),
    ]:
        assert causes(actual, expected, **options).keys() <= kinds
