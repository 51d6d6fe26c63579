"""The assertions of NumPy, torch and chex, whose frames still have the operands as arguments."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from tensorclose._base.dtypes import DTYPES
from tensorclose._plugin.explaining import evidence, operands, promotion
from tensorclose._plugin.explaining.attributes import LOST, attribute_of
from tensorclose._plugin.explaining.changes import Changes
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.explaining.source import TracebackEntry
from tensorclose._plugin.origins import is_library

Arguments = Mapping[str, Any]

_CHEX_LEAF = re.compile(r"0 and 1 differ(?: in leaves '(.*?)')?:")
_EXACT = {"rtol": 0, "atol": 0}


def explain_assertion(
    entries: Sequence[TracebackEntry], message: str, changes: Changes
) -> Iterator[list[str]]:
    """The notes for a library's assertion that has raised at the end of these frames.

    The innermost one counts: `assert_equal` calls itself for the item of a container that differs.
    """
    for entry in reversed(entries):
        if not is_library(entry.module):
            return
        if reader := _READERS.get((entry.module, entry.code.co_name)):
            read, agrees = reader
            # `assertRaises` clears the frames of what it has caught.
            arguments = entry.frame.f_locals
            comparison = read(entry.code, arguments, message, changes) if arguments else None
            failure = comparison and comparison.failure()
            # The library has measured too. Other figures mean other operands, or another rule.
            if comparison and failure and failure.notes and agrees(message, str(failure), comparison):
                yield failure.notes
            return


def _of_numpy(code: CodeType, arguments: Arguments, message: str, changes: Changes) -> Comparison | None:
    from tensorclose._api.numpy_rules import as_close_arguments

    # The operands' names differ between functions, and between versions of NumPy.
    sides = tuple(arguments[name] for name in code.co_varnames[:2])
    limits = {name: operands.as_tolerance(arguments[name]) for name in _NUMPY_LIMITS[code.co_name]}
    is_cast = "dtype" in code.co_varnames[: code.co_argcount] and arguments["dtype"] is not None
    if not changes.leaves_intact(sides) or None in limits.values() or is_cast:
        return None
    arrays = promotion.promoted("numpy", *map(promotion.as_ndarray, sides), inexact=False)
    if arrays is None:
        return None
    rule: dict[str, Any] = limits or _EXACT
    if (decimal := limits.get("decimal")) is not None:
        rule = {"rtol": 0, "atol": 1.5 * 10.0**-decimal}
    elif (ulps := limits.get("nulp", limits.get("maxulp"))) is not None:
        rule = {"max_ulps": int(ulps)}
    equal_nan = bool(limits.get("equal_nan", "nulp" not in limits))
    actual, expected, _ = as_close_arguments(*arrays, 0, 0, equal_nan, arguments.get("strict") is True)
    return Comparison(
        actual, expected, rule | {"equal_nan": equal_nan}, takes_equal_nan="equal_nan" in limits
    )


def _of_torch(code: CodeType, arguments: Arguments, message: str, changes: Changes) -> Comparison | None:
    used = tuple(arguments[name] for name in ("x", "y", "rtol", "atol", "equal_nan", "exact_dtype"))
    if not (operands.is_plain_tree(used) and changes.leaves_intact(used)):
        return None
    actual, expected, rtol, atol, equal_nan, exact_dtype = used
    options: dict[str, Any] = {"equal_nan": bool(equal_nan), "check_dtype": bool(exact_dtype)}
    # A test case's own `rel_tol` and `precision` are floors under the tolerances.
    least_rtol, least_atol = (
        operands.as_tolerance(attribute_of(arguments["self"], name)) or 0
        for name in ("_rel_tol", "_precision")
    )
    if rtol is not None and atol is not None:
        options |= {"rtol": max(rtol, least_rtol), "atol": max(atol, least_atol)}
    elif least_rtol or least_atol:
        import torch

        options["tolerances"] = {
            getattr(torch, name): (max(dtype.tolerance[0], least_rtol), max(dtype.tolerance[1], least_atol))
            for name, dtype in DTYPES.items()
            if hasattr(torch, name)
        }
    return Comparison(actual, expected, options, takes_equal_nan=True)


def _of_chex(code: CodeType, arguments: Arguments, message: str, changes: Changes) -> Comparison | None:
    """The leaves that chex names. `assert_trees_all_close` calls the rerouted `assert_allclose` instead."""
    trees, keywords = arguments.get("args", ()), arguments.get("kwargs", {})
    rules = {
        "assert_trees_all_equal": _EXACT | {"check_dtype": keywords.get("strict") is True},
        "assert_trees_all_close_ulp": {"max_ulps": keywords.get("maxulp", 1), "check_dtype": True},
    }
    rule, named = rules.get(arguments.get("name", "")), _CHEX_LEAF.search(message)
    if rule is None or named is None or len(trees) != 2 or not operands.is_plain_tree(keywords):
        return None
    actual, expected = (_leaf_at(named[1] or "", tree, changes) for tree in trees)
    if not all(map(operands.is_plain_array, (actual, expected))):
        return None
    return Comparison(actual, expected, rule | {"equal_nan": True})


def _leaf_at(path: str, tree: Any, changes: Changes) -> Any:
    """The item at a path such as `layers/0/weight`, or LOST. A key may have slashes of its own."""
    kind = type(tree)
    if hasattr(kind, "__dataclass_fields__"):
        tree = {
            name: attribute_of(tree, name)
            for name in kind.__dataclass_fields__
            if name not in changes.attributes
        }
    if not changes.leaves_intact(tree):
        return LOST
    if not path:
        return tree
    if type(tree) in (dict, OrderedDict):
        items = {str(key): item for key, item in tree.items() if type(key) in (str, int)}
    elif kind in (list, tuple) or operands.is_plain_record(tree):
        items = dict(zip(getattr(kind, "_fields", map(str, range(len(tree)))), tree, strict=True))
    else:
        return LOST
    found = [key for key in items if f"{path}/".startswith(f"{key}/")]
    return _leaf_at(path[len(found[0]) + 1 :], items[found[0]], changes) if len(found) == 1 else LOST


# The parameters that make each function's rule.
_NUMPY_LIMITS = {
    "assert_allclose": ("rtol", "atol", "equal_nan"),
    "assert_almost_equal": ("decimal",),
    "assert_array_almost_equal": ("decimal",),
    "assert_array_almost_equal_nulp": ("nulp",),
    "assert_array_equal": (),
    "assert_array_max_ulp": ("maxulp",),
    "assert_equal": (),
}
_READERS = {
    ("numpy.testing._private.utils", name): (_of_numpy, evidence.agrees_with_numpy) for name in _NUMPY_LIMITS
} | {
    ("torch.testing._internal.common_utils", "assertEqual"): (_of_torch, evidence.agrees_with_torch),
    ("chex._src.asserts_internal", "_assert_on_host"): (_of_chex, evidence.agrees_with_numpy),
}
