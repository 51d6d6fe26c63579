"""Arrays and array-likes of libraries that are not known, which may carry units or labels.

Nothing says what their attributes mean: 1000 in one unit may equal 1 in another, and a private attribute may
be a mere cache. So the values decide only if all else agrees, and any other difference is a refusal.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorclose._arrays.conversion import are_related, as_array, through_numpy
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array
from tensorclose._base.containers import OBJECT, is_array_container
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import NUMPY_PROTOCOLS, is_ndarray
from tensorclose._base.paths import KeyPath
from tensorclose._objects.labels import (
    UNITS,
    is_unlabelled,
    labels_and_batch_size_of,
    labels_beside_names_of,
    labels_of,
    possible_labels_of,
)


def refusal(actual: object, expected: object, path: KeyPath, reason: str) -> ErrorMeta:
    return ErrorMeta(TypeError, f"Cannot compare {type(actual)} with {type(expected)}: {reason}", id=path)


def label_failure_of_arrays(
    actual: object, expected: object, path: KeyPath, arrays: Sequence[Array] = (), rtol: float = 0
) -> ErrorMeta | None:
    """The refusal for two arrays whose units or labels differ. `arrays` has their bare values."""
    if is_unlabelled(actual) and is_unlabelled(expected):
        return None
    # Where only one side could have an attribute, it counts only if it is known to be a label.
    are_alike = are_related(actual, expected) and not (is_unlabelled(actual) or is_unlabelled(expected))
    values = [array.data if isinstance(array, HostArray) else array for array in arrays]
    return _failure(actual, expected, path, possible_labels_of if are_alike else labels_of, values, rtol)


def label_failure_of_containers(actual: object, expected: object, path: KeyPath) -> ErrorMeta | None:
    """The same refusal for a sequence or mapping that says that it is an array too."""
    sides = actual, expected
    are_arrays = [is_array_container(type(side)) for side in sides]
    if not (any(are_arrays) and all(isinstance(side, Sequence | Mapping) for side in sides)):
        return None
    if all(are_arrays):
        return _failure(*sides, path, labels_and_batch_size_of)
    return _failure(*sides, path, labels_beside_names_of if isinstance(actual, Mapping) else labels_of)


def label_failure_of_array_likes(
    actual: object, expected: object, path: KeyPath, values: Sequence[Any]
) -> ErrorMeta | None:
    """The same refusal for two array-likes that differ in more than the `values` that they hand out."""
    return _failure(actual, expected, path, possible_labels_of, values)


def values_of(array_like: Any, is_lenient: bool) -> Any:
    """The numbers that an array-like hands out, or None. Under `strict` it must be one that torch takes."""
    import numpy as np

    cls = type(array_like)
    # The columns of a table would be promoted to one dtype, which may round them.
    if hasattr(cls, "columns") or hasattr(cls, "__dataframe__"):
        return None
    is_indexable = hasattr(cls, "__len__") and hasattr(cls, "__getitem__")
    try:
        # So would the fields of a struct, which would lose their names too.
        if "struct" in str(getattr(array_like, "dtype", "")).lower():
            return None
        if not any(hasattr(cls, name) for name in NUMPY_PROTOCOLS):
            return as_array(array_like)
        # An extension type may keep its labels where no attribute shows them.
        if not (is_indexable or (is_lenient and OBJECT.recognises(array_like))):
            return None
        through_numpy(array_like, values := np.asanyarray(array_like))
    except Exception:
        return None
    return values


def _failure(
    actual: object,
    expected: object,
    path: KeyPath,
    labels: Callable[[object], dict[str, object]],
    values: Sequence[Any] = (),
    rtol: float = 0,
) -> ErrorMeta | None:
    ours, theirs = labels(actual), labels(expected)
    if not (ours or theirs):
        return None
    from tensorclose._objects.agreement import Agreement
    from tensorclose._objects.equality import are_plainly_equal

    known = labels_of(actual) | labels_of(expected)
    # Public names first, since the message is to mean something to the caller.
    for name in sorted(theirs | ours, key=lambda name: name.startswith("_")):
        one, other = ours.get(name), theirs.get(name)
        if one is None or other is None:
            if name == "attrs" or (name not in known and _was_dropped(name, actual, expected)):
                continue
        elif name in UNITS and are_plainly_equal(getattr(actual, name, one), getattr(expected, name, other)):
            continue
        # A label must be exactly the same, even where it equals the values.
        agreement = Agreement() if name in known else Agreement(values, name.startswith("_"), rtol=rtol)
        if not agreement.holds(one, other):
            reason = f"their {name!r} is not the same, and tensorclose does not know what that means."
            return refusal(actual, expected, path, f"{reason} Compare plain arrays instead.")
    return None


def _was_dropped(name: str, *sides: object) -> bool:
    """Whether one of two ndarrays lacks an attribute, as a copy or a sum does unless its class sees to it."""
    return all(map(is_ndarray, sides)) and any(getattr(side, name, None) is None for side in sides)
