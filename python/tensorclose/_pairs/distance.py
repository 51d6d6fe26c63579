"""The tolerance's rule for two Python numbers, which may be of any size."""

from __future__ import annotations

import math
from typing import Any

from tensorclose._base.dtypes import GREATEST_EXACT_INTEGER


def is_within(actual: Any, expected: Any, rtol: Any, atol: Any) -> bool:
    """Whether `|actual - expected| <= atol + rtol * |expected|`, with a finite left side."""
    try:
        error = abs(actual - expected)
        if not (error < math.inf and error <= (allowed := atol + rtol * abs(expected))):
            return False
        return not rounds_an_integer(actual, expected) or bool(exact_distance(actual, expected) <= allowed)
    except (OverflowError, TypeError):
        return _is_within_exactly(actual, expected, rtol, atol)


def rounds_an_integer(actual: complex, expected: complex) -> bool:
    """Whether Python would round an integer in order to subtract the two."""
    return any(
        isinstance(one, int) and abs(one) > GREATEST_EXACT_INTEGER and isinstance(other, float | complex)
        for one, other in ((actual, expected), (expected, actual))
    )


def exact_distance(actual: complex, expected: complex) -> float:
    """The distance of two finite numbers, rounded only after they are subtracted."""
    from fractions import Fraction

    return math.hypot(Fraction(actual.real) - Fraction(expected.real), actual.imag - expected.imag)


def _is_within_exactly(actual: Any, expected: Any, rtol: Any, atol: Any) -> bool:
    """The rule for numbers beyond the range of a double, and for tolerances that do not mix with one."""
    from decimal import MAX_EMAX, Context, Decimal, localcontext

    def decimal(number: Any) -> Decimal:
        return Decimal(number if isinstance(number, int | Decimal) else float(number))

    def length(real: Decimal, imaginary: Decimal) -> Decimal:
        return (real * real + imaginary * imaginary).sqrt() if imaginary else abs(real)

    # A double has at most 767 significant digits, so at this precision it is held exactly.
    with localcontext(Context(prec=800, Emax=MAX_EMAX, traps=[])):
        real, imaginary = decimal(expected.real), decimal(expected.imag)
        error = length(decimal(actual.real) - real, decimal(actual.imag) - imaginary)
        return error.is_finite() and error <= decimal(atol) + decimal(rtol) * length(real, imaginary)
