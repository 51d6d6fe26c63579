"""`assert_close` with its defaults, beside its peers."""

import functools
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch

from benches import inputs
from benches.contenders import CONTENDERS
from benches.inputs import close_pair, wrong_pair
from tensorclose import compare


class Case(NamedTuple):
    make: Callable
    peers: tuple = ("torch",)
    close: bool = True
    options: tuple = ()


def converted(convert_actual, convert_expected, *shape):
    actual, expected = close_pair(*shape)
    return convert_actual(actual), convert_expected(expected)


ALL_PEERS = tuple(CONTENDERS)[1:]
CASES = {
    **{
        f"2^25 {name}": Case(functools.partial(close_pair, 2**25, dtype=getattr(torch, name)), peers)
        for names, peers in [
            (["float32", "float64", "float16", "bfloat16"], ALL_PEERS),
            (["int32", "float8_e4m3fn"], ("torch", "read")),
        ]
        for name in names
    },
    "2^24 float32": Case(lambda: close_pair(2**24), ("torch", "read", "numpy")),
    "2^24 float32, all wrong": Case(lambda: wrong_pair(2**24), ("torch", "numpy"), close=False),
    "2^24 float32, one wrong": Case(lambda: inputs.one_wrong(2**24), close=False),
    "4096x4096, one transposed": Case(
        lambda: converted(lambda t: t.t().contiguous().t(), torch.clone, 4096, 4096), ("torch", "numpy")
    ),
    "64x64x64x64, one channels_last": Case(
        lambda: converted(lambda t: t.to(memory_format=torch.channels_last), torch.clone, 64, 64, 64, 64)
    ),
    "2^24 complex64": Case(lambda: close_pair(2**24, dtype=torch.complex64), ("torch", "read", "numpy")),
    "2^24 bfloat16 against float32": Case(
        lambda: converted(torch.Tensor.bfloat16, torch.clone, 2**24), options=(("check_dtype", False),)
    ),
    "2^16 float32": Case(lambda: close_pair(2**16), ("torch", "numpy")),
    "16 elements, tensors": Case(lambda: close_pair(16)),
    "16 elements, Parameters": Case(lambda: converted(torch.nn.Parameter, torch.nn.Parameter, 16)),
    "16 elements, NumPy": Case(
        lambda: converted(torch.Tensor.numpy, torch.Tensor.numpy, 16), ("torch", "numpy")
    ),
    "16 elements, all wrong": Case(lambda: wrong_pair(16), ("torch", "numpy"), close=False),
    "dict of 1,000 tensors of 64": Case(lambda: inputs.small_tensors(1000, 64)),
    "list of 10,000 floats": Case(lambda: inputs.python_floats(10_000)),
    "ResNet-50 state dict": Case(inputs.state_dicts, ("torch", "read")),
}
SIZES = {
    f"size 2^{power}, {'passing' if close else 'failing'}": Case(
        functools.partial(close_pair if close else wrong_pair, 2**power), close=close
    )
    for power in range(0, 27, 2)
    for close in (True, False)
}


@functools.lru_cache(maxsize=1)
def made(case):
    return case.make()


def runs(cases, turns):
    """Contenders take turns, so that a slow spell of the machine does not fall on one alone."""
    return [
        pytest.param(name, contender, id=f"{name}-{contender}-{turn}")
        for name, case in cases.items()
        for turn in range(turns)
        for contender in ("tensorclose", *case.peers)
    ]


@pytest.mark.parametrize(("name", "contender"), runs(CASES, turns=3) + runs(SIZES, turns=1))
def test_comparison(name, contender, timed):
    case = (CASES | SIZES)[name]
    answer = timed(name, contender, CONTENDERS[contender](*made(case), **dict(case.options)))
    assert contender == "read" or answer == case.close


@pytest.mark.parametrize("contender", [name for name in CONTENDERS if name != "read"])
def test_every_contender_sees_a_single_fault(contender):
    actual, expected = close_pair(2**20)
    actual[-1] += 1
    assert not CONTENDERS[contender](actual, expected)()


@pytest.mark.parametrize("contender", ["tensorclose", "torch"] * 3)
@pytest.mark.parametrize("name", ["2^24 float32, all wrong", "16 elements, all wrong"])
def test_without_notes(name, contender, timed, monkeypatch):
    monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
    assert not timed(f"{name}, no notes", contender, CONTENDERS[contender](*made(CASES[name])))


@pytest.mark.parametrize("contender", ["tensorclose", "read"] * 3)
def test_compare(contender, timed):
    actual, expected = made(CASES["2^24 float32"])
    contenders = {
        "tensorclose": lambda: compare(actual, expected).ok,
        "read": CONTENDERS["read"](actual, expected),
    }
    assert timed("2^24 float32, compare()", contender, contenders[contender])


@pytest.mark.parametrize("contender", ["tensorclose", "torch"] * 3)
def test_straight_after_a_torch_operator(contender, timed):
    """torch's threads spin for some milliseconds after an operator, on the cores that we need."""
    actual, expected = made(CASES["2^24 float32"])
    busy = torch.ones(2**18)

    def operator():
        busy.sqrt_()

    assert timed(
        "2^24 float32, after an operator", contender, CONTENDERS[contender](actual, expected), operator
    )


@pytest.mark.parametrize("module", ["tensorclose", "numpy"] * 3)
def test_import(module, timed, with_bytecode):
    # The child times the import alone.
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    seconds = []

    def run():
        seconds.append(float(subprocess.check_output([sys.executable, "-c", code], env=with_bytecode)))

    timed("import", module, run, reported=seconds)
    assert len(seconds) > 1
