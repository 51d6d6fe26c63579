"""The pair for tensors and arrays of every kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from tensorclose._arrays import Array, dtype_of, layout_of
from tensorclose._arrays.attributes import first_difference
from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.copies import as_tensor_if_faithful, equalized_copies
from tensorclose._arrays.parts import dense_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS, densified
from tensorclose._arrays.storage import check_storage
from tensorclose._errors import ErrorMeta, Path
from tensorclose._libraries import is_tensor
from tensorclose._messages import Identifier
from tensorclose._pairs.base import Pair
from tensorclose._pairs.mismatch import mismatch_message
from tensorclose._tolerances import resolve


class TensorLikePair(Pair):
    """Two tensors or arrays of related types. The options are those of `assert_close`.

    For a subclass, the hooks take and return what torch's do: tensors, and promoted copies. This
    class itself leaves NumPy arrays, devices and dtypes as they are, for the back ends to read in place.
    """

    _reads_in_place: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._reads_in_place = vars(cls).get("_reads_in_place", False)

    def __init__(
        self,
        actual: Any,
        expected: Any,
        *,
        id: Path = (),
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
        self.check_device = check_device
        self.check_dtype = check_dtype
        self.check_layout = check_layout
        self.check_stride = check_stride

    def _process_inputs(
        self, actual: Any, expected: Any, *, id: Path, allow_subclasses: bool
    ) -> tuple[Any, Any]:
        related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
        if not (related if allow_subclasses else type(actual) is type(expected)):
            self._inputs_not_supported()
        arrays = self._to_tensor(actual), self._to_tensor(expected)
        for array in arrays:
            self._check_supported(array, id=id)
        return arrays

    def _to_tensor(self, tensor_like: Any) -> Any:
        array = as_array(tensor_like)
        return array if self._reads_in_place else as_tensor_if_faithful(array)

    def _check_supported(self, tensor: Any, *, id: Path) -> None:
        if layout_of(tensor) not in ("strided", "jagged", *SPARSE_LAYOUTS):
            raise ErrorMeta(ValueError, f"Unsupported tensor layout {tensor.layout}", id=id)

    def compare(self) -> None:
        self._compare_attributes(self.actual, self.expected)
        if not any(is_tensor(array) and array.is_meta for array in (self.actual, self.expected)):
            self._compare_values(*self._equalize_attributes(self.actual, self.expected))

    def _compare_attributes(self, actual: Any, expected: Any) -> None:
        checks = {"layout": self.check_layout, "stride()": self.check_stride}
        checks |= {"device": self.check_device, "dtype": self.check_dtype}
        if difference := first_difference(
            actual, expected, skip={name for name in checks if not checks[name]}
        ):
            self._fail(AssertionError, difference)

    def _equalize_attributes(self, actual: Any, expected: Any) -> tuple[Any, Any]:
        if layout_of(actual) != layout_of(expected):
            actual, expected = densified(actual, self.id), densified(expected, self.id)
        return (actual, expected) if self._reads_in_place else equalized_copies(actual, expected)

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
            for part in dense_parts(actual, expected):
                if part.exact:
                    self._compare_regular_values_equal(part.actual, part.expected, identifier=part.identifier)
                else:
                    self._compare_regular_values_close(
                        part.actual,
                        part.expected,
                        rtol=rtol,
                        atol=atol,
                        equal_nan=equal_nan,
                        identifier=part.identifier,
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
        if message := mismatch_message(actual, expected, rtol, atol, equal_nan, identifier):
            self._fail(AssertionError, message)

    def extra_repr(self) -> Sequence[str]:
        return ("rtol", "atol", "equal_nan", "check_device", "check_dtype", "check_layout", "check_stride")
