"""Pairs of single values: None, bools and numbers."""

import math
from collections.abc import Sequence
from typing import Any

from tensorclose._arrays.storage import check_storages_in
from tensorclose._base.dtypes import dtype_of_number
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_from_ml_dtypes, loaded_types
from tensorclose._base.paths import KeyPath
from tensorclose._base.text import shown
from tensorclose._base.vocabulary import Status
from tensorclose._options.tolerances import Limits, resolve
from tensorclose._pairs.base import Pair, noting
from tensorclose._pairs.distance import is_within
from tensorclose._pairs.messages import make_scalar_mismatch_msg
from tensorclose._reports.hints import EQUAL_NAN_HINT


class NonePair(Pair):
    """None, against anything."""

    def __init__(self, actual: Any, expected: Any, **other_parameters: Any) -> None:
        if actual is not None and expected is not None:
            self._inputs_not_supported()
        super().__init__(actual, expected, **other_parameters)

    def compare(self) -> None:
        if self.actual is not self.expected:
            # The message prints the other side, which reads its tensors.
            check_storages_in((self.actual, self.expected), self.id)
            self._fail(AssertionError, f"None mismatch: {shown(self.actual)} is not {shown(self.expected)}")


class BooleanPair(Pair):
    """Two bools, Python's or NumPy's."""

    def __init__(self, actual: Any, expected: Any, *, id: KeyPath = (), **other_parameters: Any) -> None:
        # torch's message for two bools has no path, so `id` is not passed on.
        super().__init__(*self._process_inputs(actual, expected, id=id), **other_parameters)
        self._path = id

    @property
    def _location(self) -> KeyPath:
        return self._path

    @property
    def _supported_types(self) -> tuple[type, ...]:
        return (bool, *loaded_types("numpy", "bool_"))

    def _process_inputs(self, actual: Any, expected: Any, *, id: KeyPath) -> tuple[bool, bool]:
        self._check_inputs_isinstance(actual, expected, cls=self._supported_types)
        return self._to_bool(actual, id=id), self._to_bool(expected, id=id)

    def _to_bool(self, bool_like: Any, *, id: KeyPath) -> bool:
        if not isinstance(bool_like, (bool, *loaded_types("numpy", "bool_"))):
            raise ErrorMeta(TypeError, f"Unknown boolean type {type(bool_like)}.", id=id)
        return bool(bool_like)

    def compare(self) -> None:
        if self.actual is not self.expected:
            self._fail(AssertionError, f"Booleans mismatch: {self.actual} is not {self.expected}")


class NumberPair(Pair):
    """Two numbers, Python's or NumPy's, compared in Python's arithmetic."""

    def __init__(
        self,
        actual: Any,
        expected: Any,
        *,
        id: KeyPath = (),
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
        check_dtype: bool = False,
        **other_parameters: Any,
    ) -> None:
        super().__init__(*self._process_inputs(actual, expected, id=id), id=id, **other_parameters)
        self.rtol, self.atol = resolve(map(dtype_of_number, (self.actual, self.expected)), rtol, atol, id)
        self.equal_nan = equal_nan
        self.check_dtype = check_dtype

    @property
    def _supported_types(self) -> tuple[type, ...]:
        return (int, float, complex, *loaded_types("numpy", "number"))

    def _process_inputs(self, actual: Any, expected: Any, *, id: KeyPath) -> tuple[complex, complex]:
        others = [number for number in (actual, expected) if not _is_ml_scalar(number)]
        self._check_inputs_isinstance(*others, cls=self._supported_types)
        durations = loaded_types("numpy", "timedelta64")
        if isinstance(actual, durations) and isinstance(expected, durations):
            actual, expected = _in_common_unit(actual, expected, id)
        return self._to_number(actual, id=id), self._to_number(expected, id=id)

    def _to_number(self, number_like: Any, *, id: KeyPath) -> complex:
        number: Any = number_like
        if isinstance(number_like, loaded_types("numpy", "generic")):
            number = number.item()
        # `item` leaves a long double as it is, since no Python number holds one.
        if isinstance(number, (bool, *loaded_types("numpy", "inexact"))):
            return number  # type: ignore[return-value]
        for base in (int, float, complex):
            if isinstance(number, base):
                return base(number)  # type: ignore[arg-type]
        raise ErrorMeta(TypeError, f"Unknown number type {type(number_like)}.", id=id)

    def compare(self) -> None:
        actual, expected = self.actual, self.expected
        if self.check_dtype and type(actual) is not type(expected):
            problem = f"The (d)types do not match: {type(actual)} != {type(expected)}."
            raise ErrorMeta(AssertionError, problem, id=self.id, status=Status.DTYPE)
        if not self._are_close():
            problem = make_scalar_mismatch_msg(actual, expected, rtol=self.rtol, atol=self.atol)
            with noting(lambda: [EQUAL_NAN_HINT] * self._are_both_nan()):
                self._fail(AssertionError, problem)

    def _are_both_nan(self) -> bool:
        return bool(self.actual != self.actual and self.expected != self.expected)

    def _are_close(self) -> bool:
        actual, expected = self.actual, self.expected
        return bool(
            actual == expected
            or (self.equal_nan and self._are_both_nan())
            or is_within(actual, expected, self.rtol, self.atol)
        )

    def extra_repr(self) -> Sequence[str]:
        return ("rtol", "atol", "equal_nan", "check_dtype")


class BytesPair(Pair):
    """Two strings of bytes, which must be equal whatever the tolerance.

    torch takes them for sequences of integers. Under `strict` its messages are kept, so this is given the
    tolerances that torch would hold those integers to.
    """

    def __init__(self, actual: Any, expected: Any, *, id: KeyPath, limits: Limits) -> None:
        super().__init__(actual, expected, id=id)
        self._limits = limits

    def compare(self) -> None:
        if self.actual == self.expected:
            return
        for rtol, atol in (self._limits, (0, 0)):
            for index, (one, other) in enumerate(zip(self.actual, self.expected, strict=True)):
                if one != other:
                    NumberPair(one, other, id=(*self.id, index), rtol=rtol, atol=atol).compare()


def _is_ml_scalar(value: object) -> bool:
    return is_from_ml_dtypes(type(value)) and isinstance(value, loaded_types("numpy", "generic"))


def _in_common_unit(actual: Any, expected: Any, path: KeyPath) -> tuple[float, float]:
    """Two durations as counts of the finer unit. Their bare counts would make 1 ns equal 1 ps."""
    import numpy as np

    def count(duration: Any) -> float:
        # In Python's integers, since NumPy's conversion wraps round.
        factor = int(np.ones((), duration.dtype).astype(unit).astype(np.int64))
        return math.nan if np.isnat(duration) else int(duration.astype(np.int64)) * factor

    try:
        unit = np.promote_types(actual.dtype, expected.dtype)
        return count(actual), count(expected)
    except (TypeError, OverflowError):
        raise ErrorMeta(TypeError, f"{actual!r} and {expected!r} have no common unit.", id=path) from None
