"""Options, failures and reports on noisy inputs: large ones beside the read, and small ones beside torch."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import torch

from benches.contenders import ours, read, torch_testing
from benches.inputs import noisy_pair
from tensorclose import compare

LARGE = 2**24
HALVES = {"float16": torch.float16, "bfloat16": torch.bfloat16}
# Noise that passes the default tolerances of float32, whose `atol` is ten times this.
SLIGHT = 1e-6
# About half a step of each half type at 1. It fails their default tolerances wherever a value is small.
HALF_A_STEP = {"float16": 5e-4, "bfloat16": 4e-3}

Point = collections.namedtuple("Point", ["x"])


@dataclasses.dataclass
class Box:
    x: torch.Tensor


class Case(NamedTuple):
    make: Callable
    # Ours alone: torch runs with its defaults, on the same values.
    options: Callable = dict
    close: bool = True
    reports: bool = False
    context: Callable = contextlib.nullcontext
    # The kind of cause that a failure must get, so that the time covers its confirmation.
    cause: str | None = None


def given(**options):
    return lambda: options


def large(dtype=torch.float32, noise=SLIGHT, **keywords):
    return functools.partial(noisy_pair, LARGE, dtype, noise=noise, **keywords)


def small(noise=SLIGHT, wrap=lambda tensor: tensor):
    return lambda: tuple(map(wrap, noisy_pair(16, noise=noise)))


def many(noise=SLIGHT, wrong=()):
    def make():
        sides = [side.view(1000, 64) for side in noisy_pair(64_000, noise=noise)]
        sides[0][list(wrong)] += 0.1 * torch.randn(64, generator=torch.Generator().manual_seed(1))
        return tuple({f"layers.{n}.weight": row.clone() for n, row in enumerate(side)} for side in sides)

    return make


def chosen(share):
    return torch.rand(LARGE, generator=torch.Generator().manual_seed(2)) < share


def with_nan():
    return tuple(side.masked_fill(chosen(0.01), torch.nan) for side in large()())


def integers(dtype, greatest):
    generator = torch.Generator().manual_seed(0)
    expected = torch.randint(1, greatest, (LARGE,), generator=generator)
    return (expected + torch.randint(-1, 2, (LARGE,), generator=generator)).to(dtype), expected.to(dtype)


def scaled():
    _, expected = large()()
    return expected * 1.01, expected


def one_wrong():
    actual, expected = large()()
    actual[-1] += 1
    return actual, expected


def transposed():
    actual, expected = (side.view(4096, 4096) for side in large()())
    return actual.t().contiguous().t(), expected


def default_device():
    return torch.device("meta")


LARGE_CASES = {
    "float32": Case(large()),
    "float32, max_rel_l2": Case(large(), given(max_rel_l2=1e-5)),
    "float32, max_ulps": Case(large(noise=2e-7, relative=True), given(max_ulps=32)),
    "float32, bitwise": Case(large(noise=0), given(bitwise=True)),
    "float32, max_mismatches": Case(large(noise=3 * SLIGHT), given(max_mismatches=20_000)),
    "float32, a random mask": Case(large(), lambda: {"mask": chosen(0.5)}),
    "float32, equal_nan with 1% NaN": Case(with_nan, given(equal_nan=True)),
    "float32, under a default device": Case(large(), context=default_device),
    "float32, one side transposed": Case(transposed),
    "int32, atol=1": Case(lambda: integers(torch.int32, 10**6), given(rtol=0, atol=1)),
    "uint8, atol=1": Case(lambda: integers(torch.uint8, 255), given(rtol=0, atol=1)),
    **{
        f"{name}, rtol=atol=2e-2": Case(large(dtype, 2e-3), given(rtol=2e-2, atol=2e-2))
        for name, dtype in HALVES.items()
    },
    **{
        f"{name}, max_rel_l2": Case(large(dtype, 2e-3), given(max_rel_l2=1e-2))
        for name, dtype in HALVES.items()
    },
    "float32, compare": Case(large(), reports=True),
    **{
        f"{name}, compare": Case(large(dtype, 2e-3), given(rtol=2e-2, atol=2e-2), reports=True)
        for name, dtype in HALVES.items()
    },
    "float32, fails by rounding noise": Case(large(noise=1e-4, scale=100), close=False, cause="noise"),
    "float32, fails by gross noise": Case(large(noise=0.1), close=False),
    "float32, fails by a scale": Case(scaled, close=False, cause="scaled"),
    "float32, fails in its last element": Case(one_wrong, close=False),
    **{
        f"{name}, fails by rounding noise": Case(large(dtype, HALF_A_STEP[name]), close=False, cause="noise")
        for name, dtype in HALVES.items()
    },
}
SMALL_CASES = {
    "16 elements, max_ulps": Case(small(), given(max_ulps=4096)),
    "16 elements, max_rel_l2": Case(small(), given(max_rel_l2=1e-5)),
    "16 elements, max_mismatches": Case(small(), given(max_mismatches=1)),
    "16 elements, strict=False": Case(small(), given(strict=False)),
    "16 elements in a named tuple": Case(small(wrap=Point)),
    "16 elements in a dataclass": Case(small(wrap=Box)),
    "16 elements, under a default device": Case(small(), context=default_device),
    "16 elements, compare": Case(small(), reports=True),
    "16 elements, failing": Case(small(noise=0.1), close=False),
    "1,000 tensors, ignore": Case(many(), given(ignore="*.bias")),
    "1,000 tensors, tolerances": Case(many(), given(tolerances={"layers.1*": (1e-4, 1e-4)})),
    "1,000 tensors, one fails": Case(many(wrong=[500]), close=False),
    "1,000 tensors, compare": Case(many(), reports=True),
    "1,000 tensors, all fail": Case(many(noise=0.1), close=False),
}
CASES = {f"2^24 noisy {name}": case for name, case in LARGE_CASES.items()} | SMALL_CASES


@functools.lru_cache(maxsize=1)
def made(name):
    case = CASES[name]
    sides, options = case.make(), case.options()
    if case.cause:
        assert [cause.kind for cause in compare(*sides, **options).items[0].causes] == [case.cause]
    return sides, options


def contender_for(name, contender):
    sides, options = made(name)
    if contender == "read":
        return read(*sides)
    if contender == "torch":
        # It refuses a dataclass in some versions, so there it gets the tensor alone.
        return torch_testing(*(side.x if isinstance(side, Box) else side for side in sides))
    return (lambda: compare(*sides, **options).ok) if CASES[name].reports else ours(*sides, **options)


@pytest.mark.parametrize(
    ("name", "contender"),
    [
        pytest.param(name, contender, id=f"{name}-{contender}-{turn}")
        for name in CASES
        for turn in range(3)
        for contender in ("tensorclose", "torch", "read")
        # On large inputs torch takes most of a second, and one turn is enough.
        if (contender != "read" if name in SMALL_CASES else contender != "torch" or turn == 0)
    ],
)
def test_case(name, contender, timed):
    case, function = CASES[name], contender_for(name, contender)
    with case.context() if contender == "tensorclose" else contextlib.nullcontext():
        answer = timed(name, contender, function)
    assert contender != "tensorclose" or answer == case.close


@pytest.mark.parametrize("contender", ["tensorclose", "read"] * 3)
@pytest.mark.parametrize("shape", [(4096, 4096), (16, 16, 1024, 64)], ids=str)
def test_a_baseline(shape, contender, timed):
    noisy, expected = made("2^24 noisy float32")[0]
    actual, baseline = noisy.bfloat16(), expected.bfloat16()
    # Two arrays of float32 have as many bytes as these three.
    function = (
        read(noisy, expected)
        if contender == "read"
        else ours(actual.view(shape), expected.view(shape), baseline=baseline.view(shape))
    )
    answer = timed(f"{'x'.join(map(str, shape))} bfloat16 against float32, baseline", contender, function)
    assert contender == "read" or answer


@pytest.mark.parametrize("contender", ["tensorclose", "numpy"] * 3)
def test_jax_arrays(contender, timed):
    jax = pytest.importorskip("jax")
    sides = [jax.numpy.asarray(side.numpy()) for side in small()()]
    contenders = {
        "tensorclose": ours(*sides),
        "numpy": lambda: np.testing.assert_allclose(*sides, rtol=1.3e-6, atol=1e-5) is None,
    }
    assert timed("16 elements, JAX", contender, contenders[contender])
