"""Tell whether two tensors are the same, and if not, why."""

from tensorclose._assertions import assert_allclose, assert_close, assert_equal
from tensorclose._native import __version__

__all__ = ["__version__", "assert_allclose", "assert_close", "assert_equal"]
