"""Pairs of single values: None, bools and numbers."""

import math
from collections.abc import Sequence
from typing import Any

from tensorclose._arrays.storage import check_storages_in
from tensorclose._errors import ErrorMeta, Path
from tensorclose._libraries import is_from_ml_dtypes, loaded_types
from tensorclose._messages import make_scalar_mismatch_msg
from tensorclose._pairs.base import Pair
from tensorclose._tolerances import resolve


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
            self._fail(AssertionError, f"None mismatch: {self.actual} is not {self.expected}")


class BooleanPair(Pair):
    """Two bools, Python's or NumPy's."""

    def __init__(self, actual: Any, expected: Any, *, id: Path = (), **other_parameters: Any) -> None:
        # torch's message for two bools has no path, so `id` is not passed on.
        super().__init__(*self._process_inputs(actual, expected, id=id), **other_parameters)
        self._path = id

    @property
    def _location(self) -> Path:
        return self._path

    @property
    def _supported_types(self) -> tuple[type, ...]:
        return (bool, *loaded_types("numpy", "bool_"))

    def _process_inputs(self, actual: Any, expected: Any, *, id: Path) -> tuple[bool, bool]:
        self._check_inputs_isinstance(actual, expected, cls=self._supported_types)
        return self._to_bool(actual, id=id), self._to_bool(expected, id=id)

    def _to_bool(self, bool_like: Any, *, id: Path) -> bool:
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
        id: Path = (),
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
        check_dtype: bool = False,
        **other_parameters: Any,
    ) -> None:
        super().__init__(*self._process_inputs(actual, expected, id=id), id=id, **other_parameters)
        dtypes = [
            "int64" if isinstance(number, int) else "float64" for number in (self.actual, self.expected)
        ]
        self.rtol, self.atol = resolve(dtypes, rtol, atol, id)
        self.equal_nan = equal_nan
        self.check_dtype = check_dtype

    @property
    def _supported_types(self) -> tuple[type, ...]:
        return (int, float, complex, *loaded_types("numpy", "number"))

    def _process_inputs(self, actual: Any, expected: Any, *, id: Path) -> tuple[complex, complex]:
        others = [number for number in (actual, expected) if not _is_ml_scalar(number)]
        self._check_inputs_isinstance(*others, cls=self._supported_types)
        durations = loaded_types("numpy", "timedelta64")
        if isinstance(actual, durations) and isinstance(expected, durations):
            actual, expected = _in_common_unit(actual, expected, id)
        return self._to_number(actual, id=id), self._to_number(expected, id=id)

    def _to_number(self, number_like: Any, *, id: Path) -> complex:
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
            self._fail(AssertionError, f"The (d)types do not match: {type(actual)} != {type(expected)}.")
        both_nan = actual != actual and expected != expected
        if (
            actual == expected
            or (self.equal_nan and both_nan)
            or _within(actual, expected, self.rtol, self.atol)
        ):
            return
        self._fail(AssertionError, make_scalar_mismatch_msg(actual, expected, rtol=self.rtol, atol=self.atol))

    def extra_repr(self) -> Sequence[str]:
        return ("rtol", "atol", "equal_nan", "check_dtype")


def _is_ml_scalar(value: object) -> bool:
    return is_from_ml_dtypes(type(value)) and isinstance(value, loaded_types("numpy", "generic"))


def _in_common_unit(actual: Any, expected: Any, path: Path) -> tuple[float, float]:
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


def _within(actual: Any, expected: Any, rtol: Any, atol: Any) -> bool:
    try:
        error = abs(actual - expected)
        return bool(error < math.inf and error <= atol + rtol * abs(expected))
    except (OverflowError, TypeError):
        return _within_exactly(actual, expected, rtol, atol)


def _within_exactly(actual: Any, expected: Any, rtol: Any, atol: Any) -> bool:
    """For numbers beyond the range of a double, and tolerances that do not mix with one."""
    from decimal import MAX_EMAX, Context, Decimal, localcontext

    def decimal(number: Any) -> Decimal:
        return Decimal(number if isinstance(number, int | Decimal) else float(number))

    def length(real: Decimal, imaginary: Decimal) -> Decimal:
        return (real * real + imaginary * imaginary).sqrt() if imaginary else abs(real)

    # Differences are exact before they are rounded, so this many digits decide as doubles would.
    with localcontext(Context(prec=800, Emax=MAX_EMAX, traps=[])):
        real, imaginary = decimal(expected.real), decimal(expected.imag)
        error = length(decimal(actual.real) - real, decimal(actual.imag) - imaginary)
        return error.is_finite() and error <= decimal(atol) + decimal(rtol) * length(real, imaginary)
