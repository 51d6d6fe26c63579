"""The pair for two arrays under a baseline or the criteria for logits, which test them as a whole."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from tensorclose._arrays.attributes import Attribute
from tensorclose._arrays.kinds import dtype_of, is_plain
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Backend, Operands, can_measure
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_dtensor
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import Status
from tensorclose._metrics.metrics import Metrics
from tensorclose._objections.baseline import BaselineVerdict, judge_by_baseline
from tensorclose._objections.logits import objections_to_logits
from tensorclose._options.baselines import baseline_for
from tensorclose._options.criteria import Criteria
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair

if TYPE_CHECKING:
    from tensorclose._arrays.kinds import Array


class WholePair(ArrayPair):
    def __init__(self, pair: ArrayPair, options: Options) -> None:
        """`pair` is the one that the arrays would have without those options."""
        actual, expected, path, checks = pair.actual, pair.expected, pair.id, pair.checks
        if is_dtensor(actual) or is_dtensor(expected):
            raise needs_plain_arrays(path)
        dtypes = dtype_of(actual), dtype_of(expected)
        criteria = pair.criteria
        if options.has_logit_limits and _has_rows_to_rank(actual) and _has_rows_to_rank(expected):
            criteria = options.criteria(path, dtypes, are_logits=True)

        self._leniency = options.leniency
        self.baseline: Array | None = None
        self._checks_dtype_of_baseline = options.baseline is not None and checks.dtype
        if options.baseline is not None:
            self.baseline = baseline_for(options.baseline_at, expected, path)
            checks = checks._replace(dtype=checks.dtype and (criteria.need_one_dtype or options.bitwise))
        arrays = Operands(actual, expected, baseline=self.baseline).arrays
        if criteria.has_whole_tests and not (all(map(is_plain, arrays)) and can_measure(*arrays)):
            raise needs_plain_arrays(path)
        super().__init__(
            actual,
            expected,
            id=path,
            criteria=criteria,
            checks=checks,
            mask=pair.mask,
            compares_by_value=pair.compares_by_value,
        )

    def attribute_failure(self) -> ErrorMeta | None:
        failure = super().attribute_failure()
        if failure or self.baseline is None or not self._checks_dtype_of_baseline:
            return failure
        ours, theirs = dtype_of(self.actual).label, dtype_of(self.baseline).label
        if ours != theirs:
            failure = Attribute("dtype", Status.DTYPE, ours, theirs).failure(self.id)
            failure.notes.append("Actual must have the dtype of the baseline.")
        return failure

    def is_cleared(self) -> bool:
        if self._objections:
            return False
        # The pass over the baseline has seen every value, which can save another for NaN and infinity.
        verdict = self._verdict_of_baseline
        is_finite = verdict is not None and not verdict.has_nonfinite
        return (is_finite and self.criteria.has_only_whole_tests) or super().is_cleared()

    def metrics(self) -> Metrics:
        if self._metrics is None:
            # First, so that the tests of the whole read the copies too, where measuring needs any.
            self.reading()
            objections, verdict = self._objections, self._verdict_of_baseline
            self._metrics = (
                super()
                .metrics()
                ._replace(objections=objections, baseline_rel_l2=verdict and verdict.baseline_rel_l2)
            )
        return self._metrics

    @property
    def measured_criteria(self) -> Criteria:
        """Where the baseline objects, a mismatch is an element that fails the maximum test."""
        criteria, verdict = super().measured_criteria, self._verdict_of_baseline
        if verdict and verdict.objections and not (criteria.enforces_tolerance or criteria.need_one_dtype):
            tolerance = criteria.tolerance._replace(rtol=verdict.allowed_share, atol=verdict.allowed_error)
            return criteria._replace(
                rtol=tolerance.rtol, atol=tolerance.atol, tolerance=tolerance, enforces_tolerance=True
            )
        return criteria

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self._all_operands) if self.criteria.has_whole_tests else super().backend

    @property
    def _all_operands(self) -> Operands:
        return self.operands._replace(baseline=self.baseline)

    @cached_property
    def _verdict_of_baseline(self) -> BaselineVerdict | None:
        factor = self.criteria.baseline_factor
        if factor is None:
            return None
        if self.backend.is_on_device and self._reading is None:
            verdict = judge_by_baseline(self._all_operands, self.backend, factor, self._leniency)
            # A pass needs no copy. A failure is worded from the host's sums, to have the CPU's digits.
            if not verdict.objections:
                return verdict
        return judge_by_baseline(*self.reading(), factor, self._leniency)

    @cached_property
    def _objections(self) -> tuple[str, ...]:
        criteria, verdict = self.criteria, self._verdict_of_baseline
        return (
            *(verdict.objections if verdict else ()),
            *(objections_to_logits(self.reading().operands, criteria) if criteria.has_logit_limits else ()),
        )


def needs_plain_arrays(path: KeyPath) -> ErrorMeta:
    problem = (
        "baseline, max_kl and min_top1 need plain, dense arrays: "
        "no DTensor, and nothing sparse, nested, quantized, masked or in long double."
    )
    return ErrorMeta(TypeError, problem, id=path)


def _has_rows_to_rank(array: Array) -> bool:
    """Whether an array has rows of real numbers to choose from. Any two rows of one value would agree."""
    if dtype_of(array).is_complex:
        return False
    # An array that is not plain counts, so that it is refused and not left to the default tolerances.
    return not is_plain(array) or (len(array.shape) > 0 and array.shape[-1] > 1)
