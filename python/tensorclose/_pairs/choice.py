"""Which pair the public functions give a leaf, under the options of the call."""

from __future__ import annotations

from typing import Any

from tensorclose._arrays import dtype_of, is_integer
from tensorclose._arrays.conversion import as_array
from tensorclose._contents import holds_arrays
from tensorclose._criteria import Criteria
from tensorclose._errors import Path, UnsupportedInputs
from tensorclose._libraries import is_array, is_dtensor, loaded_types
from tensorclose._options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import ObjectPair, Pair
from tensorclose._pairs.scalars import BooleanPair, NonePair, NumberPair
from tensorclose._tolerances import dtype_name


def choose_pair(actual: Any, expected: Any, *, id: Path, options: Options) -> Pair:
    # Inside a container, torch takes None against a DTensor as it takes None against anything.
    if (is_dtensor(actual) or is_dtensor(expected)) and not (id and (actual is None or expected is None)):
        from tensorclose._distributed.local import ShardPair

        return ShardPair(actual, expected, id=id, options=options)
    if is_array(actual) and is_array(expected):
        return ArrayPair(actual, expected, id=id, options=options)
    *others, last = _STRICT if options.strict else _LENIENT
    for choose in others:
        try:
            return choose(actual, expected, id, options)
        except UnsupportedInputs:
            continue
    return last(actual, expected, id, options)


def _none(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    return NonePair(actual, expected, id=path)


def _bools(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    return BooleanPair(actual, expected, id=path)


def _numbers(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    pair = NumberPair(
        actual,
        expected,
        id=path,
        equal_nan=options.checks["equal_nan"],
        check_dtype=options.checks["check_dtype"] or options.bitwise,
    )
    dtypes = _dtype_of_number(pair.actual), _dtype_of_number(pair.expected)
    numpys = loaded_types("numpy", "generic")
    stored = [
        dtype_name(side.dtype) if isinstance(side, numpys) else dtype  # type: ignore[attr-defined]
        for side, dtype in zip((actual, expected), dtypes, strict=True)
        if options.by_dtype
    ]
    criteria = options.criteria(path, dtypes, stored)
    fails_by_type = pair.check_dtype and type(pair.actual) is not type(pair.expected)
    has_widths = options.bitwise and isinstance(actual, numpys) and isinstance(expected, numpys)
    if not fails_by_type and (criteria.need_one_dtype or has_widths):
        return _as_arrays(actual, expected, path, options, criteria)
    if not fails_by_type and criteria.max_rel_l2 is not None:
        return _as_arrays(pair.actual, pair.expected, path, options, criteria)
    pair.rtol, pair.atol = criteria.rtol, criteria.atol
    return pair


def _dtype_of_number(number: complex) -> str:
    return "int64" if isinstance(number, int) else "complex128" if isinstance(number, complex) else "float64"


def _as_arrays(
    actual: Any, expected: Any, path: Path, options: Options, criteria: Criteria | None = None
) -> ArrayPair:
    """A number is no tensor, so neither a budget nor a mask excuses it."""
    import numpy as np

    one, other = (as_array(side if is_array(side) else np.asarray(side)) for side in (actual, expected))
    counts_bits = options.bitwise or options.max_ulps is not None
    if not counts_bits and is_integer(dtype_of(one)) != is_integer(dtype_of(other)):
        # Promoted to the narrow float on the other side, the number 257 could become 256.
        one, other = (
            as_array(np.asarray(side, float)) if type(side) is int or isinstance(side, np.integer) else array
            for side, array in ((actual, one), (expected, other))
        )
    criteria = criteria or options.criteria(path, (dtype_of(one), dtype_of(other)))
    criteria = criteria._replace(max_mismatches=None, max_mismatch_ratio=None, mask=None)
    return ArrayPair(one, other, id=path, options=options, criteria=criteria)


def _tensor_likes(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    return ArrayPair(actual, expected, id=path, options=options)


def _number_and_array(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    numbers = (int, float, complex, *loaded_types("numpy", "number", "bool_"))
    if not any(
        isinstance(one, numbers) and is_array(other)
        for one, other in ((actual, expected), (expected, actual))
    ):
        raise UnsupportedInputs
    pair = _as_arrays(actual, expected, path, options)
    # A number has neither a device nor, unless bits are compared, a dtype to keep to.
    pair.check_device, pair.check_dtype = False, pair.criteria.need_one_dtype or options.bitwise
    return pair


def _objects(actual: Any, expected: Any, path: Path, options: Options) -> Pair:
    # `==` would broadcast, and ignore the tolerance.
    if holds_arrays(actual) or holds_arrays(expected):
        raise UnsupportedInputs
    return ObjectPair(actual, expected, id=path)


_STRICT = (_none, _bools, _numbers, _tensor_likes)
_LENIENT = (*_STRICT, _number_and_array, _objects)
