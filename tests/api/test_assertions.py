"""How a failure behaves as an exception."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
import torch

from tensorclose import assert_close, assert_equal, pairs

pytest_plugins = ["pytester"]


@pytest.fixture
def without_the_collector():
    gc.disable()
    yield
    gc.enable()


FAILURES = {
    "values": lambda array: (array, array + 1),
    "attributes": lambda array: ([array], [array[:1]]),
    "structure": lambda array: ({"a": array, "b": 1}, {"a": array}),
    "types": lambda array: ([array, "a"], [array, "a"]),
}


@pytest.mark.usefixtures("without_the_collector", "backend")
@pytest.mark.parametrize("assertion", [assert_close, assert_equal])
@pytest.mark.parametrize("ones", [torch.ones, np.ones])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_kept_failure_keeps_no_array_alive(failure, ones, assertion):
    array = ones(3)
    reference = weakref.ref(array)
    with pytest.raises((AssertionError, TypeError)) as caught:
        assertion(*FAILURES[failure](array))
    del array
    assert reference() is None
    assert caught.value.__context__ is None


@pytest.mark.usefixtures("without_the_collector")
@pytest.mark.parametrize("function", [pairs.originate_pairs, pairs.not_close_error_metas])
@pytest.mark.parametrize("failure", FAILURES)
def test_the_protocol_makes_no_reference_cycle(failure, function):
    def attempt(array):
        with contextlib.suppress(AssertionError, TypeError, pairs.ErrorMeta):
            function(*FAILURES[failure](array), pair_types=[pairs.TensorLikePair])
        return weakref.ref(array)

    reference = attempt(torch.ones(3))
    assert reference() is None


def test_pytest_shows_none_of_our_frames(pytester):
    pytester.makepyfile("""
        import numpy as np
        from tensorclose import assert_close, assert_equal

        def test_values(): assert_close(np.ones(2), np.zeros(2))
        def test_equal(): assert_equal([1], [2])
        def test_types(): assert_close("a", "a")
        def test_option(): assert_close(1, 1, max_ulps=-1)
        def test_keys(): assert_close({"a": 1}, {"b": 1})
    """)
    result = pytester.runpytest_subprocess("--tb=long")
    result.assert_outcomes(failed=5)
    result.stdout.no_re_match_line(r".*tensorclose([/\\]\w+)+\.py.*")
