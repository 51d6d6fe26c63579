"""Examines one leaf. What comes back holds no array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorclose._arrays import Array, dtype_of, layout_of
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.nested import is_nested
from tensorclose._backends.survey import can_survey, survey
from tensorclose._causes.evidence import Cause, Evidence
from tensorclose._causes.search import causes_in_figures, causes_of_dtypes, causes_of_shapes, causes_of_values
from tensorclose._criteria import Criteria
from tensorclose._errors import ErrorMeta, Path, unexpected
from tensorclose._figures import Figures
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import Pair
from tensorclose._pairs.scalars import NumberPair
from tensorclose._summary import Index
from tensorclose._tolerances import Tolerance
from tensorclose._walk import failure_of

__tracebackhide__ = True

# Only a broadcast is larger, and rearranged it would have to be walked in full.
_REARRANGED_ELEMENTS = 1 << 36
_STATUS_OF_ATTRIBUTE = {"is_quantized": "dtype", "qscheme()": "dtype", "stride()": "stride"}


class Finding(NamedTuple):
    path: Path
    status: str
    # What is wrong, where the figures do not say it.
    detail: str = ""
    figures: Figures | None = None
    shape: Index = ()
    causes: tuple[Cause, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def severity(self) -> float:
        if self.figures is None or self.figures.nonfinite_mismatches:
            return math.inf
        return self.figures.rel_l2


def of_failure(failure: ErrorMeta, path: Path) -> Finding:
    """A mismatch is a finding, but what keeps the comparison from being made is raised."""
    if failure.type not in (AssertionError, TypeError) or failure.status == "invalid":
        raise failure.to_error()
    status = failure.status or ("type" if failure.type is TypeError else "values")
    return Finding(path, status, failure.msg, remarks=tuple(failure.notes))


def examine(pair: Pair) -> Finding:
    path = pair._location
    if not isinstance(pair, ArrayPair):
        finding = _by_verdict(pair, path)
        return _with_figures(finding, pair) if isinstance(pair, NumberPair) else finding
    try:
        standing_in = pair.standing_in()
        finding = _of_arrays(standing_in)
        return finding._replace(remarks=pair.remarks(finding.status == "close", finding.figures))
    except ErrorMeta as failure:
        problem = failure.detached()
    except Exception as error:
        raise unexpected(pair.actual, pair.expected, path, error) from error
    return of_failure(problem, path)


def examine_if_failing(pair: Pair) -> Finding:
    """A verdict takes a fraction of the time that figures do."""
    return examine(pair) if failure_of(pair) else Finding(pair._location, "close")


def _by_verdict(pair: Pair, path: Path) -> Finding:
    failure = failure_of(pair)
    return Finding(path, "close") if failure is None else of_failure(failure, path)


def _of_arrays(pair: ArrayPair) -> Finding:
    difference = pair.difference()
    status, detail = (
        (_STATUS_OF_ATTRIBUTE.get(difference[0], difference[0]), difference[1]) if difference else ("", "")
    )
    if status == "shape":
        return Finding(pair.id, status, detail, causes=_shape_causes(pair))
    if difference and (difference[0] not in ("dtype", "stride()", "device") or not _are_dense(pair)):
        return Finding(pair.id, status, detail)
    values = pair.values()
    if values is None or not can_survey(*values):
        return Finding(pair.id, status, detail) if difference else _by_verdict(pair, pair.id)

    actual, expected = values
    criteria = pair.criteria
    if dtype_of(actual) != dtype_of(expected) and criteria.need_one_dtype:
        criteria = criteria._replace(max_ulps=None, bitwise=False)
    figures = survey(actual, expected, criteria)
    met = criteria.are_met(figures)
    causes: tuple[Cause, ...] = ()
    # The indices of stored or packed values are not those of the tensor.
    if (difference or not met) and not is_nested(pair.expected) and expected.shape == pair.expected.shape:
        causes = _attempt(
            causes_of_dtypes if met else causes_of_values, _evidence(actual, expected, criteria, figures)
        )
    return Finding(
        pair.id, status or ("close" if met else "values"), detail, figures, tuple(expected.shape), causes
    )


def _are_dense(pair: ArrayPair) -> bool:
    return all(layout_of(side) == "strided" and not is_nested(side) for side in (pair.actual, pair.expected))


def _shape_causes(pair: ArrayPair) -> tuple[Cause, ...]:
    quantized = any(getattr(side, "is_quantized", False) for side in (pair.actual, pair.expected))
    if quantized or not (_are_dense(pair) and pair._has_values() and can_survey(pair.actual, pair.expected)):
        return ()
    return _attempt(causes_of_shapes, _evidence(pair.actual, pair.expected, pair.criteria, Figures()))


def _evidence(actual: Array, expected: Array, criteria: Criteria, figures: Figures) -> Evidence:
    return Evidence(actual, expected, (dtype_of(actual), dtype_of(expected)), criteria, figures)


def _attempt(search: Callable[[Evidence], tuple[Cause, ...]], evidence: Evidence) -> tuple[Cause, ...]:
    # Rearranged, the two sides' masks would no longer hide the same elements.
    masked = any(isinstance(side, HostArray) and side.mask is not None for side in evidence[:2])
    if masked or max(math.prod(evidence.actual.shape), math.prod(evidence.shape)) > _REARRANGED_ELEMENTS:
        return causes_in_figures(evidence.figures, evidence.shape)
    try:
        return search(evidence)
    except Exception:
        # A subclass need not support every view, and the verdict stands without a cause.
        return ()


def _with_figures(finding: Finding, pair: NumberPair) -> Finding:
    import numpy as np

    arrays = [np.asarray(number) for number in (pair.actual, pair.expected)]
    if any(array.dtype.char in "OgG" for array in arrays):
        return finding
    criteria = Criteria(pair.rtol, pair.atol, Tolerance.of(pair.rtol, pair.atol, pair.equal_nan))
    figures = survey(HostArray.from_numpy(arrays[0]), HostArray.from_numpy(arrays[1]), criteria)
    return finding._replace(figures=figures)
