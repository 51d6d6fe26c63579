"""The pairs that NumPy's `assert_allclose` is sure to pass, and the notes on those that it fails.

NumPy wants `|x - y| <= atol + rtol * |y|`. It subtracts in the common dtype, and computes the tolerance in
the dtype of `y`, which is float64 for integers. The kernel does all of it in the common dtype. So the two
take the same steps, with the same roundings, wherever `y` has that dtype.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._base.errors import notes_are_wanted
from tensorclose._engine.plans import plan_for

__tracebackhide__ = True

# By dtype character, actual and then desired.
_INTEGERS = "?bhilqBHILQ"
_IN_DOUBLES = {(one, "d") for one in _INTEGERS + "efd"} | {("d", other) for other in _INTEGERS}
_IN_NARROW_FLOATS = {("f", "f"), ("e", "f"), ("e", "e")}
# NumPy subtracts integers as doubles, and its complex modulus has a rounding of its own.
_ONLY_IF_EQUAL = {(one, other) for one in _INTEGERS for other in _INTEGERS} | {("F", "F"), ("D", "D")}
# Just below float16's greatest value. NumPy 1 lets a larger tolerance widen the arithmetic.
_NARROW_LIMIT = 60_000
# NumPy refuses an int that no dtype holds.
_WIDE_LIMIT = 1e18


def is_provably_close(actual: Any, desired: Any, rtol: Any, atol: Any, equal_nan: Any, strict: Any) -> bool:
    """Whether NumPy is certain to pass these arrays. False means only that it must decide."""
    if type(actual) is not np.ndarray or type(desired) is not np.ndarray:
        return False
    if strict is not False and (actual.shape != desired.shape or actual.dtype != desired.dtype):
        return False
    dtypes = actual.dtype.char, desired.dtype.char
    if not (actual.ndim and desired.ndim):
        # In NumPy 1 a 0-d float yields to the dtype of the other side.
        if "e" in dtypes or "f" in dtypes:
            return False
        actual, desired = _broadcast(np.atleast_1d(actual) if desired.ndim == 0 else actual, desired)

    if dtypes in _IN_NARROW_FLOATS:
        # A NumPy scalar would widen the arithmetic, where a Python number is rounded to the dtype.
        if not _are_numbers(rtol, atol, (float, int), _NARROW_LIMIT):
            return False
        if dtypes[1] == "e":
            rtol, atol = np.float16(rtol), np.float16(atol)
    elif not _are_numbers(rtol, atol, (float, int, np.float64, np.float32), _WIDE_LIMIT):
        return False
    elif dtypes in _ONLY_IF_EQUAL:
        rtol, atol, equal_nan = 0, 0, False
    elif dtypes not in _IN_DOUBLES:
        return False
    if type(equal_nan) not in (bool, np.bool_):
        return False
    options = {"rtol": float(rtol), "atol": float(atol), "equal_nan": bool(equal_nan), "check_dtype": False}
    return plan_for((), options).screen(actual, desired) is None


def _are_numbers(rtol: Any, atol: Any, types: tuple[type, ...], limit: float) -> bool:
    return type(rtol) in types and type(atol) in types and 0 <= rtol <= limit and 0 <= atol <= limit


def _broadcast(actual: NDArray[Any], desired: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """NumPy's assertion broadcasts nothing but a 0-d array."""
    if desired.ndim == 0:
        return actual, np.broadcast_to(desired, actual.shape)
    return (np.broadcast_to(actual, desired.shape) if actual.ndim == 0 else actual), desired


def as_close_arguments(
    actual: Any, desired: Any, rtol: Any, atol: Any, equal_nan: Any, strict: Any
) -> tuple[Any, Any, dict[str, Any]]:
    """The nearest call of `assert_close`. It is good for explaining, not for a verdict."""
    if not strict:
        actual, desired = _broadcast(actual, desired)
    return actual, desired, {"rtol": rtol, "atol": atol, "equal_nan": equal_nan, "check_dtype": bool(strict)}


def explanation(actual: Any, desired: Any, *rules: Any) -> list[str]:
    # A subclass, such as a masked array or a quantity with units, has rules of its own.
    if type(actual) is not np.ndarray or type(desired) is not np.ndarray or not notes_are_wanted():
        return []
    from tensorclose._engine.assertion import first_failure

    try:
        actual, desired, options = as_close_arguments(actual, desired, *rules)
        plan = plan_for((), options)
        walked = plan.screen(actual, desired)
        failure = walked and first_failure(walked, plan.options, None)[0]
    except Exception as fault:
        from tensorclose._engine.faults import remark_about

        return [remark_about(fault)]
    return failure.notes if failure else []
