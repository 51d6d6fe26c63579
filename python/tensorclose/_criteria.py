"""All that one leaf must meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tensorclose._figures import Figures
from tensorclose._tolerances import Tolerance

if TYPE_CHECKING:
    from tensorclose._arrays import Array


class Criteria(NamedTuple):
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
    mask: Array | None = None

    @property
    def are_torchs(self) -> bool:
        """Whether the tolerance alone decides, so that a summary is enough."""
        return self.mask is None and self[3:-1] == (True, None, False, None, None, None)

    @property
    def need_one_dtype(self) -> bool:
        return self.bitwise or self.max_ulps is not None

    def with_ratio_as_count(self, numel: int) -> Criteria:
        if (ratio := self.max_mismatch_ratio) is None:
            return self
        nearest = round(ratio * numel)
        count = nearest if nearest / numel <= ratio else nearest - 1
        least = count if self.max_mismatches is None else min(count, self.max_mismatches)
        return self._replace(max_mismatches=least, max_mismatch_ratio=None)

    def are_met(self, figures: Figures) -> bool:
        within_norm = self.max_rel_l2 is None or _within_norm(figures, self.max_rel_l2)
        return within_norm and (not figures.mismatches or self._within_budget(figures))

    def _within_budget(self, figures: Figures) -> bool:
        count, ratio = self.max_mismatches, self.max_mismatch_ratio
        return (
            (count is not None or ratio is not None)
            and not figures.nonfinite_mismatches
            and (count is None or figures.mismatches <= count)
            and (ratio is None or figures.mismatches / figures.numel <= ratio)
        )

    def describe(self, figures: Figures) -> str:
        """The message for figures that fail, in the manner of torch's."""
        verdict = "bitwise equal" if self.bitwise else "close"
        return f"Tensor-likes are not {verdict}!\n\n" + "\n".join(self._lines(figures))

    def _lines(self, figures: Figures) -> Iterator[str]:
        def allowed(*limits: object) -> str:
            named = [str(limit) for limit in limits if limit is not None]
            return f" (up to {' and '.join(named)} allowed)" if named else ""

        ratio = None if self.max_mismatch_ratio is None else f"{100 * self.max_mismatch_ratio:g}%"
        if figures.mismatches:
            count = f"{figures.mismatches} / {figures.numel} ({figures.mismatches / figures.numel:.1%})"
            yield f"Mismatched elements: {count}{allowed(self.max_mismatches, ratio)}"
        if figures.nonfinite_mismatches:
            yield f"Mismatched NaN or infinities: {figures.nonfinite_mismatches} (none allowed)"
        for kind, peak, limit in (
            ("absolute", figures.max_abs, self.atol),
            ("relative", figures.max_rel, self.rtol),
        ):
            if peak and peak[0]:
                bound = allowed(limit if self.enforces_tolerance else None)
                yield f"Greatest {kind} difference: {peak[0]} at index {peak[1]}{bound}"
        if self.max_ulps is not None and figures.max_ulps is not None:
            yield f"Greatest distance in ULPs: {figures.max_ulps}{allowed(self.max_ulps)}"
        if self.max_rel_l2 is not None:
            yield f"Relative L2 error: {figures.rel_l2}{allowed(self.max_rel_l2)}"


def _within_norm(figures: Figures, limit: float) -> bool:
    errors, _, expected, *_ = figures.sums
    # Against all zeros only equality passes, even an infinite limit.
    return figures.rel_l2 <= limit if expected[0] else not errors[0]
