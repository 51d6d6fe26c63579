"""The order in which causes are tried."""

from __future__ import annotations

from tensorclose._causes import arithmetic, arrangement, places
from tensorclose._causes.evidence import Cause, Evidence
from tensorclose._figures import Figures
from tensorclose._summary import Index

# Each explains every mismatch, so the first that holds is the answer.
_WHOLE_ANSWERS = (
    arithmetic.rounded,
    arithmetic.scaled,
    arithmetic.offset,
    arithmetic.noise,
    arrangement.transposed,
    arrangement.shifted,
)


def causes_of_values(evidence: Evidence) -> tuple[Cause, ...]:
    for explain in _WHOLE_ANSWERS:
        if cause := explain(evidence):
            return (cause,)
    causes = causes_in_figures(evidence.figures, evidence.shape)
    return (*causes, stride) if (stride := places.regular_stride(evidence)) else causes


def causes_in_figures(figures: Figures, shape: Index) -> tuple[Cause, ...]:
    """Those that need no second look at the arrays, which may lie on other ranks."""
    return tuple(
        filter(None, [places.nonfinite(figures), places.zeros(figures), places.region(figures, shape)])
    )


def causes_of_shapes(evidence: Evidence) -> tuple[Cause, ...]:
    cause = arrangement.transposed(evidence) or arrangement.reshaped_or_broadcast(evidence)
    return (cause,) if cause else ()


def causes_of_dtypes(evidence: Evidence) -> tuple[Cause, ...]:
    """For values that are close, in dtypes that differ."""
    cause = arithmetic.rounded(evidence)
    return (cause,) if cause else ()
