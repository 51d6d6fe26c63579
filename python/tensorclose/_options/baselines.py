"""The `baseline` option: its checks, and its array for one leaf."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.kinds import Array, has_values, is_nested
from tensorclose._arrays.storage import check_storage
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.libraries import is_array, loaded_types
from tensorclose._base.paths import KeyPath
from tensorclose._options.tolerances import as_limit


class Leniency(NamedTuple):
    """What a baseline's tests allow for beyond the factor, because of what kind of result a leaf is."""

    # Whether any slice may be small only because large terms have cancelled, as in a gradient.
    may_cancel: bool = False
    # These tests allow so many times the factor.
    slices: float = 1.0
    maximum: float = 1.0
    bias: float = 1.0


def as_factor(name: str, value: Any) -> float:
    if math.isinf(factor := as_limit(name, value)):
        raise ErrorMeta(ValueError, f"{name} must be finite, but got {value}.")
    return factor


def baseline_for(item_at: Callable[[KeyPath], object], expected: Array, path: KeyPath) -> Array:
    """The array that stands at a leaf's path in the baseline."""
    import numpy as np

    try:
        value = item_at(path)
    except LookupError:
        raise ErrorMeta(ValueError, "The baseline lacks this item.", id=path) from None
    is_number = isinstance(value, (int, float, complex, *loaded_types("numpy", "generic")))
    try:
        if not (is_number or is_array(value)):
            raise UnsupportedInputs
        array = as_array(np.asarray(value) if is_number else value)
    except UnsupportedInputs:
        problem = f"The baseline must be an array of numbers, but got {type(value)}."
        raise ErrorMeta(ValueError, problem, id=path) from None
    if not (is_nested(array) or is_nested(expected)) and tuple(array.shape) != tuple(expected.shape):
        problem = (
            f"The baseline has the shape {tuple(array.shape)}, and expected has {tuple(expected.shape)}."
        )
        raise ErrorMeta(ValueError, problem, id=path)
    if has_values(expected) and not has_values(array):
        raise ErrorMeta(ValueError, "The baseline is on the meta device, and so has no values.", id=path)
    check_storage(array, path)
    return array
