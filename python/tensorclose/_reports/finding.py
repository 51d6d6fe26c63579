"""What the judge has found about one leaf. It holds no array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorclose._base.cause import Cause
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Index
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._base.vocabulary import Status
from tensorclose._metrics.metrics import Metrics

# What the path of a gradient starts with.
GRADIENT = "(gradient)"


class Finding(NamedTuple):
    path: KeyPath
    status: Status
    # What is wrong, where the metrics do not say it.
    detail: str = ""
    metrics: Metrics | None = None
    # Of the arrays that were measured.
    shape: Index = ()
    causes: tuple[Cause, ...] = ()
    remarks: tuple[str, ...] = ()
    # The failure that `detail` is from, for an assertion to raise.
    failure: ErrorMeta | None = None
    # Actual's own path, where that differs.
    actual_path: KeyPath | None = None
    # The caller's `max_rel_l2`, if the error is beyond it.
    exceeded_rel_l2: float | None = None

    @classmethod
    def of(cls, failure: ErrorMeta, path: KeyPath) -> Finding:
        return cls(path, failure.reported_status, failure.msg, remarks=tuple(failure.notes), failure=failure)

    def with_remarks(self, *remarks: str) -> Finding:
        return self._replace(remarks=(*self.remarks, *remarks)) if remarks else self

    @property
    def other_name(self) -> str:
        """What actual calls the leaf, if that is another name than the path's."""
        own = "" if self.actual_path is None else name_of(self.actual_path)
        return "" if own == name_of(self.path) else own

    @property
    def is_gradient(self) -> bool:
        return self.path[:1] == (GRADIENT,)

    @property
    def is_close(self) -> bool:
        return self.status is Status.CLOSE

    @property
    def is_mismatch(self) -> bool:
        """Whether the two sides differ, as opposed to being close or impossible to compare."""
        return not self.is_close and (self.failure is None or self.failure.type is AssertionError)

    @property
    def objections(self) -> tuple[str, ...]:
        """What the tests of the whole array, such as those of a baseline, say against it."""
        return (self.metrics and self.metrics.objections) or ()

    @property
    def severity(self) -> float:
        """A number by which the worst failure sorts last."""
        if self.metrics is None or self.metrics.nonfinite_mismatches:
            return math.inf
        return self.metrics.rel_l2


# Makes the finding of a leaf that is close, once somebody asks for it.
LateFinding = Callable[[], Finding]
