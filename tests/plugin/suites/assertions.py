"""The assertions of NumPy and chex, which are explained whether or not pytest rewrites anything."""

import chex
import jax.numpy as jnp
import numpy as np
import pytest

x = np.array([1.0, 4, 2, 8, 5, 7, 3, 9])


@pytest.mark.parametrize(
    "name",
    [
        *("assert_allclose", "assert_almost_equal", "assert_array_almost_equal", "assert_array_equal"),
        *("assert_array_almost_equal_nulp", "assert_array_max_ulp", "assert_equal"),
    ],
)
def test_numpy(name):
    getattr(np.testing, name)(x + 5, x)


def test_lists():
    np.testing.assert_array_equal(list(x + 5), x.tolist())


def test_an_item_of_a_container():
    np.testing.assert_equal({"a": x, "b": [x, x + 5]}, {"a": x, "b": [x, x]})


def test_nan_keeps_its_place_and_matches_nan():
    """Worst: [2] is 3, expected 2."""
    np.testing.assert_array_equal([np.nan, 1, 3], [np.nan, 1, 2])


def test_complex_numbers_are_explained_whole():
    """Worst: [0] is 1+5j, expected 1+0j."""
    np.testing.assert_almost_equal(x + 5j, x)


def test_the_greatest_difference_is_within_the_tolerance():
    """Worst: [0] is 2, expected 1."""
    # In its own module, the function is not rerouted.
    np.testing._private.utils.assert_allclose([2.0, 1050], [1.0, 1000], rtol=0.1)


def test_decimals():
    """Worst: [1] is 1.02, expected 1."""
    np.testing.assert_array_almost_equal([1.014, 1.02], 1, decimal=2)


# chex's `close` passes `strict` to NumPy, which is a TypeError before NumPy 2.
CLOSE = ["close"] if not np.__version__.startswith("1.") else []


@pytest.mark.parametrize("name", [*CLOSE, "equal", "close_ulp"])
def test_chex(name):
    expected = jnp.array(x)
    getattr(chex, f"assert_trees_all_{name}")(
        {"a": expected, "b": expected + 5}, {"a": expected, "b": expected}
    )


@chex.dataclass
class Layer:
    weights: dict


def test_chex_names_the_leaf_that_is_explained():
    chex.assert_trees_all_equal(Layer(weights={"a/b": [x + 5, x * 3]}), Layer(weights={"a/b": [x, x]}))


def test_only_the_text_of_the_last_failure_is_kept():
    for offset in (3, 5):
        with pytest.raises(AssertionError) as caught:
            np.testing.assert_allclose(x + offset, x)
    pytest.fail(f"The trees differ: {caught.value}")
