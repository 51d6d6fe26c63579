"""Tell whether two tensors are the same, and if not, why.

PYTEST_DONT_REWRITE: without this word, pytest warns if the package was imported before it started.
"""

import importlib
from typing import TYPE_CHECKING

from tensorclose._native import __version__

__all__ = [
    "Cause",
    "Item",
    "Report",
    "Stats",
    "__version__",
    "assert_allclose",
    "assert_close",
    "assert_equal",
    "assert_topk",
    "compare",
    "compare_functions",
    "compare_modules",
    "load",
    "record",
    "save",
]

if TYPE_CHECKING:
    from tensorclose import numpy as numpy
    from tensorclose import pairs as pairs
    from tensorclose import shapes as shapes
    from tensorclose._api.assertions import assert_allclose, assert_close, assert_equal
    from tensorclose._api.compare import compare
    from tensorclose._api.ranking import assert_topk
    from tensorclose._base.cause import Cause
    from tensorclose._checkpoints.loading import load
    from tensorclose._checkpoints.saving import save
    from tensorclose._models.comparison import compare_functions, compare_modules, record
    from tensorclose._reports.report import Item, Report, Stats
else:
    # The rest is loaded on first use, which keeps the import quick.
    _MODULES = ("numpy", "pairs", "shapes")
    _HOMES = {"compare": "_api.compare", "assert_topk": "_api.ranking", "Cause": "_base.cause"}
    _HOMES |= dict.fromkeys(["assert_allclose", "assert_close", "assert_equal"], "_api.assertions")
    _HOMES |= {"load": "_checkpoints.loading", "save": "_checkpoints.saving"}
    _HOMES |= dict.fromkeys(["compare_functions", "compare_modules", "record"], "_models.comparison")
    _HOMES |= dict.fromkeys(["Item", "Report", "Stats"], "_reports.report")

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"tensorclose.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'tensorclose' has no attribute {name!r}")
        return globals().setdefault(
            name, getattr(importlib.import_module(f"tensorclose.{_HOMES[name]}"), name)
        )

    def __dir__() -> list[str]:
        return sorted({*__all__, *_MODULES})
