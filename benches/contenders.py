"""The ways to compare two inputs. Each takes them, and returns a function that gives its verdict."""

import functools

import numpy as np
import pytest
import torch

import tensorclose
from tensorclose.pairs import default_tolerances


def _asserting(assertion, *arguments, **options):
    def run():
        try:
            assertion(*arguments, **options)
        except AssertionError:
            return False
        return True

    return run


def ours(actual, expected, **options):
    return _asserting(tensorclose.assert_close, actual, expected, **options)


def torch_testing(actual, expected, **options):
    return _asserting(torch.testing.assert_close, actual, expected, **options)


def numpy_testing(actual, expected):
    if expected.dtype == torch.bfloat16:
        pytest.skip("NumPy has no bfloat16")
    rtol, atol = default_tolerances(expected)
    return _asserting(
        np.testing.assert_allclose, np.asarray(actual), np.asarray(expected), rtol=rtol, atol=atol
    )


@functools.cache
def _compiled(rtol, atol):
    return torch.compile(lambda actual, expected: torch.isclose(actual, expected, rtol, atol).all())


def torch_compile(actual, expected):
    compiled = _compiled(*default_tolerances(expected))
    return lambda: bool(compiled(actual, expected))


def jax_allclose(actual, expected):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    arrays = [jax.numpy.from_dlpack(tensor) for tensor in (actual, expected)]
    tolerances = default_tolerances(expected)
    return lambda: bool(jax.numpy.allclose(*arrays, *tolerances))


@functools.cache
def _numba_loops():
    numba = pytest.importorskip("numba")

    @numba.njit(parallel=True)
    def count_mismatches(actual, expected, rtol, atol):
        count = 0
        for i in numba.prange(len(actual)):
            count += not abs(actual[i] - expected[i]) <= atol + rtol * abs(expected[i])
        return count

    @numba.njit(parallel=True)
    def checksum(one, other):
        total = 0
        for i in numba.prange(len(one)):
            total += one[i] ^ other[i]
        return total

    numba.set_num_threads(tensorclose._native.thread_count())
    return count_mismatches, checksum


def numba_loop(actual, expected):
    if expected.itemsize == 2:
        pytest.skip("numba has no half types on the CPU")
    arrays = actual.numpy(), expected.numpy()
    tolerances = np.array(default_tolerances(expected), arrays[0].dtype)
    loop = _numba_loops()[0]
    return lambda: loop(*arrays, *tolerances) == 0


def _words(value):
    """The tensor's own memory; for a dict, a copy of all its bytes in one piece, which is the ideal."""
    if isinstance(value, dict):
        value = torch.cat([tensor.flatten().view(torch.uint8) for tensor in value.values()])
    # Flat in the order of memory, for a transposed matrix too.
    return value.as_strided((value.numel(),), (1,)).view(torch.int64)


def read(actual, expected):
    """The floor: one parallel pass that does no more than load both sides. It has no verdict."""
    one, other = _words(actual).numpy(), _words(expected).numpy()
    checksum = _numba_loops()[1]
    assert checksum(one, other) == (one ^ other).sum()
    return lambda: checksum(one, other)


CONTENDERS = {
    "tensorclose": ours,
    "torch": torch_testing,
    "read": read,
    "numpy": numpy_testing,
    "torch.compile": torch_compile,
    "jax": jax_allclose,
    "numba": numba_loop,
}
