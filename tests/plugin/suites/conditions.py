"""Conditions that fail, and are explained. `tests/plugin/test_explanations.py` says how to read a suite."""

# ruff: noqa: F401, PT009, PT018
import contextlib
import functools
import gc
import os
import types
import unittest
import warnings
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy import allclose as same_enough

from tensorclose import compare
from tests.plugin.suites import helpers

x = np.array([1.0, 4, 2, 8, 5, 7, 3, 9])
y = x + 5
t, u = torch.tensor(x), torch.tensor(y)
j, k = jnp.array(x), jnp.array(y)

FORMS = [
    *(f"torch.{name}(u, t)" for name in ("allclose", "equal", "Tensor.allclose")),
    *(f"np.{name}(y, x)" for name in ("allclose", "array_equal", "array_equiv")),
    *(f"jnp.{name}(k, j)" for name in ("allclose", "array_equal", "array_equiv")),
    *("u.allclose(t)", "u.equal(t)", "u.isclose(t).all()", "u.eq(t).all()", "torch.eq(u, t).all()"),
    *("torch.isclose(u, t).all()", "np.isclose(y, x).all()", "jnp.isclose(k, j).all()"),
    *("torch.all(torch.isclose(u, t))", "np.all(np.isclose(y, x))", "jnp.all(jnp.isclose(k, j))"),
    *("(u == t).all()", "(y == x).all()", "(k == j).all()", "(y == j).all()", "np.equal(y, x).all()"),
    *("torch.all(u == t)", "np.all(y == x)", "jnp.all(k == j)", "all(y == x)", "(y == x).all(axis=-1)"),
    *("(u == t).all().item()", "(u == t).cpu().all()", "bool((k == j).all())", "bool(np.allclose(y, x))"),
    *("same_enough(y, x)", "np.allclose(y, x) == True", "np.allclose(u, t)", "np.allclose(k, x)"),
    *(
        "np.allclose(b=x, a=y)",
        "torch.allclose(other=t, input=u)",
        "np.allclose(y, [1, 4, 2, 8, 5, 7, 3, 9])",
    ),
    *("np.allclose(x, x) and np.allclose(y, x) and np.allclose(x, y)", "True and (y == x).all()"),
    *("(t == t).all() and (torch.equal(t, t) and u.equal(t))", "False or np.allclose(y, x)"),
    *("np.allclose(y, x, atol=2 * 10**-3) is True", "torch.Tensor.all(u == t)", "np.allclose(z := x + 5, x)"),
    *("compare(y, x)", "compare(u, t, rtol=0, atol=1).ok", "(same := np.allclose(y, x))"),
]
LOST_UNLESS_REWRITTEN = [
    *(
        "np.allclose(x + 5, x)",
        "torch.equal(t.add(5)[1:], t[1:])",
        "(j + 5 == j).all()",
        "(t + 5).allclose(t)",
    ),
    *("x.shape == y.shape and len(x) and np.allclose(y, x)", "compare(x + 5, x)"),
    *("np.allclose((z := x + 5), x, atol=abs(1)) and z.any()", "np.allclose(y, x, **dict(atol=1))"),
]


def test_tolerances_by_position():
    """Mismatched elements: 4 / 8"""
    assert torch.allclose(u, t, 1.0, 0.5)


def test_tolerances_by_keyword():
    """(up to 0.5 allowed)"""
    limits = {"atol": 0.5}
    assert u.allclose(t, rtol=0, atol=limits["atol"])


def test_spread_arguments():
    """Mismatched elements: 4 / 8"""
    args, kwargs = (y, x, 1), {"atol": 0.5}
    assert np.allclose(*args, **kwargs)


def test_a_partial():
    """(up to 0.25 allowed)"""
    close = functools.partial(torch.allclose, atol=0.25)
    assert close(u, t)


def test_a_bound_method():
    close = u.allclose
    assert close(t)


def test_the_defaults_are_the_functions_own():
    """Mismatched elements: 1 / 3"""
    # Only the second is within the defaults of `assert_close`, and only the first within those of `allclose`.
    actual, expected = torch.tensor([100.0005, 1e-6, 0]), torch.tensor([100.0, 0, 0])
    assert torch.allclose(actual, expected)


def test_the_second_operand_scales_the_tolerance():
    """Worst: [1] is 2, expected 1."""
    actual, expected = np.array([1.0, 2]), np.array([2.0, 1])
    assert np.allclose(actual, expected, rtol=0.6)


def test_nan_differs_from_nan():
    """Mismatched elements: 2 / 3"""
    actual, expected = np.array([np.nan, 1, 2]), np.array([np.nan, 1, 3])
    assert np.array_equal(actual, expected)


def test_equal_nan():
    """Mismatched elements: 1 / 3"""
    actual, expected = jnp.array([np.nan, 1, 2]), jnp.array([np.nan, 1, 3])
    assert jnp.allclose(actual, expected, equal_nan=True)


def test_broadcasting():
    """The shapes (8, 1) and (8,) were broadcast to (8, 8)."""
    column = t[:, None]
    assert torch.allclose(column, t)


def test_equal_does_not_broadcast():
    """'shape' do not match"""
    row = t[None]
    assert torch.equal(row, t)


def test_array_equal_does_not_broadcast():
    """'shape' do not match"""
    ones = np.ones(3)
    assert np.array_equal(ones, 1)


@pytest.mark.parametrize("array", [torch.tensor, jnp.array, functools.partial(np.array, dtype="f")])
def test_a_number_takes_the_dtype_of_the_array(array):
    """Mismatched elements: 1 / 3"""
    actual = array([0.1, 0.1, 0.2])
    assert (actual == 0.1).all()


def test_jax_computes_in_32_bits():
    """Mismatched elements: 1 / 2"""
    actual, expected = np.array([1 + 1e-12, 2]), np.array([1.0, 3])
    assert jnp.array_equal(actual, expected)


def test_torch_rounds_an_integer_to_the_float():
    """Mismatched elements: 1 / 2"""
    actual, expected = torch.tensor([2**24 + 1, 2]), torch.tensor([2.0**24, 3])
    assert torch.equal(actual, expected)


def test_bfloat16():
    actual, expected = k.astype("bfloat16"), j.astype("bfloat16")
    assert jnp.allclose(actual, expected)


def test_a_parameter():
    weight = torch.nn.Parameter(u)
    assert torch.allclose(weight, t)


def test_two_numbers():
    """Expected 1.0 but got 1.5."""
    assert np.isclose(1.5, 1.0)


def test_several_lines_and_a_message():
    assert (
        torch.isclose(
            u,
            t,
        )
        .all()
        .item()
    ), f"off by {(u - t).abs().max():.1f}, " + "{}".format(np.abs(y - x).max())  # noqa: UP032


def test_the_second_assert_on_a_line():
    assert np.allclose(x, x); assert np.allclose(y, x)  # noqa: E702 # fmt: skip


def check(actual, expected, **limits):
    assert np.allclose(actual, expected, **limits)


def test_a_helper():
    check(x + 5, x, atol=1)


def test_a_helper_that_is_not_rewritten():
    helpers.check(x + 5, x, atol=1)


def test_a_stored_report():
    report = compare({"w": x + 5}, {"w": x})
    assert report


def test_numpys_assert():
    np.testing.assert_(np.allclose(y, x), "differ")


def test_rewritten_after_a_caught_failure_in_a_loop():
    for first, second in ((0, 3), (5, 0)):
        try:
            assert np.allclose(x + first, x) and np.allclose(x + second, x)
        except AssertionError:
            if first:
                raise


def test_raised_again_by_name():
    try:
        assert np.allclose(y, x)
    except AssertionError as error:
        print("failed")
        raise error


def test_under_another_exception():
    try:
        assert np.allclose(y, x)
    except AssertionError as error:
        pytest.fail(f"failed: {error}")


@contextlib.contextmanager
def in_double():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


SETTINGS = {}


def configure(**settings):
    for name, value in settings.items():
        SETTINGS[name] = value


def test_a_setting_that_is_put_back():
    actual, expected = y, x
    try:
        assert np.allclose(actual, expected)
    finally:
        configure(mode="eager")


@torch.no_grad()
def test_blocks_that_change_no_array():
    with torch.no_grad(), np.errstate(all="raise"), warnings.catch_warnings(), in_double():
        try:
            assert torch.allclose(u, t)
        finally:
            os.environ.pop("NO_SUCH_VARIABLE", None)


@mock.patch("os.getcwd", str)
def test_a_patch_leaves_locals_alone():
    actual = x + 5
    assert np.allclose(actual, [1, 4, 2, 8, 5, 7, 3, 9])


ATOL = 1e-3


@mock.patch("os.getcwd", str)
@mock.patch.dict(os.environ, MODE="eager")
@torch.random.fork_rng()
def test_unrelated_patches_and_blocks(tmp_path):
    limits = {"rtol": 0}
    with mock.patch.dict(os.environ, y="x"), (tmp_path / "log").open("w"), torch.backends.cudnn.flags():
        assert np.allclose(y, x, atol=ATOL, **limits)


def test_a_mapped_file_that_nothing_has_touched(tmp_path):
    np.save(tmp_path / "actual.npy", y)
    actual = np.asarray(np.load(tmp_path / "actual.npy", "r"))
    assert np.allclose(actual, x)


def test_a_message_that_reads_a_fitted_attribute():
    fit = types.SimpleNamespace(coef_=y)
    assert np.allclose(fit.coef_, x), f"got {fit.coef_}"


def test_files_that_a_test_has_mocked(monkeypatch):
    monkeypatch.setattr("pathlib.Path.read_bytes", lambda _: pytest.fail("no file may be read"))
    assert np.allclose(y, x)


def test_nothing_can_change_a_jax_array():
    actual, expected = k, j
    with contextlib.ExitStack():
        assert jnp.allclose(actual, expected)


@pytest.mark.filterwarnings("error")
def test_a_cast_that_would_warn():
    """Mismatched elements: 2 / 2"""
    actual = np.ones(2, "float16")
    with np.errstate(all="ignore"):
        assert (actual == 1e10).all()


@pytest.fixture
def failing_setup():
    assert np.allclose(y, x)


@pytest.fixture
def failing_teardown(tmp_path):
    yield
    assert np.allclose(y, x)


def test_the_setup_of_a_fixture(failing_setup):
    pass


def test_the_teardown_of_a_fixture(failing_teardown):
    pass


class TestUnittest(unittest.TestCase):
    atol = 1e-3

    def setUp(self):
        self.actual, self.outputs, self.model = u, [t], object()

    def tearDown(self):
        del self.model
        gc.collect(0)
        super().tearDown()

    def test_assert_true(self):
        self.assertTrue(torch.allclose(u, t, atol=1e-3), msg=f"off by {(u - t).max()}")

    def test_by_keyword_on_several_lines(self):
        self.assertTrue(
            msg="differ",
            expr=np.allclose(x, x) and (y == x).all(),
        )

    def test_stored_attributes_and_items(self):
        self.assertTrue(self.actual.allclose(self.outputs[-1], atol=self.atol))

    def test_a_parameter_and_its_gradient(self):
        model = torch.nn.Linear(1, 8, dtype=t.dtype)
        model.bias.data, model.bias.grad = t, u
        # That `tearDown` deletes an attribute of this name is nothing to the local.
        self.assertTrue(model.bias.grad is not None and torch.allclose(model.bias.grad, model.bias))

    def test_a_report(self):
        self.assertTrue(compare(x + 5, x))

    def test_subtests(self):
        for offset in (0, 5, 0):
            with self.subTest(offset=offset):
                actual = x + offset
                self.assertTrue(np.allclose(actual, x))
