"""The pair that the public functions use for arrays: `TensorLikePair`, with the options beyond torch's."""

from __future__ import annotations

import math
from typing import Any

from tensorclose._arrays import Array, dtype_of, layout_of
from tensorclose._arrays.attributes import first_difference
from tensorclose._arrays.densifying import by_value, densified, is_too_large_to_densify
from tensorclose._arrays.nested import is_nested, packed
from tensorclose._arrays.parts import dense_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._arrays.views import broadcast
from tensorclose._backends.survey import can_survey, survey
from tensorclose._criteria import Criteria
from tensorclose._errors import ErrorMeta, Path
from tensorclose._figures import Figures
from tensorclose._libraries import is_array
from tensorclose._options import Options, keeps_anything
from tensorclose._pairs.tensors import TensorLikePair


class ArrayPair(TensorLikePair):
    _reads_in_place = True

    def __init__(
        self, actual: Any, expected: Any, *, id: Path, options: Options, criteria: Criteria | None = None
    ) -> None:
        """`criteria` is given for two arrays that stand in for the caller's, such as their shards."""
        self.options = options
        self._stands_in = criteria is not None
        super().__init__(actual, expected, id=id, **options.checks)
        self.criteria = criteria or self._fitted(
            options.criteria(id, (dtype_of(self.actual), dtype_of(self.expected)))
        )
        self.rtol, self.atol = self.criteria.rtol, self.criteria.atol
        self.check_dtype = self.check_dtype or self.criteria.need_one_dtype or options.bitwise

    def _process_inputs(
        self, actual: Any, expected: Any, *, id: Path, allow_subclasses: bool
    ) -> tuple[Any, Any]:
        lenient = not self.options.strict and is_array(actual) and is_array(expected)
        if self._stands_in or (lenient and not self._are_related(actual, expected)):
            return self._to_tensors(actual, expected, id)
        return super()._process_inputs(actual, expected, id=id, allow_subclasses=allow_subclasses)

    def _fitted(self, criteria: Criteria) -> Criteria:
        """Fits the mask and the ratio to this leaf's shape."""
        if criteria.mask is None:
            # The zeros that neither side stores are then not walked, but they count.
            shortened = self._is_sparse_by_value(criteria) and is_too_large_to_densify(
                self.actual, self.expected
            )
            return criteria.with_ratio_as_count(self.actual.numel()) if shortened else criteria
        if is_nested(self.expected):
            self._fail(ValueError, "A mask cannot be broadcast to a nested tensor.")
        shape = tuple(self.expected.shape)
        if is_nested(self.actual) or self.actual.shape != shape:
            # The shapes fail, and the mask may have been made for either.
            return criteria._replace(mask=None)
        try:
            mask = broadcast(criteria.mask, shape)
        except ValueError:
            self._fail(
                ValueError, f"The mask of shape {tuple(criteria.mask.shape)} cannot be broadcast to {shape}."
            )
        if math.prod(shape) and not keeps_anything(criteria.mask):
            self._fail(ValueError, "The mask leaves nothing to compare.")
        return criteria._replace(mask=mask)

    def standing_in(self) -> ArrayPair:
        """The pair whose arrays hold the values."""
        return self

    def remarks(self, close: bool, figures: Figures | None) -> tuple[str, ...]:
        """What a reader must know about how those arrays relate to the caller's."""
        return ()

    def difference(self) -> tuple[str, str] | None:
        """The first checked attribute that differs, and the message about it."""
        return first_difference(self.actual, self.expected, self._unchecked())

    def _equalize_attributes(self, actual: Any, expected: Any) -> tuple[Any, Any]:
        criteria = self.criteria
        if self._is_sparse_by_value(criteria):
            return by_value(actual, expected, self.id)
        one_layout = layout_of(actual) == layout_of(expected)
        if (one_layout and criteria.mask is not None) or (not one_layout and criteria.bitwise):
            return densified(actual, self.id, criteria.bitwise), densified(
                expected, self.id, criteria.bitwise
            )
        return super()._equalize_attributes(actual, expected)

    def _is_sparse_by_value(self, criteria: Criteria) -> bool:
        # Adding up stored values would turn -0 into +0.
        if self.options.strict or criteria.bitwise or criteria.mask is not None:
            return False
        return layout_of(self.actual) == layout_of(self.expected) in SPARSE_LAYOUTS

    def _compare_values(self, actual: Any, expected: Any) -> None:
        if self.criteria.are_torchs:
            return super()._compare_values(actual, expected)
        one, other = self._values(actual, expected)
        if not can_survey(one, other):
            self._fail(
                TypeError, f"The dtypes {one.dtype} and {other.dtype} can be compared only by rtol and atol."
            )
        figures = survey(one, other, self.criteria)
        if not self.criteria.are_met(figures):
            self._fail(AssertionError, self.criteria.describe(figures))
        return None

    def values(self) -> tuple[Array, Array] | None:
        """Two dense arrays with all values, if there are any. Indices and masks are compared on the way."""
        return (
            self._values(*self._equalize_attributes(self.actual, self.expected))
            if self._has_values()
            else None
        )

    def _values(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        if is_nested(actual):
            return packed(actual), packed(expected)
        try:
            *exact, values = dense_parts(actual, expected)
        except ErrorMeta as failure:
            failure.id = self.id
            raise
        for part in exact:
            self._compare_regular_values_equal(part.actual, part.expected, identifier=part.identifier)
        return values.actual, values.expected
