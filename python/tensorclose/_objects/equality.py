"""What the `==` of two objects says, where it says something plain."""

import numpy as np

from tensorclose._arrays.storage import storage_failure_in


def are_plainly_equal(one: object, other: object) -> bool:
    """Whether `==` gives True, and neither an array nor an error."""
    if storage_failure_in((one, other), ()):
        return False
    try:
        verdict = one == other
    except Exception:
        return False
    return isinstance(verdict, bool | np.bool_) and bool(verdict)
