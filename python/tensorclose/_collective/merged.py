"""The pair that the judge is given for two spread tensors: it answers from the shares of all ranks."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tensorclose._arrays.kinds import Part
from tensorclose._backends.interface import Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.paths import without_arrays
from tensorclose._collective.spread import Share, SpreadPair
from tensorclose._metrics.metrics import merged_metrics
from tensorclose._metrics.summary import merged_summary
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.messages import describe_criteria
from tensorclose._pairs.mismatch import describe_elements


class MergedPair(ArrayPair):
    """The full tensors, of which it reads only shapes and dtypes. `shares` has one for each shard."""

    def __init__(self, pair: SpreadPair, shares: Iterable[Share]) -> None:
        # A key that is a DTensor would print differently on each rank.
        path = without_arrays(pair.id)
        super().__init__(pair.actual, pair.expected, id=path, criteria=pair.criteria, checks=pair.checks)
        self.operands = Operands(pair.actual, pair.expected)
        self._shares = list(shares)
        self._summary = merged_summary(share.summary for share in self._shares)
        measured = [share.metrics for share in self._shares if share.metrics]
        self._summary_decides = self.criteria.is_tolerance_alone and not measured
        if measured:
            self.set_metrics(merged_metrics(measured))

    def attribute_failure(self) -> None:
        """None, since each rank has checked its own attributes."""

    def is_cleared(self) -> bool:
        return self._summary_decides and self._summary is None

    def meets_criteria(self) -> bool:
        return self.is_cleared() if self._summary_decides else self.criteria.are_met(self.metrics())

    def mismatch(self) -> ErrorMeta:
        if self._summary is None:
            return ErrorMeta(AssertionError, describe_criteria(self.criteria, self.metrics()), id=self.id)
        part, limits = Part(self.actual, self.expected), (self.criteria.rtol, self.criteria.atol)
        numel = math.prod(self.operands.shape)
        message = self._shares[0].scalar_message or describe_elements(self._summary, part, numel, limits)
        return ErrorMeta(AssertionError, message, id=self.id)
