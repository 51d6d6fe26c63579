"""How large the errors of rounding can be."""

from __future__ import annotations

from typing import NamedTuple

from tensorclose._base.dtypes import DTYPES
from tensorclose._causes.evidence import Evidence

# A sum of n terms errs by about sqrt(n) steps, so these cover sums of a few hundred terms and their tails.
_STEPS_OF_FINE_FLOATS = 16, 128
# Half types are added up in float32, so a kernel errs by 0.2 to 0.4 steps, and a short unfused chain by 0.6.
# A constant that is off by 1% gives 0.7 in bfloat16, and so does a small update of weights. The worst
# of millions of such errors is some ten times the typical one.
_STEPS_OF_HALF_TYPES = 0.65, 8
# Beside a confirmed cause, noise may be as large as that of unfused attention.
_ROOM_UNDER_A_CAUSE = 1.6


class Allowance(NamedTuple):
    """The relative error that rounding may account for: in the norm, and in any one element."""

    typical: float
    most: float

    @classmethod
    def of(cls, epsilon: float) -> Allowance:
        typical, most = _STEPS_OF_HALF_TYPES if is_coarser_than_float32(epsilon) else _STEPS_OF_FINE_FLOATS
        return cls(typical * epsilon, most * epsilon)

    @classmethod
    def under_a_cause(cls, evidence: Evidence) -> Allowance:
        """Integers have no noise. That of a float8 would hide anything, so it gets that of bfloat16."""
        if evidence.are_integers:
            return cls(0, 0)
        typical, most = cls.of(min(evidence.epsilon_of_values, DTYPES["bfloat16"].epsilon))
        return cls(_ROOM_UNDER_A_CAUSE * typical, most)


def is_coarser_than_float32(epsilon: float) -> bool:
    return epsilon > DTYPES["float32"].epsilon
