"""One side is the other, rounded to a narrower float."""

from __future__ import annotations

import math

from tensorclose._backends.interface import Guess
from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import ROUNDING_FORMATS, Rounding
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.evidence import Evidence, fraction_bits_in
from tensorclose._metrics.metrics import Metrics

# Rounding to the narrowest format, with its two bits of fraction, errs by at most an eighth.
_GREATEST_REL_L2 = 0.2
# A few values are round by chance. So many pairs must differ, and so many of the worst by different amounts.
_LEAST_UNEQUAL, _LEAST_DISTINCT_ERRORS = 8, 4


def rounded(evidence: Evidence) -> Cause | None:
    metrics, dtypes = evidence.metrics, evidence.dtypes
    if evidence.has_integers or metrics.nonfinite_mismatches or not 0 < metrics.rel_l2 < _GREATEST_REL_L2:
        return None
    finest = max(dtypes[0].fraction_bits, dtypes[1].fraction_bits)
    worst = [(each.actual.real, each.expected.real) for each in metrics.worst]
    # One side of a pair has no more bits than the format that it was rounded to.
    least_bits = min(map(fraction_bits_in, worst[0]))
    for name, rounding in ROUNDING_FORMATS.items():
        if not least_bits <= rounding.fraction_bits < finest:
            continue
        # Where a side has the narrow dtype, its values had to be round, and then a few are enough.
        is_a_guess = name not in (dtypes[0].name, dtypes[1].name)
        if is_a_guess and not _are_many(metrics, worst):
            continue
        for swapped, pairs in ((False, worst), (True, [(e, a) for a, e in worst])):
            is_likely = all(narrow == _round(wide, rounding) for narrow, wide in pairs)
            if is_likely and evidence.fits(Guess(rounding=rounding), swapped):
                # Gains near 1 may all round to 1, but ones are likelier to have never been loaded.
                narrow_side = evidence.expected if swapped else evidence.actual
                if is_a_guess and evidence.can_be_copied and evidence.is_constant(narrow_side):
                    return None
                return Cause(CauseKind.ROUNDED, f"Equal after rounding to {name}.")
    return None


def _are_many(metrics: Metrics, worst: list[tuple[float, float]]) -> bool:
    return metrics.unequal >= _LEAST_UNEQUAL and len({a - e for a, e in worst}) >= _LEAST_DISTINCT_ERRORS


def _round(value: float, rounding: Rounding) -> float:
    step = 2.0 ** (max(math.frexp(value)[1] - 1, rounding.least_exponent) - rounding.fraction_bits)
    return round(value / step) * step
