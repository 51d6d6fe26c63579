"""The lists of causes, in the order in which they are tried.

Those that need NumPy are imported only once they are wanted, since torch may be installed without it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorclose._base.cause import Cause
from tensorclose._causes import arithmetic, arrangement, noise, places, rounding
from tensorclose._causes.evidence import LEAST_FOR_A_PATTERN, Evidence, Explain, first_of


def _truncated(evidence: Evidence) -> Cause | None:
    if evidence.metrics.unequal < LEAST_FOR_A_PATTERN or not evidence.can_be_copied:
        return None
    from tensorclose._causes.truncation import truncated

    return truncated(evidence)


# These say how one dtype became another, which is worth knowing even if the values are close.
OF_DTYPES: tuple[Explain, ...] = (rounding.rounded, _truncated)
# Each of these accounts for every mismatch, so the first that holds is the whole answer.
BY_VALUE: tuple[Explain, ...] = (
    rounding.rounded,
    arithmetic.scaled,
    arithmetic.offset,
    _truncated,
    noise.noise,
)
BY_ARRANGEMENT: tuple[Explain, ...] = (arrangement.transposed, arrangement.shifted)
OF_SHAPES: tuple[Explain, ...] = (
    arrangement.transposed,
    arrangement.reshaped_or_broadcast,
    arrangement.padded,
)


def causes_of_values(
    evidence: Evidence, whole_answers: Sequence[Explain] = (*BY_VALUE, *BY_ARRANGEMENT)
) -> tuple[Cause, ...]:
    """The causes for two arrays of one shape."""
    metrics = evidence.metrics
    if evidence.criteria.are_met(metrics):
        # Only an attribute differs, such as the dtype.
        return first_of(OF_DTYPES, evidence)
    if found := first_of(whole_answers, evidence):
        return found
    may_show_more = metrics.numel >= LEAST_FOR_A_PATTERN or evidence.has_complex or evidence.has_integers
    if not (may_show_more and evidence.can_be_copied):
        return places.in_metrics(evidence) + first_of([places.regular_stride], evidence)
    from tensorclose._causes.host_search import causes_on_the_host

    return causes_on_the_host(evidence)


def causes_of_shapes(evidence: Evidence) -> tuple[Cause, ...]:
    """The causes for two arrays whose shapes differ."""
    return first_of(OF_SHAPES, evidence)
