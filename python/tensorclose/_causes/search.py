"""The lists of causes, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorclose._base.cause import Cause
from tensorclose._causes import arithmetic, arrangement, noise, places, rounding
from tensorclose._causes.evidence import Evidence

Explain = Callable[[Evidence], Cause | None]

# Each of these accounts for every mismatch, so the first that holds is the whole answer.
BY_VALUE: tuple[Explain, ...] = (rounding.rounded, arithmetic.scaled, arithmetic.offset, noise.noise)
BY_ARRANGEMENT: tuple[Explain, ...] = (arrangement.transposed, arrangement.shifted)
# Each of these says what the mismatches have in common, so several may hold. They need only the metrics.
IN_METRICS: tuple[Explain, ...] = (places.nonfinite, places.zeros, places.region)
OF_SHAPES: tuple[Explain, ...] = (arrangement.transposed, arrangement.reshaped_or_broadcast)


def causes_of_values(
    evidence: Evidence, whole_answers: Sequence[Explain] = (*BY_VALUE, *BY_ARRANGEMENT)
) -> tuple[Cause, ...]:
    """The causes for two arrays of one shape."""
    if evidence.criteria.are_met(evidence.metrics):
        # Only an attribute differs, such as the dtype.
        return _first_of([rounding.rounded], evidence)
    in_common = (*IN_METRICS, places.regular_stride) if evidence.can_be_read else IN_METRICS
    return _first_of(whole_answers, evidence) or tuple(
        filter(None, (explain(evidence) for explain in in_common))
    )


def causes_of_shapes(evidence: Evidence) -> tuple[Cause, ...]:
    """The causes for two arrays whose shapes differ."""
    return _first_of(OF_SHAPES, evidence)


def _first_of(causes: Sequence[Explain], evidence: Evidence) -> tuple[Cause, ...]:
    try:
        for explain in causes if evidence.can_be_read else ():
            if cause := explain(evidence):
                return (cause,)
    except OverflowError:
        # Python has no modulus for a complex number near the greatest double, so nothing can be guessed.
        pass
    return ()
