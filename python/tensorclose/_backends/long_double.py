"""NumPy's operators, for the one kind of float that neither Rust nor torch has."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._errors import ErrorMeta
from tensorclose._summary import Peak, Summary, unravel
from tensorclose._tolerances import Tolerance


def promoted(actual: object, expected: object) -> tuple[NDArray[Any], NDArray[Any]]:
    def numbers(array: object) -> NDArray[Any]:
        if not isinstance(array, HostArray) or array.data.dtype.name != array.dtype:
            raise ErrorMeta(TypeError, "A long double can be compared only with another NumPy array.")
        return array.data

    one, other = numbers(actual), numbers(expected)
    dtype = np.clongdouble if "complex" in one.dtype.name + other.dtype.name else np.longdouble
    return one.astype(dtype), other.astype(dtype)


def summarize(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> Summary | None:
    with np.errstate(all="ignore"):
        error = np.abs(actual - expected)
        close = actual == expected
        if tolerance.equal_nan:
            close |= np.isnan(actual) & np.isnan(expected)
        close |= np.isfinite(error) & (error <= tolerance.atol + tolerance.rtol * np.abs(expected))
        if close.all():
            return None

        def peak(differences: NDArray[Any]) -> Peak:
            differences = np.where(close, 0, differences)
            return Peak(float(differences.max()), unravel(int(differences.argmax()), close.shape))

        first = unravel(int(close.argmin()), close.shape)
        return Summary(int((~close).sum()), first, peak(error), peak(error / np.abs(expected)))
