"""All that one leaf must meet."""

from __future__ import annotations

from collections.abc import Iterator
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
    # The mask itself goes with the operands.
    is_masked: bool = False

    @classmethod
    def of(cls, tolerance: Tolerance) -> Criteria:
        """The criteria of torch's assertion, in which a tolerance alone decides."""
        return cls(tolerance.rtol, tolerance.atol, tolerance)

    @property
    def is_tolerance_alone(self) -> bool:
        """Whether the tolerance alone decides, so that a summary is enough."""
        return self.enforces_tolerance and not (
            self.need_one_dtype or self.max_rel_l2 is not None or self.has_budget or self.is_masked
        )

    @property
    def need_one_dtype(self) -> bool:
        return self.bitwise or self.max_ulps is not None

    @property
    def has_budget(self) -> bool:
        return self.max_mismatches is not None or self.max_mismatch_ratio is not None

    def for_every_element(self) -> Criteria:
        """These criteria with neither a budget nor a mask to excuse an element."""
        return self._replace(max_mismatches=None, max_mismatch_ratio=None, is_masked=False)

    def across_dtypes(self) -> Criteria:
        """Those of these criteria that mean something for two dtypes."""
        return self._replace(max_ulps=None, bitwise=False) if self.need_one_dtype else self

    def with_ratio_as_count(self, numel: int) -> Criteria:
        if (ratio := self.max_mismatch_ratio) is None:
            return self
        nearest = round(ratio * numel)
        count = nearest if nearest / numel <= ratio else nearest - 1
        least = count if self.max_mismatches is None else min(count, self.max_mismatches)
        return self._replace(max_mismatches=least, max_mismatch_ratio=None)

    def are_met(self, metrics: Metrics) -> bool:
        within_norm = self.max_rel_l2 is None or _within_norm(metrics, self.max_rel_l2)
        return within_norm and (not metrics.mismatches or self._within_budget(metrics))

    def _within_budget(self, metrics: Metrics) -> bool:
        count, ratio = self.max_mismatches, self.max_mismatch_ratio
        return (
            self.has_budget
            and not metrics.nonfinite_mismatches
            and (count is None or metrics.mismatches <= count)
            and (ratio is None or metrics.mismatches / metrics.numel <= ratio)
        )

    def describe(self, metrics: Metrics) -> str:
        """The message for metrics that fail, in the manner of torch's."""
        verdict = "bitwise equal" if self.bitwise else "close"
        return f"Tensor-likes are not {verdict}!\n\n" + "\n".join(self._lines(metrics))

    def _lines(self, metrics: Metrics) -> Iterator[str]:
        def allowed(*limits: object) -> str:
            named = [str(limit) for limit in limits if limit is not None]
            return f" (up to {' and '.join(named)} allowed)" if named else ""

        ratio = None if self.max_mismatch_ratio is None else f"{100 * self.max_mismatch_ratio:g}%"
        if metrics.mismatches:
            count = f"{metrics.mismatches} / {metrics.numel} ({metrics.mismatches / metrics.numel:.1%})"
            yield f"Mismatched elements: {count}{allowed(self.max_mismatches, ratio)}"
        if metrics.nonfinite_mismatches:
            yield f"Mismatched NaN or infinities: {metrics.nonfinite_mismatches} (none allowed)"
        for kind, peak, limit in (
            ("absolute", metrics.max_abs, self.atol),
            ("relative", metrics.max_rel, self.rtol),
        ):
            if peak and peak.value:
                bound = allowed(limit if self.enforces_tolerance else None)
                yield f"Greatest {kind} difference: {peak.value} at index {peak.index}{bound}"
        if self.max_ulps is not None and metrics.max_ulps is not None:
            yield f"Greatest distance in ULPs: {metrics.max_ulps}{allowed(self.max_ulps)}"
        if self.max_rel_l2 is not None:
            yield f"Relative L2 error: {metrics.rel_l2}{allowed(self.max_rel_l2)}"


def _within_norm(metrics: Metrics, limit: float) -> bool:
    # Against all zeros only equality passes, even an infinite limit.
    return (
        metrics.rel_l2 <= limit
        if metrics.sums.squared_expected.value
        else not metrics.sums.squared_error.value
    )
