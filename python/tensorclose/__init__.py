"""Tell whether two tensors are the same, and if not, why."""

import importlib
from typing import TYPE_CHECKING

from tensorclose._assertions import assert_allclose, assert_close, assert_equal
from tensorclose._native import __version__

if TYPE_CHECKING:
    from tensorclose import pairs as pairs
    from tensorclose import shapes as shapes

__all__ = ["__version__", "assert_allclose", "assert_close", "assert_equal"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, which keeps the import quick.
        if name in ("pairs", "shapes"):
            return importlib.import_module(f"tensorclose.{name}")
        raise AttributeError(f"module 'tensorclose' has no attribute {name!r}")
