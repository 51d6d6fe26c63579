"""Whether two values of any kind are certainly the same. A "no" says only that they may differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from tensorclose._arrays.storage import storage_failure_in
from tensorclose._base.classes import attributes_of, compares_by_identity
from tensorclose._base.containers import LABELLED, OBJECT
from tensorclose._base.libraries import is_array, is_tensor
from tensorclose._objects.labels import labels_of


class Agreement:
    def __init__(
        self, values: Sequence[Any] = (), skips_handles: bool = False, equal_nan: bool = True
    ) -> None:
        """`values` has two arrays that are compared elsewhere, so that what stores them is passed over.

        `skips_handles` passes over objects whose contents cannot be seen, such as an open file.
        """
        self._values, self._skips_handles, self._equal_nan = values, skips_handles, equal_nan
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
            are_alike = len(one) == len(other) and all(map(self._holds, one, other))
            return are_alike or self._are_the_values(one, other)
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            return set(one) == set(other) and all(self._holds(one[key], other[key]) for key in one)
        if type(one) is type(other):
            if LABELLED.recognises(one) and hasattr(one, "equals"):
                return bool(one.equals(other))
            if OBJECT.recognises(one) and attributes_of(one):
                return self._holds(attributes_of(one), attributes_of(other)) or are_plainly_equal(one, other)
            if compares_by_identity(type(one)):
                return self._skips_handles and not (isinstance(one, Enum | ModuleType) or callable(one))
        return are_plainly_equal(one, other) or bool(self._equal_nan and one != one and other != other)

    def _for_arrays(self, one: Any, other: Any) -> bool:
        if not self._holds(labels_of(one), labels_of(other)) or storage_failure_in((one, other), ()):
            return False
        return self._are_equal(_on_host(one), _on_host(other)) or self._are_the_values(one, other)

    def _are_the_values(self, *sides: Any) -> bool:
        """Whether each side stores the elements that its object has handed out, in whatever shape."""
        return bool(self._values) and all(
            self._are_equal(_on_host(side).reshape(-1), _on_host(values).reshape(-1))
            for side, values in zip(sides, self._values, strict=True)
        )

    def _are_equal(self, one: Any, other: Any) -> bool:
        if not np.array_equal(np.ma.getmaskarray(one), np.ma.getmaskarray(other)):
            return False
        has_nan = self._equal_nan and one.dtype.kind in "fcmM" and other.dtype.kind in "fcmM"
        return np.array_equal(np.asarray(one), np.asarray(other), equal_nan=has_nan)


def _on_host(array: Any) -> Any:
    if not is_tensor(array):
        return np.asanyarray(array)
    # A copy, since `numpy()` would leave the caller's storage unable to be resized. NumPy has no bfloat16.
    copy = array.detach().to("cpu", copy=True)
    return (copy.double() if copy.is_floating_point() else copy).numpy(force=True)


def are_plainly_equal(one: object, other: object) -> bool:
    """Whether `==` gives True, and neither an array nor an error."""
    if storage_failure_in((one, other), ()):
        return False
    try:
        verdict = one == other
    except Exception:
        return False
    return isinstance(verdict, bool | np.bool_) and bool(verdict)


def hold_the_same(one: object, other: object, equal_nan: bool) -> bool:
    """Whether two instances of one Python class agree in all their attributes."""
    are_plain = type(one) is type(other) and OBJECT.recognises(one)
    return are_plain and Agreement(equal_nan=equal_nan).holds(attributes_of(one), attributes_of(other))
