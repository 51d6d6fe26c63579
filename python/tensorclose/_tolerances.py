"""The default tolerances of each dtype, and the checks on those that a caller gives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tensorclose._errors import ErrorMeta, Path
from tensorclose._libraries import is_array, is_tensor, loaded_types

_HALF, _SINGLE, _DOUBLE = (1e-3, 1e-5), (1.3e-6, 1e-5), (1e-7, 1e-7)

# (rtol, atol). Any other dtype is compared exactly.
DEFAULTS: dict[str, tuple[float, float]] = {
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(["float16", "complex32"], _HALF),
    **dict.fromkeys(["float32", "complex64", "qint8", "qint32", "quint8", "quint4x2", "quint2x4"], _SINGLE),
    **dict.fromkeys(["float64", "complex128", "float128", "complex256"], _DOUBLE),
}

# Those of the deprecated `assert_allclose`.
ALLCLOSE_DEFAULTS = {"float16": (1e-3, 1e-3), "float32": (1e-4, 1e-5), "float64": (1e-5, 1e-8)}


class Tolerance(NamedTuple):
    """What a back end computes with. Messages show the tolerances as they were passed."""

    rtol: float
    atol: float
    equal_nan: bool

    @classmethod
    def of(cls, rtol: Any, atol: Any, equal_nan: object, path: Path = ()) -> Tolerance:
        return cls(as_limit("rtol", rtol, path), as_limit("atol", atol, path), bool(equal_nan))

    @property
    def is_zero(self) -> bool:
        return self.rtol == 0 and self.atol == 0


def as_limit(name: str, value: Any, path: Path = ()) -> float:
    """A real number that is neither negative nor NaN, as a double."""
    if type(value) is not float and is_tensor(value):
        from tensorclose._arrays.storage import check_storage

        check_storage(value, path)
    try:
        if type(value) is not float and not _is_real(value):
            raise TypeError
        limit = float(value)
    except OverflowError:
        limit = math.inf if value > 0 else -math.inf
    except (TypeError, ValueError, RuntimeError):
        raise ErrorMeta(
            TypeError, f"{name} must be a real number, but got {value!r}.", id=path, status="invalid"
        ) from None
    if not limit >= 0:
        raise ErrorMeta(ValueError, f"{name} must be neither negative nor NaN, but got {value}.", id=path)
    return limit


def _is_real(value: object) -> bool:
    """`float` would also parse text, and drop the imaginary part of an array's scalar."""
    return not isinstance(value, str | bytes | bytearray) and "complex" not in str(
        getattr(value, "dtype", "")
    )


def dtype_name(value: Any) -> str:
    """The name of a dtype of torch or NumPy, or of an array's dtype."""
    dtype = value.dtype if is_array(value) else value
    if isinstance(dtype, loaded_types("torch", "dtype")):
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, loaded_types("numpy", "dtype")):
        return str(dtype.name)  # type: ignore[attr-defined]
    raise TypeError(f"Expected a torch.Tensor or a torch.dtype, but got {type(value)} instead.")


def loosest(
    dtypes: Iterable[str], table: Mapping[str, tuple[float, float]] = DEFAULTS
) -> tuple[float, float]:
    rtols, atols = zip(*[table.get(dtype, (0.0, 0.0)) for dtype in dtypes], strict=True)
    return max(rtols), max(atols)


def resolve(dtypes: Iterable[str], rtol: float | None, atol: float | None, path: Path) -> tuple[float, float]:
    """The given tolerances once they are checked, or else the defaults of the dtypes."""
    if rtol is None and atol is None:
        return loosest(dtypes)
    if rtol is None or atol is None:
        missing = "rtol" if rtol is None else "atol"
        problem = f"Both 'rtol' and 'atol' must be either specified or omitted, but got no {missing}."
        raise ErrorMeta(ValueError, problem, id=path)
    as_limit("rtol", rtol, path)
    as_limit("atol", atol, path)
    return rtol, atol


def default_tolerances(
    *inputs: Any, dtype_precisions: Mapping[Any, tuple[float, float]] | None = None
) -> tuple[float, float]:
    """The loosest default `(rtol, atol)` among some arrays or dtypes, by our table or by the given one."""
    if not inputs:
        raise ValueError("Default tolerances need at least one tensor or dtype.")
    table = {dtype_name(dtype): pair for dtype, pair in (dtype_precisions or {}).items()}
    return loosest(map(dtype_name, inputs), table or DEFAULTS)


def get_tolerances(
    *inputs: Any, rtol: float | None, atol: float | None, id: Path = ()
) -> tuple[float, float]:
    """`(rtol, atol)` if both are given, and the defaults of the inputs if neither is."""
    return resolve(map(dtype_name, inputs), rtol, atol, id)
