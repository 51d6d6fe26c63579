"""What a cause is, and what it may look at."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tensorclose._arrays import Array, is_integer
from tensorclose._arrays.views import zeros_like
from tensorclose._backends.chunks import boxes
from tensorclose._backends.summarize import summarize
from tensorclose._criteria import Criteria
from tensorclose._figures import Figures
from tensorclose._summary import Index
from tensorclose._tolerances import Tolerance, loosest

_SAMPLE = 4096
_FRACTION_BITS = {
    "float16": 10,
    "complex32": 10,
    "bfloat16": 7,
    "bcomplex32": 7,
    "float32": 23,
    "complex64": 23,
}


@dataclass(frozen=True, slots=True)
class Cause:
    """An explanation that has been confirmed on the whole tensor.

    Attributes:
        kind: "transposed", "reshaped", "scaled", "offset", "shifted", "region", "zeros", "rounded",
            "noise", "nonfinite" or "renamed".
        text: A sentence for people.
    """

    kind: str
    text: str


class Evidence(NamedTuple):
    """Two dense arrays. They have figures only if their shapes are equal."""

    actual: Array
    expected: Array
    dtypes: tuple[str, str]
    criteria: Criteria
    figures: Figures

    @property
    def shape(self) -> Index:
        return tuple(self.expected.shape)

    @property
    def are_integers(self) -> bool:
        return all(map(is_integer, self.dtypes))

    @property
    def epsilon(self) -> float:
        """The step after 1 in the coarser dtype."""
        return 2.0 ** -min(map(fraction_bits, self.dtypes))

    @property
    def tolerance(self) -> Tolerance:
        """Within which two arrays have the same values. A NaN that has moved along is the same value."""
        if self.criteria.enforces_tolerance:
            return self.criteria.tolerance._replace(equal_nan=True)
        return Tolerance(*loosest(self.dtypes), equal_nan=True)

    def agreement(self, actual: Array, expected: Array) -> str | None:
        """None if two rearranged arrays differ; else what a sentence must add about how well they agree."""
        for tolerance, qualifier in self._tolerances():
            if _agree(actual, expected, tolerance) and self._is_telling(actual, expected, tolerance):
                return qualifier
        return None

    def _tolerances(self) -> Iterator[tuple[Tolerance, str]]:
        yield self.tolerance, ""
        # A rounded checkpoint can be rearranged too. But rounding alone must not look like a rearrangement.
        gross = not self.figures.numel or self.figures.rel_l2 > 0.1
        if gross and not any(map(is_integer, self.dtypes)):
            rtol, atol, _ = self.tolerance
            yield Tolerance(max(rtol, 2**-7), atol, equal_nan=True), ", to the precision of bfloat16"

    def _is_telling(self, actual: Array, expected: Array, tolerance: Tolerance) -> bool:
        """Values that are all below `atol` agree in any arrangement, and some agree as they stand."""
        if _agree(zeros_like(expected), expected, tolerance):
            tolerance = tolerance._replace(atol=0)
            if not _agree(actual, expected, tolerance):
                return False
        return tuple(self.actual.shape) != self.shape or not _agree(self.actual, self.expected, tolerance)


def _agree(actual: Array, expected: Array, tolerance: Tolerance) -> bool:
    if math.prod(actual.shape) > _SAMPLE:
        sample = next(boxes(actual.shape, _SAMPLE))
        if summarize(actual[sample], expected[sample], tolerance):
            return False
    return summarize(actual, expected, tolerance) is None


@cache
def fraction_bits(dtype: str) -> int:
    """Integers count as doubles."""
    named = re.match(r"float\d_e\dm(\d)", dtype)
    return int(named[1]) if named else _FRACTION_BITS.get(dtype, 52)
