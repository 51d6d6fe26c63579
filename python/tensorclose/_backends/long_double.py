"""The back end of NumPy's operators, for the one kind of float that neither Rust nor torch has."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import dtype_of
from tensorclose._backends.interface import Backend, Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import unravel
from tensorclose._metrics.summary import Peak, Summary
from tensorclose._options.tolerances import Tolerance


class LongDouble(Backend):
    """The back end for long doubles. It gives only verdicts and messages, since metrics are doubles."""

    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        actual, expected = _promoted(operands)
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

    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        actual, expected = _promoted(operands)
        return actual[()], expected[()]

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ErrorMeta(TypeError, "A long double can be compared only by rtol and atol.")

    measure = deviations = test = sample = _refuse


def _promoted(operands: Operands) -> tuple[NDArray[Any], NDArray[Any]]:
    def numbers(array: object) -> NDArray[Any]:
        if not isinstance(array, HostArray) or array.data.dtype.name != array.dtype:
            raise ErrorMeta(TypeError, "A long double can be compared only with another NumPy array.")
        return array.data

    dtype = np.clongdouble if any(dtype_of(side).is_complex for side in operands.arrays) else np.longdouble
    return numbers(operands.actual).astype(dtype), numbers(operands.expected).astype(dtype)
