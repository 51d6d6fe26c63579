"""The options of one call: checked once, then resolved for each leaf."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tensorclose._arrays import Array, dtype_of, is_integer, layout_of
from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.storage import check_storage
from tensorclose._criteria import Criteria
from tensorclose._errors import ErrorMeta, Path, UnsupportedInputs
from tensorclose._libraries import is_array, is_dtensor
from tensorclose._paths import dotted
from tensorclose._tolerances import Tolerance, as_limit, dtype_name, loosest, resolve


class Options:
    """Raises an `ErrorMeta` that names any option whose value is invalid."""

    def __init__(
        self,
        *,
        allow_subclasses: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
        check_device: bool = True,
        check_dtype: bool = True,
        check_layout: bool = True,
        check_stride: bool = False,
        strict: bool = True,
        max_ulps: int | None = None,
        max_rel_l2: float | None = None,
        bitwise: bool = False,
        max_mismatches: int | None = None,
        max_mismatch_ratio: float | None = None,
        mask: Any = None,
        tolerances: Mapping[Any, tuple[float, float]] | None = None,
        ignore: str | Iterable[str] | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise ErrorMeta(TypeError, f"Got an unexpected keyword argument {next(iter(unknown))!r}.")
        # What every `TensorLikePair` takes as it is.
        self.checks = {
            "allow_subclasses": allow_subclasses,
            "equal_nan": equal_nan,
            "check_device": check_device,
            "check_dtype": check_dtype,
            "check_layout": check_layout,
            "check_stride": check_stride,
        }
        self.rtol, self.atol, self.strict, self.bitwise = rtol, atol, strict, bool(bitwise)
        self.max_ulps = None if max_ulps is None else _count("max_ulps", max_ulps)
        self.max_rel_l2 = None if max_rel_l2 is None else as_limit("max_rel_l2", max_rel_l2)
        self.max_mismatches = None if max_mismatches is None else _count("max_mismatches", max_mismatches)
        self.max_mismatch_ratio = None if max_mismatch_ratio is None else _ratio(max_mismatch_ratio)
        self.mask = None if mask is None else _mask(mask)
        self.ignore = () if ignore is None else _globs(ignore)
        self.by_path, self.by_dtype = ({}, {}) if tolerances is None else _tables(tolerances)
        # Otherwise these are checked leaf by leaf, as in torch, but the tables may cover every leaf.
        for name, limit in (("rtol", rtol), ("atol", atol)) if tolerances else ():
            if limit is not None:
                as_limit(name, limit)

        self.replace_defaults = self.bitwise or max_ulps is not None or max_rel_l2 is not None
        elementwise = self.bitwise or tolerances or any(limit is not None for limit in (rtol, atol, max_ulps))
        if (
            max_rel_l2 is not None
            and not elementwise
            and (max_mismatches, max_mismatch_ratio) != (None, None)
        ):
            budget = "max_mismatch_ratio" if max_mismatches is None else "max_mismatches"
            problem = f"{budget} needs an elementwise rule, and max_rel_l2 has replaced the default one."
            raise ErrorMeta(ValueError, f"{problem} Give rtol and atol, or max_ulps.")

    def matches(self, path: Path, glob: str) -> bool:
        return fnmatchcase(dotted(path), glob)

    def ignores(self, path: Path) -> bool:
        return bool(self.ignore) and any(self.matches(path, glob) for glob in self.ignore)

    def tolerances(
        self, path: Path, dtypes: tuple[str, str], stored: Sequence[str]
    ) -> tuple[float, float] | None:
        """The tolerances that the caller has named for a leaf, if any."""
        for glob, pair in self.by_path.items():
            if self.matches(path, glob):
                return pair
        if self.by_dtype and (listed := [dtype for dtype in stored or dtypes if dtype in self.by_dtype]):
            return loosest(listed, self.by_dtype)
        rtol, atol = self.rtol, self.atol
        if rtol is None and atol is None:
            return None
        if not self.strict:
            defaults = loosest(dtypes)
            rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
        return resolve(dtypes, rtol, atol, path)

    def criteria(self, path: Path, dtypes: tuple[str, str], stored: Sequence[str] = ()) -> Criteria:
        """`stored` has the dtypes of NumPy scalars, which have the defaults of Python's numbers."""
        named = self.tolerances(path, dtypes, stored)
        # Integers have no rounding errors to count, and keep their usual rule.
        replaced = self.replace_defaults and not all(map(is_integer, dtypes))
        if replaced:
            rtol, atol = named or (0, 0)
        else:
            rtol, atol = (0, 0) if self.bitwise else named or loosest(dtypes)
        return Criteria(
            rtol,
            atol,
            Tolerance.of(rtol, atol, self.checks["equal_nan"]),
            enforces_tolerance=named is not None or not replaced,
            max_ulps=self.max_ulps if replaced else None,
            bitwise=self.bitwise and replaced,
            max_rel_l2=self.max_rel_l2 if replaced else None,
            max_mismatches=self.max_mismatches,
            max_mismatch_ratio=self.max_mismatch_ratio,
            mask=self.mask,
        )


def _count(name: str, value: Any) -> int:
    if not as_limit(name, value).is_integer() and not isinstance(value, int):
        raise ErrorMeta(ValueError, f"{name} must be a whole number, but got {value}.")
    return min(int(value), 2**64 - 1)


def _ratio(value: Any) -> float:
    ratio = as_limit("max_mismatch_ratio", value)
    if ratio > 1:
        raise ErrorMeta(ValueError, f"max_mismatch_ratio must be at most 1, but got {value}.")
    return ratio


def _globs(ignore: Any) -> tuple[str, ...]:
    globs = tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)
    if not all(isinstance(glob, str) for glob in globs):
        raise ErrorMeta(TypeError, f"ignore must be a glob or several, but got {ignore!r}.")
    return globs


def _mask(mask: Any) -> Array:
    import numpy as np

    if is_dtensor(mask):
        raise ErrorMeta(TypeError, "mask must be the mask of the full tensor, not a DTensor.")
    try:
        array = as_array(mask if is_array(mask) else np.asarray(mask))
    except (UnsupportedInputs, ValueError):
        raise ErrorMeta(ValueError, f"mask must be a boolean array, but got {type(mask)}.") from None
    if dtype_of(array) != "bool" or layout_of(array) != "strided" or getattr(array, "mask", None) is not None:
        raise ErrorMeta(
            ValueError, f"mask must be a plain, dense boolean array, but its dtype is {array.dtype}."
        )
    check_storage(array)
    return array


def keeps_anything(mask: Array) -> bool:
    return bool((mask.data if isinstance(mask, HostArray) else mask).any())


def _tables(tolerances: Any) -> tuple[dict[str, tuple[float, float]], dict[str, tuple[float, float]]]:
    """The entries for path globs, and those for dtypes."""
    if not isinstance(tolerances, Mapping):
        raise ErrorMeta(TypeError, f"tolerances must be a mapping, but got {type(tolerances)}.")
    by_path, by_dtype = {}, {}
    for key, pair in tolerances.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ErrorMeta(ValueError, f"tolerances[{key!r}] must be (rtol, atol), but got {pair!r}.")
        for name, limit in zip(("rtol", "atol"), pair, strict=True):
            as_limit(f"The {name} of tolerances[{key!r}]", limit)
        if isinstance(key, str):
            by_path[key] = (pair[0], pair[1])
        else:
            by_dtype[_dtype_key(key)] = (pair[0], pair[1])
    return by_path, by_dtype


def _dtype_key(key: Any) -> str:
    import numpy as np

    try:
        name = dtype_name(np.dtype(key) if isinstance(key, type) else key)
    except TypeError:
        name = "object"
    if name == "object":
        raise ErrorMeta(TypeError, f"A key of tolerances must be a dtype or a path glob, but got {key!r}.")
    return name
