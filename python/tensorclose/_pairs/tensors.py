"""The pair for tensors and arrays of every kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from tensorclose._arrays import Array, dtype_of, layout_of
from tensorclose._arrays.attributes import first_difference
from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.copies import as_tensor_if_faithful, equalized_copies, promoted_copies
from tensorclose._arrays.densifying import densified
from tensorclose._arrays.parts import dense_parts
from tensorclose._arrays.sparse import SPARSE_LAYOUTS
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
        self.check_layout, self.check_stride = check_layout, check_stride
        self.check_device, self.check_dtype = check_device, check_dtype

    def _process_inputs(
        self, actual: Any, expected: Any, *, id: Path, allow_subclasses: bool
    ) -> tuple[Any, Any]:
        if not (self._are_related(actual, expected) if allow_subclasses else type(actual) is type(expected)):
            self._inputs_not_supported()
        return self._to_tensors(actual, expected, id)

    @staticmethod
    def _are_related(actual: object, expected: object) -> bool:
        return isinstance(actual, type(expected)) or isinstance(expected, type(actual))

    def _to_tensors(self, actual: Any, expected: Any, id: Path) -> tuple[Any, Any]:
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
        if self._has_values():
            self._compare_values(*self._equalize_attributes(self.actual, self.expected))

    def _has_values(self) -> bool:
        return not (getattr(self.actual, "is_meta", False) or getattr(self.expected, "is_meta", False))

    def _compare_attributes(self, actual: Any, expected: Any) -> None:
        if difference := first_difference(actual, expected, self._unchecked()):
            self._fail(AssertionError, difference[1])

    def _unchecked(self) -> list[str]:
        checks = self.check_layout, self.check_stride, self.check_device, self.check_dtype
        return [
            name
            for name, checked in zip(("layout", "stride()", "device", "dtype"), checks, strict=True)
            if not checked
        ]

    def _equalize_attributes(self, actual: Any, expected: Any) -> tuple[Any, Any]:
        if layout_of(actual) != layout_of(expected):
            if is_tensor(actual) and is_tensor(expected) and not actual.is_nested:
                # First, since densifying adds up duplicates, which could wrap in the narrower dtype.
                actual, expected = promoted_copies(actual, expected)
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
        if message := mismatch_message(actual, expected, rtol, atol, equal_nan, identifier):
            self._fail(AssertionError, message)

    def extra_repr(self) -> Sequence[str]:
        return ("rtol", "atol", "equal_nan", "check_device", "check_dtype", "check_layout", "check_stride")
