"""torch's pair for tensors and arrays, with the hooks that its subclasses override.

It lies above the other pairs, since it asks the judge to explain its failures.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorclose._arrays.attributes import Checks, differing_attribute
from tensorclose._arrays.conversion import are_related, as_array, check_layout
from tensorclose._arrays.copies import as_tensor_if_faithful, equalized_copies
from tensorclose._arrays.densifying import in_one_layout
from tensorclose._arrays.kinds import Array, Identifier, Part, dtype_of, has_values, layout_of
from tensorclose._arrays.parts import dense_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
from tensorclose._arrays.storage import check_storage
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_tensor
from tensorclose._base.paths import KeyPath
from tensorclose._engine.pair_notes import notes_on
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance, resolve
from tensorclose._pairs.base import Pair, noting
from tensorclose._pairs.mismatch import mismatch_message


class TensorLikePair(Pair):
    """Two tensors or arrays of related types. The options are those of `assert_close`.

    For a subclass, the hooks take and return what torch's do: tensors, and promoted copies. This
    class itself leaves NumPy arrays, devices and dtypes as they are, for the back ends to read in place.
    """

    def __init__(
        self,
        actual: Any,
        expected: Any,
        *,
        id: KeyPath = (),
        allow_subclasses: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
        check_device: bool = True,
        check_dtype: bool = True,
        check_layout: bool = True,
        check_stride: bool = False,
        **other_parameters: Any,
    ) -> None:
        arrays = self._process_inputs(actual, expected, id=id, allow_subclasses=allow_subclasses)
        super().__init__(*arrays, id=id, **other_parameters)
        for array in arrays:
            check_storage(array, id)
        self.rtol, self.atol = resolve(map(dtype_of, arrays), rtol, atol, id)
        self.equal_nan = equal_nan
        self.check_layout, self.check_stride = check_layout, check_stride
        self.check_device, self.check_dtype = check_device, check_dtype

    def _process_inputs(
        self, actual: Any, expected: Any, *, id: KeyPath, allow_subclasses: bool
    ) -> tuple[Any, Any]:
        if not (are_related(actual, expected) if allow_subclasses else type(actual) is type(expected)):
            self._inputs_not_supported()
        arrays = self._to_tensor(actual), self._to_tensor(expected)
        for array in arrays:
            self._check_supported(array, id=id)
        return arrays

    def _to_tensor(self, tensor_like: Any) -> Any:
        array = as_array(tensor_like)
        return array if type(self) is TensorLikePair else as_tensor_if_faithful(array)

    def _check_supported(self, tensor: Any, *, id: KeyPath) -> None:
        check_layout(tensor, id)

    def compare(self) -> None:
        self._compare_attributes(self.actual, self.expected)
        if has_values(self.actual) and has_values(self.expected):
            self._compare_values(*self._equalize_attributes(self.actual, self.expected))

    def _compare_attributes(self, actual: Any, expected: Any) -> None:
        checks = Checks(self.check_layout, self.check_stride, self.check_device, self.check_dtype)
        if attribute := differing_attribute(actual, expected, checks):
            with noting(lambda: notes_on(self, Part(actual, expected), checks)):
                self._fail(AssertionError, attribute.failure(self.id).msg)

    def _equalize_attributes(self, actual: Any, expected: Any) -> tuple[Any, Any]:
        actual, expected = in_one_layout(actual, expected, self.id)
        return (actual, expected) if type(self) is TensorLikePair else equalized_copies(actual, expected)

    def _compare_values(self, actual: Any, expected: Any) -> None:
        if layout_of(actual) == "sparse_coo":
            compare = self._compare_sparse_coo_values
        elif layout_of(actual) in SPARSE_LAYOUTS:
            compare = self._compare_sparse_compressed_values
        elif is_tensor(actual) and actual.is_quantized:
            compare = self._compare_quantized_values
        else:
            compare = self._compare_parts
        compare(actual, expected, rtol=self.rtol, atol=self.atol, equal_nan=self.equal_nan)

    def _compare_parts(
        self, actual: Array, expected: Array, *, rtol: float, atol: float, equal_nan: bool
    ) -> None:
        try:
            for one, other, identifier, exact in dense_parts(actual, expected):
                # As torch does, which lets an override leave that parameter out.
                named: dict[str, Any] = {} if identifier is None else {"identifier": identifier}
                if exact:
                    self._compare_regular_values_equal(one, other, **named)
                else:
                    self._compare_regular_values_close(
                        one, other, rtol=rtol, atol=atol, equal_nan=equal_nan, **named
                    )
        except ErrorMeta as failure:
            failure.id = failure.id or self.id
            raise

    # One method serves all three, under the names by which a subclass may override each.
    _compare_quantized_values = _compare_sparse_coo_values = _compare_sparse_compressed_values = (
        _compare_parts
    )

    def _compare_regular_values_equal(
        self, actual: Any, expected: Any, *, equal_nan: bool = False, identifier: Identifier = None
    ) -> None:
        self._compare_regular_values_close(
            actual, expected, rtol=0, atol=0, equal_nan=equal_nan, identifier=identifier
        )

    def _compare_regular_values_close(
        self,
        actual: Any,
        expected: Any,
        *,
        rtol: float,
        atol: float,
        equal_nan: bool,
        identifier: Identifier = None,
    ) -> None:
        criteria = Criteria(rtol, atol, Tolerance.of(rtol, atol, equal_nan))
        part = Part(actual, expected, identifier)
        if message := mismatch_message(part, criteria):
            with noting(lambda: notes_on(self, part, criteria)):
                self._fail(AssertionError, message)

    def extra_repr(self) -> Sequence[str]:
        return ("rtol", "atol", "equal_nan", "check_device", "check_dtype", "check_layout", "check_stride")
