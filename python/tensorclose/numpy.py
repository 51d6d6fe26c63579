"""A faster `numpy.testing.assert_allclose`."""

from typing import Any

import numpy as np
from numpy.testing import assert_allclose as _numpy_assert_allclose

from tensorclose._api import numpy_rules

__all__ = ["assert_allclose"]
__tracebackhide__ = True


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    equal_nan: bool = True,
    err_msg: str = "",
    verbose: bool = True,
    *,
    strict: bool = False,
) -> None:
    """Raise unless `|actual - desired| <= atol + rtol * |desired|` everywhere, by NumPy's rules.

    The kernel passes what NumPy is sure to pass. All else goes to NumPy's own function, so a failure has
    NumPy's message, with an explanation in its notes.

    Args:
        actual: Anything that NumPy makes an array of.
        desired: The reference. Either side may be a scalar, which is compared with every element.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        equal_nan: Whether NaN matches NaN.
        err_msg: Is added to the message.
        verbose: Whether the message shows the arrays.
        strict: Whether shapes and dtypes must be equal. It needs NumPy 2.
    """
    actual, desired = np.asanyarray(actual), np.asanyarray(desired)
    if numpy_rules.is_provably_close(actual, desired, rtol, atol, equal_nan, strict):
        return
    newer: dict[str, Any] = {"strict": strict} if strict else {}
    try:
        _numpy_assert_allclose(actual, desired, rtol, atol, equal_nan, err_msg, verbose, **newer)
    except AssertionError as error:
        for note in numpy_rules.explanation(actual, desired, rtol, atol, equal_nan, strict):
            error.add_note(note)
        raise
