"""Failures about which nothing may be said. In most, a careless reading would find a false cause."""

# ruff: noqa: PT008, PT009, PT018
import asyncio
import contextlib
import functools
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.shared_memory import SharedMemory
from unittest import mock

import chex
import numpy as np
import pytest
import torch

from tests.plugin.suites import helpers

x = np.array([1.0, 4, 2, 8, 5, 7, 3, 9])
y = x + 5
t = torch.tensor(x)
shared = x * 3
# The user's code that has run. The outer test holds it to the same list with the flag and without.
CALLS = []

FORMS = [
    *("not np.allclose(x, x)", "not np.allclose(y, x) and False", "(y == x).any()", "(y < x).all()"),
    *("False and np.allclose(y, x)", "len(x) == 1 and np.allclose(y, x)", "1 < 0 < 2 and np.allclose(y, x)"),
    *("all(np.allclose(each, x) for each in [y])", "np.allclose(y, x) is None", "x.sum() == 3"),
    *("np.allclose(y, x, atol=x)", "np.all(y == x, where=x > 4)", "(np.ma.array(y, mask=x > 4) == x).all()"),
    *("np.array_equal(['a'], ['b'])", "np.array_equal([[1], [1, 2]], x)", "np.array_equal(None, x)"),
    *("np.allclose((z := x + 5), (z := x * 2))", "np.allclose((z := x + 5), x), z.fill(1)"),
    *(
        "torch.equal((z := t + 5), t) or z.mul_(2) is None",
        "len(z := x + 5) and np.allclose(z, x), (z := x * 2)",
    ),
    *("np.allclose((z := x + 5), x), np.add(z, 1, z)", "np.allclose((z := x + 5), x), np.exp(z, out=z)"),
]


class Noisy:
    @property
    def value(self):
        CALLS.append("property")
        return y

    def __getattr__(self, name):
        CALLS.append(name)
        if name != "dynamic":
            raise AttributeError(name)
        return y

    def __array__(self, dtype=None, copy=None):
        CALLS.append("array")
        return y

    def __repr__(self):
        return "Noisy()"


class Logged(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        CALLS.append(function.__name__)
        return super().__torch_function__(function, types, args, kwargs)


def double(value):
    CALLS.append("double")
    return value * 2


def test_a_call_in_a_module_that_is_not_rewritten():
    helpers.check_doubled(double, x)


def test_an_object_that_makes_an_array():
    noisy = Noisy()
    assert np.allclose([noisy], x)


def test_a_tensor_subclass():
    logged = (t + 5).as_subclass(Logged)
    assert torch.equal(logged, t)


def test_another_function_of_that_name():
    def allclose(a, b):
        return False

    assert allclose(y, x)


def test_a_function_in_the_librarys_place(monkeypatch):
    monkeypatch.setattr(np, "allclose", lambda a, b: False)
    assert np.allclose(y, x)


def test_a_function_that_was_in_the_librarys_place():
    actual, expected = y, x
    with mock.patch("numpy.allclose", return_value=False):
        assert np.allclose(actual, expected)


@mock.patch("numpy.allclose", lambda a, b: False)
def test_a_function_that_a_decorator_had_replaced():
    actual, expected = y, x
    assert np.allclose(actual, expected)


def test_a_patched_global():
    with mock.patch.object(sys.modules[__name__], "shared", x + 5):
        assert np.allclose(shared, x)


def test_rebound_in_finally():
    actual = x + 5
    try:
        assert np.allclose(actual, x)
    finally:
        actual = x * 2


def test_a_tolerance_rebound_in_a_handler():
    atol = 1
    try:
        assert np.allclose(y, x, atol=atol)
    except AssertionError:
        atol = 2
        raise


def scale(array):
    alias = array
    alias *= 2


CHANGES = {
    "operator": "actual *= 2",
    "item": "actual[0] = 50",
    "method": "actual.fill(3)",
    "function": "np.copyto(actual, x * 2)",
    "view": "torch.from_numpy(actual).mul_(2)",
    "own_function": "scale(actual)",
    "callback": "list(map(scale, [actual]))",
    "positional_output": "np.clip(actual, 0, 1, actual)",
    "setattr": "setattr(actual, 'shape', (8, 1))",
    "shape": "actual.shape = 8, 1",
}


def test_changed_by_the_caller_of_a_helper():
    actual = x + 5
    try:
        helpers.check(actual, x, 0)
    finally:
        actual *= 2


def test_changed_after_an_assertion_of_numpys():
    actual = x + 5
    try:
        np.testing.assert_array_equal(actual, x)
    finally:
        actual *= 2


def test_memory_that_is_unmapped():
    memory = SharedMemory(create=True, size=x.nbytes)
    memory.unlink()
    actual = np.ndarray(8, buffer=memory.buf)
    try:
        assert np.allclose(actual, x)
    finally:
        memory.close()


@pytest.mark.parametrize("load", [np.load, lambda file, _: torch.from_numpy(np.load(file, "r+"))])
def test_a_mapped_file_that_is_cut_short(tmp_path, load):
    expected, file = np.arange(9000.0), tmp_path / "actual.npy"
    np.save(file, expected + 5)
    actual = np.asarray(load(file, "r"))
    try:
        assert np.allclose(actual, expected)
    finally:
        file.write_bytes(b"")


# Windows refuses to cut a mapped file short.
if sys.platform == "win32":
    del test_a_mapped_file_that_is_cut_short


def test_rebound_by_a_later_operand():
    def step():
        nonlocal state
        state = x * 3
        return x

    state = x + 5
    assert np.allclose(state, step())


def test_only_numpys_message_shows_the_change():
    actual = x + 5
    try:
        np.testing.assert_array_equal(actual, x)
    finally:
        _ = np.clip(actual, 50, 60, actual)


def test_a_cached_function():
    actual = x + 5
    reset = functools.cache(lambda: actual.fill(0))
    try:
        assert (actual == x).all()
    finally:
        reset()


def test_the_generator_of_a_loop():
    def cases():
        try:
            yield
        finally:
            actual.fill(0)

    actual = x + 5
    for _ in cases():
        assert (actual == x).all()


def test_another_task():
    actual = x.copy()

    async def check(values):
        actual[:] = values
        assert (actual == x).all()

    async def both():
        await asyncio.gather(check(y), check(x * 3))

    asyncio.run(both())


def test_a_context_of_monkeypatch(monkeypatch):
    weight = t * 3
    with monkeypatch.context() as patch:
        patch.setattr(weight, "data", t + 5)
        assert (weight == t).all()


def test_a_functional_call():
    class Model(torch.nn.Linear):
        def forward(self):
            assert self.bias.equal(t) and self.training

    torch.func.functional_call(Model(1, 8), {"bias": t + 5}, ())


def test_a_default_dtype_that_is_put_back():
    actual = torch.tensor([2**24 + 1, 5])
    torch.set_default_dtype(torch.float64)
    try:
        assert (actual == 2.0**24).all()
    finally:
        torch.set_default_dtype(torch.float32)


def test_chex_refuses_a_dtype():
    chex.assert_trees_all_equal([x, y], [x.astype(int), x], strict=True)


def test_chex_refuses_a_structure():
    chex.assert_trees_all_equal([y], (x,))


def test_a_mock_in_the_place_of_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", mock.MagicMock())
    assert np.allclose(y, x)


def test_rebound_by_an_inner_function():
    def reset():
        nonlocal actual
        actual = x * 2

    actual = x + 5
    try:
        assert np.allclose(actual, x)
    finally:
        reset()


@contextlib.contextmanager
def scaled_afterwards(array):
    try:
        yield array
    finally:
        array *= 2


class Restoring:
    def __init__(self, weight):
        self.weight = weight

    def __enter__(self):
        return self.weight

    def __exit__(self, *error):
        self.weight.data = t * 2


def test_the_exit_of_a_generator():
    with scaled_afterwards(x + 5) as actual:
        assert np.allclose(actual, x)


def test_the_exit_of_a_stored_generator():
    manager = scaled_afterwards(x + 5)
    with manager as actual:
        assert np.allclose(actual, x)


def test_the_exit_of_a_class():
    with Restoring(t + 5) as actual:
        assert torch.allclose(actual, t)


def test_the_exit_of_a_stack():
    actual = x + 5
    with contextlib.ExitStack() as stack:
        stack.callback(scale, actual)
        assert np.allclose(actual, x)


def test_the_exit_of_a_decorator():
    actual = x + 5

    @scaled_afterwards(actual)
    def check():
        assert np.allclose(actual, x)

    check()


def test_a_module_that_is_cast_afterwards():
    model = torch.nn.Sequential(torch.nn.Linear(8, 1))
    weight = model[0].weight
    try:
        assert torch.equal(weight, t[None])
    finally:
        model[0].half()


def test_a_cast_whose_result_is_kept():
    models = [torch.nn.Linear(8, 1)]
    weight = models[0].weight
    try:
        assert (weight == t).all()
    finally:
        _ = models[:1][0].half()


def test_kept_and_raised_after_the_loop():
    errors = []
    for offset in (5, 3):
        try:
            assert np.allclose(x + offset, x)
        except AssertionError as error:
            errors.append(error)
    raise errors[0]


def test_kept_as_a_cause():
    actual = x + 5
    with pytest.raises(AssertionError) as caught:
        assert np.allclose(actual, x)
    actual *= 2
    raise RuntimeError from caught.value


def test_kept_by_a_future():
    actual = x + 5
    pool = ThreadPoolExecutor()
    future = pool.submit(helpers.check, actual, x, 0)
    pool.shutdown()
    actual *= 2
    future.result()


def test_a_handler_takes_over_the_temporaries():
    try:
        assert np.allclose(x + 5, x)
    except AssertionError:
        with contextlib.suppress(AssertionError):
            assert np.allclose(x * 2, x)
        raise


def test_stale_temporaries_of_a_part_that_never_ran():
    for ready in (True, False):
        try:
            assert bool(ready) and np.allclose(x + 5, x)
        except AssertionError:
            if not ready:
                raise


def test_stale_temporaries_of_another_statement():
    with contextlib.suppress(AssertionError):
        assert np.allclose(x + 5, x)
    assert len(x) == 1


def test_a_rerouted_failure_that_was_expected():
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(y, x)
    assert len(x) == 1


def test_a_rerouted_failure_with_a_common_message():
    with pytest.raises(AssertionError):
        torch.testing.assert_close(t + 5, t, msg="wrong")
    raise AssertionError("something else is wrong")


@pytest.fixture
def buffer():
    array = x + 5
    yield array
    array *= 2


@pytest.fixture
def checked(buffer):
    yield
    assert np.allclose(buffer, x)


def test_a_fixture_that_is_torn_down_later(checked):
    pass


class TestLost(unittest.TestCase):
    def test_a_call(self):
        self.assertTrue(np.allclose(double(x), x))

    def test_a_property(self):
        noisy = Noisy()
        self.assertTrue(np.allclose(noisy.value, x))

    def test_a_dynamic_attribute(self):
        noisy = Noisy()
        self.assertTrue(np.allclose(noisy.dynamic, x))

    def test_a_tolerance(self):
        self.assertTrue(np.allclose(y, x, atol=double(1)))

    def test_a_later_part_changes_an_earlier_one(self):
        actual = x.copy()
        self.assertTrue(np.allclose(actual, x) and scale(actual))

    def test_a_comprehension(self):
        actual = x * 2
        return [self.assertTrue(np.allclose(actual, x)) for actual in [y, actual]]

    def test_assert_false(self):
        self.assertFalse(np.allclose(x, x))

    def test_a_cleanup(self):
        actual = self.new_buffer()
        self.assertTrue(np.allclose(actual, x))

    def test_a_cleanup_from_another_module(self):
        actual = x + 5
        helpers.zero_afterwards(self, actual)
        self.assertTrue(np.allclose(actual, x))

    def new_buffer(self):
        array = x + 5
        self.addCleanup(scale, array)
        return array


class TestRebinding(unittest.TestCase):
    def tearDown(self):
        self.actual = x * 2

    def test_an_attribute(self):
        self.actual = x + 5
        self.assertTrue(np.allclose(self.actual, x))


class TestCleanupOfAFixture(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def _buffer(self):
        self.actual = x + 5
        self.addCleanup(scale, self.actual)

    def test_it(self):
        self.assertTrue(np.allclose(self.actual, x))


class TestOwnCleanups(unittest.TestCase):
    def doCleanups(self):
        self.actual.fill(0)

    def test_it(self):
        self.actual = x + 5
        self.assertTrue(np.allclose(self.actual, x))


class Zeroing(unittest.TestCase):
    def tearDown(self):
        self.buffer.zero_()


class TestInPlace(Zeroing):
    def tearDown(self):
        super().tearDown()

    def test_a_view_in_a_local(self):
        self.buffer = t + 5
        actual = self.buffer[:]
        assert torch.allclose(actual, t)
