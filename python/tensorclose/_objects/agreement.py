"""Whether two values of any kind are certainly the same. A "no" says only that they may differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tensorclose._arrays.storage import storage_failure_in
from tensorclose._base.containers import LABELLED, OBJECT, attributes_of, compares_by_identity
from tensorclose._base.libraries import is_array, is_tensor
from tensorclose._objects.labels import labels_of


class Agreement:
    def __init__(self, values: Sequence[Any] = (), equal_nan: bool = True) -> None:
        """`values` has two arrays that are compared elsewhere.

        Given those, what holds them is passed over, and so is a handle whose contents cannot be seen.
        """
        self._values, self._equal_nan = values, equal_nan
        # Each pair is kept, or another could take its ids.
        self._met: dict[tuple[int, int], object] = {}

    def holds(self, one: object, other: object) -> bool:
        try:
            return self._holds(one, other)
        except Exception:
            # Such as from an `==` that gives an array, or from values that are nested too deeply.
            return False

    def _holds(self, one: Any, other: Any) -> bool:
        if one is other or (id(one), id(other)) in self._met:
            return True
        self._met[id(one), id(other)] = one, other
        if is_array(one) and is_array(other):
            return self._for_arrays(one, other)
        if isinstance(one, list | tuple) and isinstance(other, list | tuple):
            return self._are_the_values(one, other) or (
                len(one) == len(other) and all(map(self._holds, one, other))
            )
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            return set(one) == set(other) and all(self._holds(one[key], other[key]) for key in one)
        if type(one) is type(other) and LABELLED.recognises(one) and hasattr(one, "equals"):
            return bool(one.equals(other))
        if isinstance(one, MethodType | FunctionType):
            return one.__code__ is other.__code__
        if type(one) is type(other) and OBJECT.recognises(one):
            if self._holds(attributes_of(one), attributes_of(other)):
                return True
        elif type(one) is type(other) and compares_by_identity(type(one)):
            return bool(self._values) and not isinstance(one, type | ModuleType)
        return are_plainly_equal(one, other) or (self._equal_nan and one != one and other != other) is True

    def _for_arrays(self, one: Any, other: Any) -> bool:
        if not self._holds(labels_of(one), labels_of(other)):
            return False
        if storage_failure_in((one, other), ()):
            return False
        one, other = (side.detach().cpu() if is_tensor(side) else side for side in (one, other))
        one, other = np.asanyarray(one), np.asanyarray(other)
        return self._are_the_values(one, other) or self._are_equal(one, other)

    def _are_the_values(self, *sides: Any) -> bool:
        """Whether each side stores the elements that its object has handed out, in whatever shape."""
        try:
            return bool(self._values) and all(
                self._are_equal(np.asanyarray(side).reshape(-1), np.asanyarray(values).reshape(-1))
                for side, values in zip(sides, self._values, strict=True)
            )
        except (TypeError, ValueError):
            return False

    def _are_equal(self, one: Any, other: Any) -> bool:
        if not np.array_equal(np.ma.getmaskarray(one), np.ma.getmaskarray(other)):
            return False
        one, other = np.asarray(one), np.asarray(other)
        has_nan = self._equal_nan and one.dtype.kind in "fcmM" and other.dtype.kind in "fcmM"
        return np.array_equal(one, other, equal_nan=has_nan)


def are_plainly_equal(one: object, other: object) -> bool:
    """Whether `==` gives True, and neither an array nor an error."""
    if storage_failure_in((one, other), ()):
        return False
    try:
        verdict = one == other
    except Exception:
        return False
    return isinstance(verdict, bool | np.bool_) and bool(verdict)
