"""Whether two values of any kind are certainly the same. A "no" says only that they may differ."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from tensorclose._arrays.storage import storage_failure_in
from tensorclose._base.classes import attributes_of, compares_by_identity
from tensorclose._base.containers import LABELLED, OBJECT
from tensorclose._base.libraries import is_array, is_tensor
from tensorclose._objects.equality import are_plainly_equal
from tensorclose._objects.labels import labels_of

# How far apart two floats may be that were computed in two ways. It limits the relative and the absolute
# difference alike, so that neither two small lengths nor two times since 1970 are taken for one.
ROUNDING = 1e-11


class Agreement:
    """Looks into two values to find whether they are the same. It gives no message, and raises nothing."""

    def __init__(
        self,
        compared_elsewhere: Sequence[Any] = (),
        skips_handles: bool = False,
        equal_nan: bool = True,
        rtol: float = 0,
    ) -> None:
        """`compared_elsewhere` has an array for each side. An attribute that stores it is passed over.

        `skips_handles` passes over objects whose contents cannot be seen, such as an open file.
        Floats may differ by `rtol`, but never by more than rounding.
        """
        self._compared_elsewhere, self._skips_handles = compared_elsewhere, skips_handles
        self._equal_nan, self._slack = equal_nan, min(rtol, ROUNDING)
        # The pairs that agree, or are being compared. Each is kept, or another could take its ids.
        self._met: dict[tuple[int, int], object] = {}

    def holds(self, one: object, other: object) -> bool:
        if one is other or (id(one), id(other)) in self._met:
            return True
        known = len(self._met)
        self.assume(one, other)
        # Such as from an `==` that gives an array, or from values that are nested too deeply.
        with contextlib.suppress(Exception):
            if self._agree(one, other):
                return True
        while len(self._met) > known:
            self._met.popitem()
        return False

    def assume(self, one: object, other: object) -> None:
        """Take two values to agree, wherever they are met."""
        self._met[id(one), id(other)] = one, other

    def _agree(self, one: Any, other: Any) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return one == other or self._are_equal(np.asarray(one), np.asarray(other))
        if is_array(one) and is_array(other):
            return self._for_arrays(one, other)
        if isinstance(one, list | tuple) and isinstance(other, list | tuple):
            are_alike = len(one) == len(other) and all(map(self.holds, one, other))
            return are_alike or self._are_the_values(one, other)
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            return set(one) == set(other) and all(self.holds(one[key], other[key]) for key in one)
        if type(one) is type(other):
            if LABELLED.recognises(one) and hasattr(one, "equals"):
                from tensorclose._objects.labelled import parts_of

                # `equals` passes over units.
                return bool(one.equals(other)) and self.holds(parts_of(one), parts_of(other))
            if OBJECT.recognises(one) and attributes_of(one):
                return self.holds(_state_of(one), _state_of(other)) or are_plainly_equal(one, other)
            if compares_by_identity(type(one)):
                return self._skips_handles and not (isinstance(one, Enum | ModuleType) or callable(one))
        return are_plainly_equal(one, other) or bool(self._equal_nan and one != one and other != other)

    def _for_arrays(self, one: Any, other: Any) -> bool:
        if not self.holds(labels_of(one), labels_of(other)) or storage_failure_in((one, other), ()):
            return False
        return self._are_equal(_on_host(one), _on_host(other)) or self._are_the_values(one, other)

    def _are_the_values(self, *sides: Any) -> bool:
        """Whether each side stores the elements that its object has handed out, in whatever shape."""
        return bool(self._compared_elsewhere) and all(
            self._are_equal(_on_host(side).reshape(-1), _on_host(values).reshape(-1))
            for side, values in zip(sides, self._compared_elsewhere, strict=True)
        )

    def _are_equal(self, one: Any, other: Any) -> bool:
        if not np.array_equal(np.ma.getmaskarray(one), np.ma.getmaskarray(other)):
            return False
        if self._slack and one.shape == other.shape and one.dtype.kind == other.dtype.kind == "f":
            with np.errstate(all="ignore"):
                is_near = abs(np.asarray(one) - np.asarray(other)) <= self._slack * np.minimum(
                    1, abs(np.asarray(other))
                )
            one = np.where(is_near, np.asarray(other), np.asarray(one))
        has_nan = self._equal_nan and one.dtype.kind in "fcmM" and other.dtype.kind in "fcmM"
        return np.array_equal(np.asarray(one), np.asarray(other), equal_nan=has_nan)


def _state_of(instance: object) -> dict[str, object]:
    """The attributes, without the two that astropy's times and coordinates fill in as they are used."""
    is_astropy = type(instance).__module__.startswith("astropy.")
    return {
        name: each
        for name, each in attributes_of(instance).items()
        if not (is_astropy and name in ("info", "cache"))
    }


def _on_host(array: Any) -> Any:
    if not is_tensor(array):
        return np.asanyarray(array)
    # A copy, since `numpy()` would leave the caller's storage unable to be resized. NumPy has no bfloat16.
    copy = array.detach().to("cpu", copy=True)
    return (copy.double() if copy.is_floating_point() else copy).numpy(force=True)


def hold_the_same(one: object, other: object, equal_nan: bool) -> bool:
    """Whether two instances of one Python class agree in all their attributes."""
    are_plain = type(one) is type(other) and OBJECT.recognises(one)
    return are_plain and Agreement(equal_nan=equal_nan).holds(_state_of(one), _state_of(other))
