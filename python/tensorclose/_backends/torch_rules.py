"""The elementwise rule in torch operators: the kernel's contract, for any device and subclass."""

from __future__ import annotations

import abc
import math
from typing import NamedTuple

import torch
from torch import Tensor

from tensorclose._arrays.copies import promoted_dtype
from tensorclose._base.dtypes import GREATEST_EXACT_INTEGER
from tensorclose._base.indices import unravel
from tensorclose._metrics.summary import Peak, Summary
from tensorclose._options.tolerances import Tolerance

_WORD = 2**32
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Rule(abc.ABC):
    """The rule for two tensors of one shape, in the arithmetic that their dtypes call for."""

    @abc.abstractmethod
    def close(self, tolerance: Tolerance) -> Tensor:
        """The verdict on each element. Unlike the other methods, this does not wait for the device."""

    @abc.abstractmethod
    def peaks(self, close: Tensor) -> tuple[Peak, Peak]:
        """The greatest absolute and relative difference among the mismatches."""

    @abc.abstractmethod
    def needed_atol(self, tolerance: Tolerance, counted: Tensor) -> float:
        """An `atol` that clears the counted pairs: the least, but for a rounding error."""

    def summary(self, close: Tensor) -> Summary:
        mismatches = math.prod(close.shape) - int(close.count_nonzero())
        first = int(close.reshape(-1).to(torch.uint8).argmin())
        return Summary(mismatches, unravel(first, close.shape), *self.peaks(close))


def rule_for(actual: Tensor, expected: Tensor) -> Rule:
    dtype = promoted_dtype(actual, expected)
    if not is_inexact(dtype):
        return Integers(actual, expected)
    mixed = is_inexact(actual.dtype) != is_inexact(expected.dtype)
    return IntegersAndFloats(actual, expected, dtype) if mixed else Floats(actual, expected, dtype)


def differences(actual: Tensor, expected: Tensor) -> Tensor:
    """`actual - expected` in doubles. A large integer is not rounded before it is subtracted."""
    one, other = widened(actual, expected)
    if is_inexact(actual.dtype) and is_inexact(expected.dtype):
        return one - other
    if not (is_inexact(actual.dtype) or is_inexact(expected.dtype)):
        return Words.of(actual).minus(Words.of(expected))
    if is_inexact(actual.dtype):
        return -differences(expected, actual)
    return (one - other) + Words.of(actual).rounded_away()


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def widened(actual: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.complex128 if actual.is_complex() or expected.is_complex() else torch.float64
    return actual.to(dtype), expected.to(dtype)


def bits_of(tensor: Tensor) -> Tensor:
    """The bits as signed integers: a row for each element, with a column for each of its parts."""
    plain = tensor.resolve_conj().resolve_neg()
    parts = 2 if plain.is_complex() else 1
    packed = plain.new_empty(plain.shape).copy_(plain)
    return packed.view(_BITS[plain.element_size() // parts]).view(-1, parts)


def _gaps(errors: Tensor, allowed: Tensor) -> Tensor:
    """What must be added to `allowed` to reach each error, even once the sum is rounded."""
    dtype = torch.promote_types(errors.dtype, torch.float32)
    errors, allowed = errors.to(dtype), allowed.to(dtype)
    gaps = errors - allowed
    return torch.where(allowed + gaps < errors, gaps + gaps.abs() * torch.finfo(dtype).eps, gaps).double()


def _greatest_gap(gaps: Tensor, counted: Tensor, dtype: torch.dtype) -> float:
    """Rounded up to a value of `dtype`."""
    gap = gaps.nan_to_num(torch.inf, torch.inf).masked_fill(~counted, 0).max().clamp(min=0)
    nearest = gap.to(dtype)
    return float(nearest if nearest.double() >= gap else nearest.nextafter(nearest.new_tensor(torch.inf)))


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _peak(differences: Tensor, close: Tensor) -> Peak:
    flat = differences.masked_fill(close, 0).reshape(-1)
    value, position = flat.max(0)
    return Peak(value.item(), unravel(int(position), close.shape))


class Floats(Rule):
    def __init__(self, actual: Tensor, expected: Tensor, dtype: torch.dtype) -> None:
        self.actual, self.expected = _cast(actual, dtype), _cast(expected, dtype)

    def close(self, tolerance: Tolerance) -> Tensor:
        return torch.isclose(self.actual, self.expected, **tolerance._asdict())

    def errors(self) -> Tensor:
        return (self.actual - self.expected).abs()

    def peaks(self, close: Tensor) -> tuple[Peak, Peak]:
        errors = self.errors()
        return _peak(errors, close), _peak(errors / self.expected.abs(), close)

    def needed_atol(self, tolerance: Tolerance, counted: Tensor) -> float:
        errors = self.errors()
        gaps = _gaps(errors, (self.expected * tolerance.rtol).abs())
        return _greatest_gap(gaps, counted & (errors != 0), errors.dtype)


class IntegersAndFloats(Floats):
    """The rule of floats, but an integer that overflows or exceeds 2**53 gains nothing by its promotion."""

    def __init__(self, actual: Tensor, expected: Tensor, dtype: torch.dtype) -> None:
        super().__init__(actual, expected, dtype)
        integers, promoted = (expected, self.expected) if is_inexact(actual.dtype) else (actual, self.actual)
        words = Words.of(integers)
        is_large = (integers.double().abs() > GREATEST_EXACT_INTEGER) | (words.rounded_away() != 0)
        self._exact_errors = differences(actual, expected).abs().masked_fill(~is_large, 0)
        self._sizes = widened(actual, expected)[1].abs()
        self._overflowed = promoted.real.isinf() & (self.actual == self.expected)
        # The mismatches that promotion would hide, once `close` has found them.
        self._hidden = torch.zeros_like(is_large)

    def close(self, tolerance: Tolerance) -> Tensor:
        close = super().close(tolerance) & ~self._overflowed
        self._hidden = close & (self._exact_errors > self._sizes * tolerance.rtol + tolerance.atol)
        return close & ~self._hidden

    def errors(self) -> Tensor:
        return super().errors().masked_fill(self._overflowed, torch.inf)

    def peaks(self, close: Tensor) -> tuple[Peak, Peak]:
        errors = self.errors()
        absolute = torch.where(self._hidden, self._exact_errors, errors)
        relative = torch.where(self._hidden, self._exact_errors / self._sizes, errors / self.expected.abs())
        return _peak(absolute, close), _peak(relative, close)

    def needed_atol(self, tolerance: Tolerance, counted: Tensor) -> float:
        gaps = _gaps(self._exact_errors, self._sizes * tolerance.rtol)
        exact = _greatest_gap(gaps, counted & (self._exact_errors != 0), self.errors().dtype)
        return max(exact, super().needed_atol(tolerance, counted))


class Words(NamedTuple):
    """Integers as `high * 2**32 + low`, with `low` in `range(2**32)`: no difference overflows these."""

    high: Tensor
    low: Tensor

    @classmethod
    def of(cls, integers: Tensor) -> Words:
        bits = _cast(integers, torch.int64)
        high = bits >> 32
        return cls(high & (_WORD - 1) if integers.dtype == torch.uint64 else high, bits & (_WORD - 1))

    def distance(self, other: Words) -> Words:
        high, low = self.high - other.high, self.low - other.low
        sign = torch.where(high == 0, low, high).sign()
        high, low = high * sign, low * sign
        return Words(high + (low >> 32), low & (_WORD - 1))

    def minus(self, other: Words) -> Tensor:
        """The difference as a double, rounded once."""
        return (self.high - other.high).double() * _WORD + (self.low - other.low)

    def rounded_away(self) -> Tensor:
        """What the nearest double lacks of each integer."""
        high = self.high.double() * _WORD
        return (high - (high + self.low)) + self.low

    def to_float(self, dtype: torch.dtype) -> Tensor:
        """Non-negative integers as floats, rounded once.

        One that fits no int64 is quartered first, and its lowest bit then tells whether anything was cut off.
        """
        quarter = (self.high << 30) | (self.low >> 2) | (self.low & 3).sign()
        return torch.where(
            self.high < _WORD // 2, ((self.high << 32) | self.low).to(dtype), quarter.to(dtype) * 4
        )

    def equals(self, floats: Tensor) -> Tensor:
        return floats.double() - self.high.double() * _WORD == self.low

    def at_most(self, limit: Tensor) -> Tensor:
        high = (limit / _WORD).floor()
        return (self.high < high) | ((self.high == high) & (self.low <= limit - high * _WORD))


class Integers(Rule):
    def __init__(self, actual: Tensor, expected: Tensor) -> None:
        self.actual, self.expected = actual, expected
        self.float = torch.float64 if torch.get_default_dtype() == torch.float64 else torch.float32

    def close(self, tolerance: Tolerance) -> Tensor:
        actual, expected = self.actual, self.expected
        if tolerance.is_zero and actual.dtype == expected.dtype:
            return torch.isclose(actual, expected, **tolerance._asdict())
        if tolerance.is_zero:
            one, other = Words.of(actual), Words.of(expected)
            return (one.high == other.high) & (one.low == other.low)

        floats = actual.to(self.float), expected.to(self.float)
        close = torch.isclose(*floats, **tolerance._asdict())
        if max(actual.element_size(), expected.element_size()) < self.float.itemsize:
            return close
        one, other = Words.of(actual), Words.of(expected)
        distance = one.distance(other)
        # Equal values are close even where the limit is NaN.
        limit = (expected.double().abs() * tolerance.rtol + tolerance.atol).nan_to_num(0, torch.inf)
        return torch.where(one.equals(floats[0]) & other.equals(floats[1]), close, distance.at_most(limit))

    def peaks(self, close: Tensor) -> tuple[Peak, Peak]:
        distance = Words.of(self.actual).distance(Words.of(self.expected))
        high = _peak(distance.high, close).value
        low = _peak(distance.low + 1, close | (distance.high != high))
        value = high * _WORD + max(low.value - 1, 0)
        absolute = Peak(value, low.index if value else (0,) * close.dim())
        return absolute, _peak(distance.to_float(self.float) / self.expected.to(self.float).abs(), close)

    def needed_atol(self, tolerance: Tolerance, counted: Tensor) -> float:
        floats = self.actual.to(self.float), self.expected.to(self.float)
        one, other = Words.of(self.actual), Words.of(self.expected)
        nearest = one.minus(other).abs()
        errors = torch.where(one.distance(other).equals(nearest), nearest, nearest.nextafter(2 * nearest))
        gaps = torch.where(
            one.equals(floats[0]) & other.equals(floats[1]),
            _gaps((floats[0] - floats[1]).abs(), (floats[1] * tolerance.rtol).abs()),
            _gaps(errors, self.expected.double().abs() * tolerance.rtol),
        )
        return _greatest_gap(gaps, counted & (errors != 0), self.float)
