"""The differences are no more than the rounding errors of a computation."""

from __future__ import annotations

from tensorclose._backends.interface import Guess, Misfits
from tensorclose._base.cause import Cause
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.vocabulary import CauseKind
from tensorclose._causes.allowance import Allowance, is_coarser_than_float32
from tensorclose._causes.evidence import Evidence
from tensorclose._metrics.metrics import Metrics

# An error is biased if a scale or an offset accounts for this share of it, far beyond what chance gives.
# By chance the share times the count of elements is 1 to 3, so this is five standard deviations.
_BIASED_SHARE, _LEAST_BIASED_COUNT = 0.25, 75
# So many values may lie anywhere by chance.
_FEW = 3


def noise(evidence: Evidence) -> Cause | None:
    metrics, epsilon = evidence.metrics, evidence.epsilon
    if evidence.has_integers or metrics.nonfinite_mismatches or epsilon > DTYPES["bfloat16"].epsilon:
        return None
    # A baseline shows how large rounding noise is, and the differences are larger.
    if evidence.criteria.baseline_factor is not None:
        return None
    allowance = Allowance.of(epsilon)
    if not 0 < metrics.rel_l2 <= allowance.typical:
        return None
    # In finer floats a rounded constant, such as 1/3, gives an honest bias.
    if is_coarser_than_float32(epsilon) and _is_biased(metrics):
        return None
    if not _explains_every_error(evidence, allowance.most):
        return None
    coarser = evidence.coarser_dtype
    text = f"The differences are rounding noise of {coarser.name}"
    criteria = evidence.criteria
    has_other_limits = criteria.need_one_dtype or criteria.has_whole_tests or criteria.max_rel_l2 is not None
    if not has_other_limits and metrics.passing_atol is not None:
        text += f": rtol={criteria.rtol}, atol={metrics.passing_atol} passes"
    return Cause(CauseKind.NOISE, f"{text}.")


def _is_biased(metrics: Metrics) -> bool:
    """Whether the errors lean one way, as those of truncation do."""
    share = max(metrics.share_of_a_scale, metrics.share_of_an_offset)
    return share > _BIASED_SHARE and share * metrics.finite > _LEAST_BIASED_COUNT


def _explains_every_error(evidence: Evidence, rtol: float) -> bool:
    """Whether each error is within `rtol` of its value, or of a typical value that has cancelled."""
    typical = evidence.metrics.typical_expected
    with_cancellation, without = Guess(rtol=rtol, atol=rtol * typical), Guess(rtol=rtol, counts_misfits=True)
    # Counting takes longer than testing. Where a sample shows ordinary values, it need not be done on all.
    sample = evidence.thinned()
    if sample and _is_ordinary(typical, sample) and _is_cancellation(sample, sample.test([without])[0], rtol):
        return evidence.fits(with_cancellation)
    unexplained, cancelled = evidence.test([with_cancellation, without])
    return not unexplained.count and _is_cancellation(evidence, cancelled, rtol)


def _is_cancellation(evidence: Evidence, cancelled: Misfits, rtol: float) -> bool:
    """Whether the errors that exceed `rtol` can be what is left when ordinary terms cancel.

    A few huge values, such as masked scores, raise the typical value, and then any error in the others
    would fit.
    """
    if not cancelled.count:
        return True
    if 2 * cancelled.count > evidence.metrics.unequal:
        return False
    # Terms of this size must have cancelled.
    return _is_ordinary(cancelled.greatest / rtol, evidence)


def _is_ordinary(size: float, evidence: Evidence) -> bool:
    """Whether expected has values below a size, and most of those not far below it."""
    nonzero, above_a_quarter, above = evidence.counts_above([0, size / 4, size])
    just_below, far_below = above_a_quarter - above, nonzero - above_a_quarter
    # Values that are spread evenly have a third as many far below as just below.
    return nonzero > above and far_below <= 2 * just_below + _FEW
