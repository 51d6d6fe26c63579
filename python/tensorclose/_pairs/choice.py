"""Which pair the public functions give a leaf, under the options of the call."""

from __future__ import annotations

import sys
from typing import Any

from tensorclose._arrays.conversion import are_related, as_array, check_layout
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._arrays.storage import check_storage
from tensorclose._base.containers import are_bytes, is_bytes
from tensorclose._base.contents import holds_arrays
from tensorclose._base.dtypes import as_dtype, dtype_of_number
from tensorclose._base.errors import UnsupportedInputs
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_array, is_dtensor, loaded_types
from tensorclose._base.paths import KeyPath
from tensorclose._objects.array_likes import label_failure_of_arrays
from tensorclose._options.criteria import Criteria
from tensorclose._options.options import Options
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.base import ObjectPair, Pair
from tensorclose._pairs.scalars import BooleanPair, BytesPair, NonePair, NumberPair

# What the judge takes: a pair of arrays, or any other pair, which compares itself.
AnyPair = ArrayPair | Pair
# Rounding an integer to a double moves it by 2**-53 of itself. That is nothing beside a limit of this size.
_DWARFS_ROUNDING = 2.0**-40


def choose_pair(actual: Any, expected: Any, *, id: KeyPath, options: Options) -> AnyPair:
    pair = _by_type(actual, expected, id, options)
    if options.has_whole_tests and isinstance(pair, ArrayPair):
        from tensorclose._pairs.whole import WholePair

        return WholePair(pair, options)
    return pair


def _by_type(actual: Any, expected: Any, id: KeyPath, options: Options) -> AnyPair:
    # Inside a container, torch takes None against a DTensor as it takes None against anything.
    if (is_dtensor(actual) or is_dtensor(expected)) and not (id and (actual is None or expected is None)):
        from tensorclose._pairs.dtensors import ShardPair

        return ShardPair.of(actual, expected, id, options)
    if is_array(actual) and is_array(expected):
        return _tensor_likes(actual, expected, id, options)
    *others, last = _STRICT if options.strict else _LENIENT
    for choose in others:
        try:
            return choose(actual, expected, id, options)
        except UnsupportedInputs:
            continue
    return last(actual, expected, id, options)


def _none(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    return NonePair(actual, expected, id=path)


def _bools(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    return BooleanPair(actual, expected, id=path)


def _bytes(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    if not are_bytes(actual, expected):
        raise UnsupportedInputs
    if not (options.strict and len(actual)):
        form = bytes if is_bytes(actual) and is_bytes(expected) else list
        return ObjectPair(form(actual), form(expected), id=path)
    # torch would meet an invalid tolerance at the first byte.
    criteria = options.criteria((*path, 0), (dtype_of_number(0), dtype_of_number(0)))
    return BytesPair(actual, expected, id=path, limits=(criteria.rtol, criteria.atol))


def _numbers(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    check_dtype = options.check_dtype or options.bitwise
    pair = NumberPair(actual, expected, id=path, equal_nan=options.equal_nan, check_dtype=check_dtype)
    dtypes = dtype_of_number(pair.actual), dtype_of_number(pair.expected)
    numpy_scalars = loaded_types("numpy", "generic")
    stored = tuple(
        as_dtype(side.dtype) if isinstance(side, numpy_scalars) else dtype  # type: ignore[attr-defined]
        for side, dtype in zip((actual, expected), dtypes, strict=True)
        if options.by_dtype
    )
    criteria = options.criteria(path, dtypes, stored)
    if criteria.has_budget:
        criteria = criteria.for_every_element()
    fails_by_type = pair.check_dtype and type(pair.actual) is not type(pair.expected)
    has_widths = options.bitwise and isinstance(actual, numpy_scalars) and isinstance(expected, numpy_scalars)
    if not fails_by_type and (criteria.need_one_dtype or criteria.has_whole_tests or has_widths):
        return _as_arrays(actual, expected, path, options, criteria)
    if not fails_by_type and criteria.max_rel_l2 is not None:
        return _as_arrays(pair.actual, pair.expected, path, options, criteria)
    pair.rtol, pair.atol = criteria.rtol, criteria.atol
    return pair


def _tensor_likes(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    if isinstance(actual, LazyTensor) or isinstance(expected, LazyTensor):
        # It belongs to no library.
        is_allowed = is_array(actual) and is_array(expected)
    elif are_related(actual, expected):
        is_allowed = options.allow_subclasses or type(actual) is type(expected)
    else:
        is_allowed = not options.strict and is_array(actual) and is_array(expected)
    if not is_allowed:
        raise UnsupportedInputs
    pair = ArrayPair.of(actual, expected, path, options)
    if failure := label_failure_of_arrays(
        actual, expected, path, (pair.actual, pair.expected), pair.criteria.rtol
    ):
        raise failure
    return pair


def _number_and_array(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    numbers = (int, float, complex, *loaded_types("numpy", "number", "bool_"))
    if not any(
        isinstance(one, numbers) and is_array(other)
        for one, other in ((actual, expected), (expected, actual))
    ):
        raise UnsupportedInputs
    if failure := label_failure_of_arrays(actual, expected, path):
        raise failure
    pair = _as_arrays(actual, expected, path, options)
    # A number has neither a device nor, unless bits are compared, a dtype to keep to.
    # But a tensor on the meta device has no value, and must not pass for lack of one.
    pair.checks = pair.checks._replace(
        device=options.check_device and not pair.has_values,
        dtype=pair.criteria.need_one_dtype or options.bitwise,
    )
    return pair


def _objects(actual: Any, expected: Any, path: KeyPath, options: Options) -> AnyPair:
    # `==` would broadcast, and ignore the tolerance.
    if holds_arrays(actual) or holds_arrays(expected):
        raise UnsupportedInputs
    # NumPy's bool would convert the other side to a dtype, which may overflow.
    one, other = (
        bool(side) if isinstance(side, loaded_types("numpy", "bool_")) else side
        for side in (actual, expected)
    )
    return ObjectPair(one, other, id=path)


def _as_arrays(
    actual: Any, expected: Any, path: KeyPath, options: Options, criteria: Criteria | None = None
) -> ArrayPair:
    """The pair for a number that a criterion treats as a 0-d array. No budget or mask excuses a number."""
    import numpy as np

    def is_integer(value: Any) -> bool:
        return type(value) is int or (isinstance(value, np.integer) and not isinstance(value, np.timedelta64))

    sides = [
        side if is_integer(side) else as_array(side if is_array(side) else np.asarray(side))
        for side in (actual, expected)
    ]
    meets_float = any(not is_integer(side) and not dtype_of(side).is_integer for side in sides)
    # An integer counts as a double. Promoted to a narrow float on the other side, 257 could become 256.
    as_double = meets_float and not (options.bitwise or options.max_ulps is not None)
    if as_double and not criteria:
        dtypes = [dtype_of_number(0.0) if is_integer(side) else dtype_of(side) for side in sides]
        criteria = options.criteria(path, (dtypes[0], dtypes[1]))
    one, other = (
        _integer_as_array(side, criteria if as_double else None) if is_integer(side) else side
        for side in sides
    )
    for array in (one, other):
        check_layout(array, path)
        check_storage(array, path)
    criteria = (criteria or options.criteria(path, (dtype_of(one), dtype_of(other)))).for_every_element()
    return ArrayPair(one, other, id=path, criteria=criteria, checks=options.checks(criteria))


def _integer_as_array(integer: Any, against_floats: Criteria | None) -> Array:
    """An integer as a 0-d array. Against floats it is a double, unless rounding could decide the verdict."""
    import numpy as np

    if against_floats and int(integer).bit_length() < sys.float_info.max_exp:
        limits = [against_floats.tolerance.rtol] if against_floats.enforces_tolerance else []
        limits += [] if against_floats.max_rel_l2 is None else [against_floats.max_rel_l2]
        if float(integer) == int(integer) or min(limits, default=0) >= _DWARFS_ROUNDING:
            return as_array(np.asarray(integer, float))
    if (array := np.asarray(integer)).dtype == object:
        raise UnsupportedInputs
    return as_array(array)


_STRICT = (_none, _bools, _numbers, _bytes, _tensor_likes)
_LENIENT = (*_STRICT, _number_and_array, _objects)
