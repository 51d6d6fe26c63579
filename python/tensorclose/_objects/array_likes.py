"""Arrays and array-likes of libraries that are not known, which may carry units or labels.

Nothing says what their attributes mean: 1000 in one unit may equal 1 in another, and a private attribute may
be a mere cache. So the values decide only if all else agrees, and any other difference is a refusal.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorclose._arrays.conversion import as_array, through_numpy
from tensorclose._base.containers import OBJECT, is_array_container
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import NUMPY_PROTOCOLS, is_ndarray
from tensorclose._base.paths import KeyPath
from tensorclose._objects.labels import is_unlabelled, labels_of, possible_labels_of


def refusal(actual: object, expected: object, path: KeyPath, reason: str) -> ErrorMeta:
    return ErrorMeta(TypeError, f"Cannot compare {type(actual)} with {type(expected)}: {reason}", id=path)


def check_labels(actual: object, expected: object, path: KeyPath) -> None:
    """Refuse two arrays whose units or labels differ, before their bare values are compared."""
    sides = actual, expected
    if all(map(is_unlabelled, sides)):
        return
    # The attributes of another DLPack producer hold its memory. Those of two subclasses were added to it.
    are_subclasses = all(is_ndarray(side) and not is_unlabelled(side) for side in sides)
    if failure := _failure(actual, expected, path, possible_labels_of if are_subclasses else labels_of):
        raise failure


def failure_of_labels(actual: object, expected: object, path: KeyPath) -> ErrorMeta | None:
    """The same refusal for a sequence or mapping that says that it is an array too."""
    if not (is_array_container(type(actual)) or is_array_container(type(expected))):
        return None
    are_containers = all(isinstance(side, Sequence | Mapping) for side in (actual, expected))
    return _failure(actual, expected, path, labels_of) if are_containers else None


def failure_beside(
    values: Sequence[Any], actual: object, expected: object, path: KeyPath
) -> ErrorMeta | None:
    """The refusal for two array-likes that differ in more than the `values` that they have handed out."""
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
) -> ErrorMeta | None:
    ours, theirs = labels(actual), labels(expected)
    if not (ours or theirs):
        return None
    from tensorclose._objects.agreement import Agreement

    agreement = Agreement(values)
    # Public names first, since the message is to mean something to the caller.
    for name in sorted(theirs | ours, key=lambda name: name.startswith("_")):
        if not agreement.holds(ours.get(name), theirs.get(name)):
            reason = f"their {name!r} is not the same, and tensorclose does not know what that means."
            return refusal(actual, expected, path, f"{reason} Compare plain arrays instead.")
    return None
