"""The lists of the causes that read the values on the host, in the order in which they are tried."""

from __future__ import annotations

import numpy as np

from tensorclose._base.cause import Cause
from tensorclose._causes import conjugation, fits, orders, outliers, places, precision, ranges
from tensorclose._causes.evidence import Evidence, Explain, first_of

# Each of these accounts for every mismatch. Where those lie is still worth saying.
WHOLE_ANSWERS: tuple[Explain, ...] = (
    conjugation.conjugated,
    ranges.wrapped,
    ranges.clamped,
    orders.in_column_order,
    orders.permuted,
)
PATTERNS: tuple[Explain, ...] = (places.regular_stride, outliers.tiles)
# These would fit much that has another cause: a factor for each row also fits rows that are zeroed.
LAST_RESORTS: tuple[Explain, ...] = (fits.scaled_or_offset, places.filled_box, precision.precision)


@np.errstate(all="ignore")
def causes_on_the_host(evidence: Evidence) -> tuple[Cause, ...]:
    if found := first_of(WHOLE_ANSWERS, evidence) + _in_common(evidence):
        return found
    outlying = outliers.beyond_noise(evidence)
    if outlying and (found := _in_common(outlying)):
        return _beyond_noise(found)
    found = first_of(LAST_RESORTS, evidence)
    return found if found or not outlying else _beyond_noise(first_of([places.filled_box], outlying))


def _in_common(evidence: Evidence) -> tuple[Cause, ...]:
    return places.in_metrics(evidence) + first_of(PATTERNS, evidence)


def _beyond_noise(causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
    return tuple(Cause(cause.kind, f"Beyond rounding noise: {cause.text}") for cause in causes)
