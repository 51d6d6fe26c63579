"""The pair that the public functions use for two arrays. It answers the judge's questions."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Self

from tensorclose._arrays.attributes import Checks, differing_attribute
from tensorclose._arrays.conversion import as_array, check_layout
from tensorclose._arrays.densifying import by_value, densified, in_one_layout, is_too_large_to_densify
from tensorclose._arrays.kinds import (
    Array,
    Part,
    dtype_of,
    has_values,
    is_nested,
    layout_of,
)
from tensorclose._arrays.nested import packed
from tensorclose._arrays.parts import dense_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._arrays.storage import check_storage
from tensorclose._backends.choice import KERNEL, backend_for
from tensorclose._backends.interface import Backend, Operands, Reading, can_measure
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.paths import KeyPath
from tensorclose._metrics.metrics import Metrics
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._options.masks import fitted_mask
from tensorclose._options.options import Options
from tensorclose._options.tolerances import Tolerance
from tensorclose._pairs.messages import describe_criteria
from tensorclose._pairs.mismatch import describe, mismatch_message, operands_of

_EXACT = Criteria(0, 0, Tolerance(0, 0, equal_nan=False))


class ArrayPair:
    """Two arrays of any kind, with all that they must meet. Nothing is read until it is asked for."""

    # Whether the screen has run and could not clear them, and whether it has and could.
    is_suspect = _is_cleared = False
    _reading: Reading | None = None
    _metrics: Metrics | None = None

    def __init__(
        self,
        actual: Array,
        expected: Array,
        *,
        id: KeyPath,
        criteria: Criteria,
        checks: Checks,
        mask: Array | None = None,
        compares_by_value: bool = False,
    ) -> None:
        """`mask` has the arrays' shape. `compares_by_value` lets sparse tensors differ in what they store."""
        self.actual: Any = actual
        self.expected: Any = expected
        self.id = self._location = id
        self.criteria, self.checks, self.mask = criteria, checks, mask
        self.compares_by_value = compares_by_value

    @classmethod
    def of(cls, actual: object, expected: object, path: KeyPath, options: Options) -> Self:
        """The pair for two of the caller's values, under the options of the call."""
        one, other = as_array(actual), as_array(expected)
        for array in (one, other):
            check_layout(array, path)
        for array in (one, other):
            check_storage(array, path)
        criteria = options.criteria(path, (dtype_of(one), dtype_of(other)))
        mask = None if options.mask is None else fitted_mask(options.mask, one, other, path)
        # Adding up stored values would turn -0 into +0, and a mask needs the zeros that are not stored.
        compares_by_value = not (
            options.strict or criteria.bitwise or criteria.is_masked
        ) and _are_sparse_alike(one, other)
        if compares_by_value and is_too_large_to_densify(one, other):  # type: ignore[arg-type]
            # The zeros that neither side stores are then not walked, but they count.
            criteria = criteria.with_ratio_as_count(math.prod(one.shape))
        checks = options.checks(criteria)
        if isinstance(actual, LazyTensor) or isinstance(expected, LazyTensor):
            # A file has no device. But a tensor on the meta device must not pass for lack of values.
            checks = checks._replace(stride=False, device=not (has_values(one) and has_values(other)))
        return cls(
            one,
            other,
            id=path,
            criteria=criteria,
            checks=checks,
            mask=mask,
            compares_by_value=compares_by_value,
        )

    def under(self, criteria: Criteria) -> ArrayPair:
        """A new pair of the same values, which must meet other criteria."""
        return ArrayPair(
            self.actual,
            self.expected,
            id=self.id,
            criteria=criteria,
            checks=self.checks,
            mask=self.mask,
            compares_by_value=self.compares_by_value,
        )

    def local_pair(self) -> ArrayPair:
        """The pair whose arrays hold the values: for two DTensors, that of their shards."""
        return self

    def remarks(self, close: bool, metrics: Metrics | None) -> tuple[str, ...]:
        """What a reader must know about how those arrays relate to the caller's."""
        return ()

    def attribute_failure(self) -> ErrorMeta | None:
        attribute = differing_attribute(self.actual, self.expected, self.checks)
        return attribute and attribute.failure(self.id)

    @property
    def has_values(self) -> bool:
        return has_values(self.actual) and has_values(self.expected)

    @property
    def can_measure(self) -> bool:
        return self.has_values and can_measure(self.actual, self.expected)

    def is_cleared(self) -> bool:
        """Whether the screen finds that the values certainly meet the criteria."""
        if self.is_suspect or self._is_cleared:
            return self._is_cleared
        criteria = self.criteria
        if criteria.is_tolerance_alone:
            leaves = [(operands_of(part, criteria), criteria) for part in self._parts]
            self.set_screened(not leaves or all(self.backend.screen(leaves)))
        else:
            self.set_screened(self.can_measure and self.backend.screen([(self.operands, criteria)])[0])
        return self._is_cleared

    def set_screened(self, is_cleared: bool) -> None:
        """Take the screen's answer, which may have been found together with those of other pairs."""
        self._is_cleared, self.is_suspect = is_cleared, not is_cleared

    def meets_criteria(self) -> bool:
        """The verdict on the values: from the metrics if they are known or needed, else from a summary."""
        metrics = self._metrics
        # A device has the last word on what is close there, as it has in torch.
        if self.criteria.is_tolerance_alone and metrics and self.backend.is_on_device:
            return self.is_cleared()
        # If the screen has failed but the metrics show no mismatch, the rule is asked again: a tensor
        # subclass may define its own `isclose`.
        if self.criteria.is_tolerance_alone and (
            metrics is None or (self.is_suspect and not metrics.mismatches)
        ):
            return self._first_mismatch is None
        return self.criteria.are_met(self.metrics()) and not self._is_refuted

    @cached_property
    def _is_refuted(self) -> bool:
        """Whether a device fails the tolerance, where the host's metrics meet all criteria."""
        return self.backend.is_on_device and self.backend.refutes(self.operands, self.criteria)

    def metrics(self) -> Metrics:
        if self._metrics is None:
            if not self.can_measure:
                dtypes = f"{self.actual.dtype} and {self.expected.dtype}"
                raise ErrorMeta(TypeError, f"The dtypes {dtypes} can be compared only by rtol and atol.")
            operands, backend = self.reading()
            self._metrics = backend.measure(operands._replace(baseline=None), self.measured_criteria)
        return self._metrics

    def set_metrics(self, metrics: Metrics) -> None:
        """Take metrics that were found elsewhere, such as on the fast path."""
        self._metrics = metrics

    def reading(self) -> Reading:
        """What metrics and causes read. For a device that is a copy on the host, kept until it is dropped."""
        self._reading = self._reading or self.backend.for_many_passes(self._all_operands)
        return self._reading

    def drop_copies(self) -> None:
        self._reading = None

    @property
    def _all_operands(self) -> Operands:
        return self.operands

    def mismatch(self) -> ErrorMeta:
        """The failure of values that do not meet the criteria, with torch's message where it has one."""
        found = (
            self._first_mismatch
            if self.criteria.is_tolerance_alone or self.criteria.are_met(self.metrics())
            else None
        )
        message = (
            describe(*found, self.criteria) if found else describe_criteria(self.criteria, self.metrics())
        )
        return ErrorMeta(AssertionError, message, id=self.id)

    @cached_property
    def _first_mismatch(self) -> tuple[Summary, Part] | None:
        """The first part that fails the tolerance, with its summary."""
        criteria = self.criteria
        known = self._metrics.summary if self._metrics and not is_nested(self.actual) else None
        for part in self._parts:
            operands = operands_of(part, criteria)
            if known and self.backend.confirms(known, operands, criteria.tolerance):
                return known, part
            if summary := self.backend.summarize(operands, criteria.tolerance):
                return summary, part
        return None

    @property
    def measured_criteria(self) -> Criteria:
        """The criteria by which metrics count mismatches. A leaf that fails by its dtype gets metrics too."""
        return (
            self.criteria
            if dtype_of(self.actual) is dtype_of(self.expected)
            else self.criteria.across_dtypes()
        )

    @cached_property
    def operands(self) -> Operands:
        """Two dense arrays with all the values, and the mask."""
        if is_nested(self.actual):
            return Operands(packed(self.actual), packed(self.expected))
        [part] = self._parts
        return Operands(part.actual, part.expected, self.mask)

    @cached_property
    def backend(self) -> Backend:
        if not self._parts:
            return backend_for(self.operands)
        return backend_for(operands_of(self._parts[0], self.criteria)._replace(mask=self.mask))

    @cached_property
    def _parts(self) -> list[Part]:
        """The dense arrays that hold the values. Indices and masks are compared on the way."""
        parts = []
        for part in dense_parts(*self._in_comparable_layouts()):
            if not part.exact:
                parts.append(part)
            elif message := mismatch_message(part, _EXACT):
                raise ErrorMeta(AssertionError, message)
        return parts

    def _in_comparable_layouts(self) -> tuple[Array, Array]:
        actual, expected, bitwise = self.actual, self.expected, self.criteria.bitwise
        if self.compares_by_value:
            return by_value(actual, expected, self.id)
        one_layout = layout_of(actual) == layout_of(expected)
        if (one_layout and self.mask is not None) or (not one_layout and bitwise):
            return densified(actual, self.id, bitwise), densified(expected, self.id, bitwise)
        return in_one_layout(actual, expected, self.id)


class SuspectPair(ArrayPair):
    """Two dense host arrays that the fast path could not clear. It has checked their attributes."""

    is_suspect = has_values = can_measure = True
    backend = KERNEL

    def __init__(self, actual: object, expected: object, path: KeyPath, options: Options) -> None:
        one, other = as_array(actual), as_array(expected)
        criteria = options.criteria(path, (dtype_of(one), dtype_of(other)))
        super().__init__(one, other, id=path, criteria=criteria, checks=options.checks(criteria))
        self.operands, self._parts = Operands(one, other), [Part(one, other)]

    def attribute_failure(self) -> None:
        return None


def _are_sparse_alike(actual: Array, expected: Array) -> bool:
    return layout_of(actual) == layout_of(expected) in SPARSE_LAYOUTS
