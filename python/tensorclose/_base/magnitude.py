"""The absolute value of a number that may be complex."""

import cmath
import math


def magnitude(number: complex) -> float:
    """`abs(number)`. For a complex NaN, CPython's raises if an earlier call has left `errno` at overflow."""
    is_nan = isinstance(number, complex) and cmath.isnan(number) and not cmath.isinf(number)
    return math.nan if is_nan else abs(number)
