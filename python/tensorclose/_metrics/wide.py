"""Numbers with an exponent of any size, for sums of squares that would overflow or underflow a double."""

from __future__ import annotations

import math
from typing import NamedTuple


class Wide(NamedTuple):
    """The number `value * 2**exponent`."""

    value: float = 0.0
    exponent: int = 0

    def plus(self, other: Wide) -> Wide:
        if not (self.value and other.value):
            return self if self.value else other
        low, high = (self, other) if self.exponent < other.exponent else (other, self)
        return Wide(high.value + math.ldexp(low.value, low.exponent - high.exponent), high.exponent)

    def minus(self, other: Wide) -> Wide:
        return self.plus(Wide(-other.value, other.exponent))

    def times(self, other: Wide) -> Wide:
        return Wide(self.value * other.value, self.exponent + other.exponent)

    def over(self, other: Wide) -> float:
        """The quotient as a double, which may be infinite."""
        return _as_double(self.value / other.value, self.exponent - other.exponent)

    def root(self) -> Wide:
        half, odd = divmod(self.exponent, 2)
        return Wide(math.sqrt(self.value * (1 + odd)), half)

    def root_of_ratio(self, other: Wide) -> float:
        """The square root of the quotient as a double, which may be infinite."""
        half, odd = divmod(self.exponent - other.exponent, 2)
        return _as_double(math.sqrt(self.value * (1 + odd)) / math.sqrt(other.value), half)


def _as_double(value: float, exponent: int) -> float:
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return math.copysign(math.inf, value)
