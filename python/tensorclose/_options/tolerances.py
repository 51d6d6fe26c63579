"""The default tolerances of each dtype, and the checks on those that a caller gives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tensorclose._arrays.storage import check_storage
from tensorclose._base.dtypes import Dtype, as_dtype
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_tensor
from tensorclose._base.paths import KeyPath
from tensorclose._base.vocabulary import Status

# `(rtol, atol)` as a caller or a dtype gives them.
Limits = tuple[float, float]


class Tolerance(NamedTuple):
    """What a back end computes with. Messages show the tolerances as they were passed."""

    rtol: float
    atol: float
    equal_nan: bool

    @classmethod
    def of(cls, rtol: Any, atol: Any, equal_nan: object, path: KeyPath = ()) -> Tolerance:
        return cls(as_limit("rtol", rtol, path), as_limit("atol", atol, path), bool(equal_nan))

    @property
    def is_zero(self) -> bool:
        return self.rtol == 0 and self.atol == 0


def as_limit(name: str, value: Any, path: KeyPath = ()) -> float:
    """A real number that is neither negative nor NaN, as a double."""
    if type(value) is not float and is_tensor(value):
        check_storage(value, path)
    try:
        if type(value) is not float and not _is_real(value):
            raise TypeError
        limit = float(value)
    except OverflowError:
        limit = math.inf if value > 0 else -math.inf
    except (TypeError, ValueError, RuntimeError):
        raise ErrorMeta(
            TypeError, f"{name} must be a real number, but got {value!r}.", id=path, status=Status.INVALID
        ) from None
    if not limit >= 0:
        raise ErrorMeta(ValueError, f"{name} must be neither negative nor NaN, but got {value}.", id=path)
    return limit


def _is_real(value: object) -> bool:
    """Whether `float` may be asked. It would also parse text, and drop an array's imaginary part."""
    return not isinstance(value, str | bytes | bytearray) and "complex" not in str(
        getattr(value, "dtype", "")
    )


class ToleranceTable(NamedTuple):
    """The `tolerances` option: its entries for path globs, and those for dtypes by name."""

    by_path: Mapping[str, Limits] = {}
    by_dtype: Mapping[str, Limits] = {}


def as_tolerance_table(name: str, value: Any) -> ToleranceTable | None:
    if not isinstance(value, Mapping):
        raise ErrorMeta(TypeError, f"{name} must be a mapping, but got {type(value)}.")
    by_path, by_dtype = {}, {}
    for key, limits in value.items():
        if not isinstance(limits, tuple | list) or len(limits) != 2:
            raise ErrorMeta(ValueError, f"{name}[{key!r}] must be (rtol, atol), but got {limits!r}.")
        rtol, atol = limits
        as_limit(f"The rtol of {name}[{key!r}]", rtol)
        as_limit(f"The atol of {name}[{key!r}]", atol)
        if isinstance(key, str):
            by_path[key] = rtol, atol
        else:
            by_dtype[_dtype_key(name, key)] = rtol, atol
    return ToleranceTable(by_path, by_dtype) if value else None


def _dtype_key(name: str, key: Any) -> str:
    import numpy as np

    try:
        dtype = as_dtype(np.dtype(key) if isinstance(key, type) else key).name
    except TypeError:
        dtype = "object"
    if dtype == "object":
        raise ErrorMeta(TypeError, f"A key of {name} must be a dtype or a path glob, but got {key!r}.")
    return dtype


def loosest(dtypes: Iterable[Dtype], table: Mapping[str, Limits] | None = None) -> Limits:
    """The greatest `rtol` and `atol` among the dtypes' defaults, or among their entries in a table."""
    each = [table.get(dtype.name, (0.0, 0.0)) if table else dtype.tolerance for dtype in dtypes]
    rtols, atols = zip(*each, strict=True)
    return max(rtols), max(atols)


def resolve(dtypes: Iterable[Dtype], rtol: float | None, atol: float | None, path: KeyPath) -> Limits:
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
    table = {as_dtype(dtype).name: pair for dtype, pair in (dtype_precisions or {}).items()}
    return loosest(map(as_dtype, inputs), table)


def get_tolerances(
    *inputs: Any, rtol: float | None, atol: float | None, id: KeyPath = ()
) -> tuple[float, float]:
    """`(rtol, atol)` if both are given, and the defaults of the inputs if neither is."""
    return resolve(map(as_dtype, inputs), rtol, atol, id)
