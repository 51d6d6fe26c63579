"""All that one leaf must meet."""

from __future__ import annotations

import operator
from typing import NamedTuple

from tensorclose._metrics.metrics import Metrics
from tensorclose._options.tolerances import Tolerance


class Criteria(NamedTuple):
    """The limits of one leaf. Rust reads these fields by name."""

    # As the caller passed them, for messages.
    rtol: float
    atol: float
    tolerance: Tolerance
    # False where other criteria have replaced the default tolerance, which then is zero.
    enforces_tolerance: bool = True
    max_ulps: int | None = None
    bitwise: bool = False
    max_rel_l2: float | None = None
    max_mismatches: int | None = None
    max_mismatch_ratio: float | None = None
    outlier_atol: float | None = None
    outlier_ulps: int | None = None
    # None without a baseline, which itself goes with the operands.
    baseline_factor: float | None = None
    max_kl: float | None = None
    min_top1: float | None = None
    # The mask itself goes with the operands.
    is_masked: bool = False

    @classmethod
    def of(cls, tolerance: Tolerance) -> Criteria:
        """The criteria of torch's assertion, in which a tolerance alone decides."""
        return cls(tolerance.rtol, tolerance.atol, tolerance)

    @property
    def is_tolerance_alone(self) -> bool:
        """Whether the tolerance alone decides, so that a summary is enough."""
        # Every optional field is looked at, so that a new criterion cannot be overlooked here.
        return _beyond_tolerance(self) == _NOTHING_BEYOND

    @property
    def are_elementwise(self) -> bool:
        """Whether arrays meet these criteria just if each of their pairs does."""
        return self._replace(enforces_tolerance=True, max_ulps=None, bitwise=False).is_tolerance_alone

    @property
    def need_one_dtype(self) -> bool:
        return self.bitwise or self.max_ulps is not None or self.outlier_ulps is not None

    @property
    def has_budget(self) -> bool:
        return self.max_mismatches is not None or self.max_mismatch_ratio is not None

    @property
    def limits_outliers(self) -> bool:
        return self.outlier_atol is not None or self.outlier_ulps is not None

    @property
    def has_logit_limits(self) -> bool:
        return self.max_kl is not None or self.min_top1 is not None

    @property
    def has_whole_tests(self) -> bool:
        """Whether there are tests that neither a screen nor the metrics of a back end can decide."""
        return self.baseline_factor is not None or self.has_logit_limits

    @property
    def has_only_whole_tests(self) -> bool:
        """Whether finite values have nothing else to meet."""
        # Every other field is looked at, so that a new criterion cannot be overlooked here.
        rest = self._replace(baseline_factor=None, max_kl=None, min_top1=None, is_masked=False)
        return not self.enforces_tolerance and rest._replace(enforces_tolerance=True).is_tolerance_alone

    def for_every_element(self) -> Criteria:
        """These criteria with neither a budget nor a mask to excuse an element."""
        return self._replace(
            max_mismatches=None,
            max_mismatch_ratio=None,
            outlier_atol=None,
            outlier_ulps=None,
            is_masked=False,
        )

    def counted_part(self) -> Criteria:
        """Those of these criteria that a count of mismatches decides."""
        return self._replace(max_rel_l2=None, outlier_atol=None, outlier_ulps=None)

    def as_computed(self) -> Criteria:
        """These criteria with floats for the tolerances as passed, which may be arrays, so that they hash."""
        return self._replace(rtol=self.tolerance.rtol, atol=self.tolerance.atol)

    def across_dtypes(self) -> Criteria:
        """Those of these criteria that mean something for two dtypes."""
        return self._replace(max_ulps=None, outlier_ulps=None, bitwise=False) if self.need_one_dtype else self

    def with_ratio_as_count(self, numel: int) -> Criteria:
        if (ratio := self.max_mismatch_ratio) is None:
            return self
        nearest = round(ratio * numel)
        count = nearest if nearest / numel <= ratio else nearest - 1
        least = count if self.max_mismatches is None else min(count, self.max_mismatches)
        return self._replace(max_mismatches=least, max_mismatch_ratio=None)

    def are_met(self, metrics: Metrics) -> bool:
        if self.has_whole_tests and metrics.objections != ():
            return False
        return self.allow_norm(metrics) and self.allow_mismatches(metrics)

    def allow_norm(self, metrics: Metrics) -> bool:
        if self.max_rel_l2 is None:
            return True
        # Against all zeros only equality passes, even an infinite limit.
        if not metrics.sums.squared_expected.value:
            return not metrics.sums.squared_error.value
        return metrics.rel_l2 <= self.max_rel_l2

    def allow_mismatches(self, metrics: Metrics) -> bool:
        """Whether there are no mismatches, or only such as the budget excuses."""
        count, ratio = self.max_mismatches, self.max_mismatch_ratio
        return not metrics.mismatches or (
            self.has_budget
            and not metrics.nonfinite_mismatches
            and (count is None or metrics.mismatches <= count)
            and (ratio is None or metrics.mismatches / metrics.numel <= ratio)
            # Mismatches come first among the worst elements.
            and (self.outlier_atol is None or metrics.worst[0].error <= self.outlier_atol)
            and (self.outlier_ulps is None or metrics.mismatch_ulps <= self.outlier_ulps)
        )


_beyond_tolerance = operator.attrgetter(*Criteria._field_defaults)
_NOTHING_BEYOND = tuple(Criteria._field_defaults.values())
