"""The one judge. An assertion, a report, a rank, a file and a layer all get a leaf's finding from here."""

from __future__ import annotations

import math
from enum import Enum, auto

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import is_dense, is_quantized
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands
from tensorclose._base.dtypes import as_dtype
from tensorclose._base.errors import ErrorMeta, unexpected
from tensorclose._base.vocabulary import Status
from tensorclose._engine.faults import guarded
from tensorclose._metrics.metrics import Metrics
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import Pair
from tensorclose._pairs.scalars import NumberPair
from tensorclose._reports.finding import Finding
from tensorclose._walk.walk import Leaf

__tracebackhide__ = True

# With one of these wrong, the values can still be measured.
_HAS_VALUES_DESPITE = (Status.DTYPE, Status.STRIDE, Status.DEVICE)


class Wanted(Enum):
    """How much a caller wants to know. Measuring takes longer than a verdict does."""

    VERDICT = auto()
    METRICS_OF_FAILURES = auto()
    ALL_METRICS = auto()


def judge(leaf: Leaf, wanted: Wanted) -> Finding:
    """The finding for a leaf, still without causes. A failure is data here, even an invalid input."""
    if isinstance(leaf, ErrorMeta):
        return Finding.of(leaf, leaf.id)
    try:
        return _of_arrays(leaf, wanted) if isinstance(leaf, ArrayPair) else _of_other(leaf, wanted)
    except ErrorMeta as failure:
        failure.id = failure.id or leaf.id
        return Finding.of(failure.detached(), leaf._location)
    except Exception as error:
        raise unexpected(leaf.actual, leaf.expected, leaf._location, error) from error


def failure_in(finding: Finding, leaf: Leaf) -> ErrorMeta:
    """The failure of a leaf that is not close. Where metrics have decided, it is worded only now."""
    if finding.failure is None and isinstance(leaf, ArrayPair):
        return leaf.local_pair().mismatch()
    assert finding.failure is not None
    return finding.failure


def _of_arrays(leaf: ArrayPair, wanted: Wanted) -> Finding:
    pair = leaf.local_pair()
    if failure := pair.attribute_failure():
        finding = Finding.of(failure, pair.id)
        if wanted is not Wanted.VERDICT and has_values_despite(failure, pair):
            finding = _with_metrics(finding, pair)
    else:
        finding = _of_values(pair, wanted)
    if finding.is_close or wanted is Wanted.VERDICT:
        pair.drop_copies()
    return finding.with_remarks(*leaf.remarks(finding.is_close, finding.metrics))


def has_values_despite(failure: ErrorMeta, pair: ArrayPair) -> bool:
    """Whether two arrays can be measured although an attribute differs."""
    are_dense = is_dense(pair.actual) and is_dense(pair.expected)
    return (
        failure.status in _HAS_VALUES_DESPITE
        and are_dense
        and is_quantized(pair.actual) == is_quantized(pair.expected)
    )


def _of_values(pair: ArrayPair, wanted: Wanted) -> Finding:
    finding = Finding(pair.id, Status.CLOSE)
    if not pair.has_values or (wanted is not Wanted.ALL_METRICS and pair.is_cleared()):
        return finding
    if wanted is not Wanted.VERDICT:
        finding = _with_metrics(finding, pair)
    if pair.meets_criteria():
        return finding
    if finding.metrics:
        exceeded = None if pair.criteria.allow_norm(finding.metrics) else pair.criteria.max_rel_l2
        return finding._replace(status=Status.VALUES, exceeded_rel_l2=exceeded)
    return Finding.of(pair.mismatch(), pair.id)._replace(remarks=finding.remarks)


def _with_metrics(finding: Finding, pair: ArrayPair) -> Finding:
    if not pair.can_measure:
        return finding
    # If the verdict needs the metrics, it asks for them again, and then a fault is raised.
    return guarded(finding, lambda: finding._replace(metrics=pair.metrics(), shape=pair.operands.shape))


def _of_other(pair: Pair, wanted: Wanted) -> Finding:
    finding = Finding(pair._location, Status.CLOSE)
    try:
        pair.compare()
    except ErrorMeta as failure:
        finding = Finding.of(failure.detached(), failure.id or pair._location)
    is_measured = wanted is Wanted.ALL_METRICS or (
        wanted is Wanted.METRICS_OF_FAILURES and not finding.is_close
    )
    if is_measured and isinstance(pair, NumberPair):
        return guarded(finding, lambda: finding._replace(metrics=_metrics_of_numbers(pair)))
    return finding


def _metrics_of_numbers(pair: NumberPair) -> Metrics | None:
    import numpy as np

    arrays = np.asarray(pair.actual), np.asarray(pair.expected)
    if any(array.dtype == object or as_dtype(array).is_long_double for array in arrays):
        return None
    operands = Operands(HostArray.from_numpy(arrays[0]), HostArray.from_numpy(arrays[1]))
    backend, tolerance = backend_for(operands), Tolerance.of(pair.rtol, pair.atol, pair.equal_nan)
    metrics = backend.measure(operands, Criteria.of(tolerance))
    # On the limit, the arithmetic of arrays can differ from Python's. The count must follow the verdict.
    if (are_close := pair._are_close()) == bool(metrics.mismatches):
        decisive = tolerance._replace(atol=math.inf) if are_close else tolerance._replace(rtol=0, atol=0)
        return backend.measure(operands, Criteria.of(decisive))
    return metrics
