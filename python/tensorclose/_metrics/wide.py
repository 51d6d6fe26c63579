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
        exponent = max(self.exponent, other.exponent)
        return Wide(sum(math.ldexp(each.value, each.exponent - exponent) for each in (self, other)), exponent)

    def times(self, other: Wide) -> Wide:
        return Wide(self.value * other.value, self.exponent + other.exponent)

    def over(self, other: Wide) -> float:
        """The quotient as a double, which may be infinite."""
        try:
            return math.ldexp(self.value / other.value, self.exponent - other.exponent)
        except OverflowError:
            return math.copysign(math.inf, self.value)

    def root(self) -> Wide:
        half, odd = divmod(self.exponent, 2)
        return Wide(math.sqrt(self.value * (1 + odd)), half)
