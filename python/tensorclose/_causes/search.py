"""The lists of causes, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tensorclose._base.cause import Cause
from tensorclose._causes import (
    arithmetic,
    arrangement,
    conjugation,
    fits,
    noise,
    orders,
    outliers,
    places,
    precision,
    ranges,
    rounding,
    truncation,
)
from tensorclose._causes.evidence import LEAST_FOR_A_PATTERN, Evidence

Explain = Callable[[Evidence], Cause | None]

# These say how one dtype became another, which is worth knowing even if the values are close.
OF_DTYPES: tuple[Explain, ...] = (rounding.rounded, truncation.truncated)
# Each of these accounts for every mismatch, so the first that holds is the whole answer.
BY_VALUE: tuple[Explain, ...] = (
    rounding.rounded,
    arithmetic.scaled,
    arithmetic.offset,
    truncation.truncated,
    noise.noise,
)
BY_ARRANGEMENT: tuple[Explain, ...] = (arrangement.transposed, arrangement.shifted)
# So does each of these, which read the values on the host. Where the mismatches lie is still worth saying.
ON_THE_HOST: tuple[Explain, ...] = (
    conjugation.conjugated,
    ranges.wrapped,
    ranges.clamped,
    orders.in_column_order,
    orders.permuted,
)
# Each of these says what the mismatches have in common, so several may hold. They need only the metrics.
IN_METRICS: tuple[Explain, ...] = (places.nonfinite, places.zeros, places.region)
# These would fit much that has another cause: a factor for each row also fits rows that are zeroed.
LAST_RESORTS: tuple[Explain, ...] = (fits.scaled_or_offset, places.filled_box, precision.precision)
OF_SHAPES: tuple[Explain, ...] = (
    arrangement.transposed,
    arrangement.reshaped_or_broadcast,
    arrangement.padded,
)


def causes_of_values(
    evidence: Evidence, whole_answers: Sequence[Explain] = (*BY_VALUE, *BY_ARRANGEMENT)
) -> tuple[Cause, ...]:
    """The causes for two arrays of one shape."""
    if evidence.criteria.are_met(evidence.metrics):
        # Only an attribute differs, such as the dtype.
        return _first_of(OF_DTYPES, evidence)
    if found := _first_of(whole_answers, evidence):
        return found
    may_show_more = (
        evidence.metrics.numel >= LEAST_FOR_A_PATTERN or evidence.has_complex or evidence.has_integers
    )
    return _from_the_host(evidence) if may_show_more and evidence.can_be_copied else _in_common(evidence)


@np.errstate(all="ignore")
def _from_the_host(evidence: Evidence) -> tuple[Cause, ...]:
    if found := _first_of(ON_THE_HOST, evidence) + _in_common(evidence):
        return found
    outlying = outliers.beyond_noise(evidence)
    if outlying and (found := _in_common(outlying)):
        return _beyond_noise(found)
    found = _first_of(LAST_RESORTS, evidence)
    return found if found or not outlying else _beyond_noise(_first_of([places.filled_box], outlying))


def _beyond_noise(causes: tuple[Cause, ...]) -> tuple[Cause, ...]:
    return tuple(Cause(cause.kind, f"Beyond rounding noise: {cause.text}") for cause in causes)


def _in_common(evidence: Evidence) -> tuple[Cause, ...]:
    found = tuple(filter(None, (explain(evidence) for explain in IN_METRICS)))
    return found + _first_of((places.regular_stride, outliers.tiles), evidence)


def causes_of_shapes(evidence: Evidence) -> tuple[Cause, ...]:
    """The causes for two arrays whose shapes differ."""
    return _first_of(OF_SHAPES, evidence)


def _first_of(causes: Sequence[Explain], evidence: Evidence) -> tuple[Cause, ...]:
    for explain in causes if evidence.can_be_read else ():
        try:
            if cause := explain(evidence):
                return (cause,)
        except OverflowError:
            # Python has no square or modulus for a number near the greatest double.
            continue
    return ()
