"""The assertions of NumPy, torch and chex, whose frames still have the operands as arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

from tensorclose._base.dtypes import DTYPES
from tensorclose._plugin.explaining import operands
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.explaining.scope import Changes, attribute_of
from tensorclose._plugin.explaining.source import Stop
from tensorclose._plugin.origins import is_library

Arguments = Mapping[str, Any]

_COUNT = re.compile(r"Mismatched elements: (\d+) / (\d+)")
_EXACT = {"rtol": 0, "atol": 0}


def explain_assertion(stops: Sequence[Stop], message: str, changes: Changes) -> Iterator[list[str]]:
    """The notes for a library's assertion that has raised at the end of these frames.

    The innermost one counts: `assert_equal` calls itself for the item of a container that differs.
    """
    for stop in reversed(stops):
        if not is_library(stop.module):
            return
        if read := _READERS.get((stop.module, stop.code.co_name)):
            # `assertRaises` clears the frames of what it has caught.
            arguments = stop.frame.f_locals
            comparison = read(stop.code, arguments, changes) if arguments else None
            failure = comparison and comparison.failure()
            # The library has counted too. Another count means other operands, or another rule.
            if failure and failure.notes and _counts_agree(message, str(failure)):
                yield failure.notes
            return


def _counts_agree(theirs: str, ours: str) -> bool:
    return not (counts := _COUNT.findall(theirs)) or _COUNT.findall(ours)[:1] == counts[-1:]


def _of_numpy(code: CodeType, arguments: Arguments, changes: Changes) -> Comparison | None:
    from tensorclose._api.numpy_rules import as_close_arguments

    # The operands' names differ between functions, and between versions of NumPy.
    sides = tuple(arguments[name] for name in code.co_varnames[:2])
    limits = {name: operands.as_tolerance(arguments[name]) for name in _NUMPY_LIMITS[code.co_name]}
    if not changes.spare(sides) or None in limits.values() or arguments.get("dtype") is not None:
        return None
    arrays = operands.promoted("numpy", *map(operands.as_ndarray, sides), inexact=False)
    if arrays is None:
        return None
    rule: dict[str, Any] = limits or _EXACT
    if (decimal := limits.get("decimal")) is not None:
        rule = {"rtol": 0, "atol": 1.5 * 10.0**-decimal}
    elif (ulps := limits.get("nulp", limits.get("maxulp"))) is not None:
        rule = {"max_ulps": int(ulps)}
    equal_nan = bool(limits.get("equal_nan", "nulp" not in limits))
    actual, expected, _ = as_close_arguments(*arrays, 0, 0, equal_nan, arguments.get("strict") is True)
    return Comparison(actual, expected, rule | {"equal_nan": equal_nan})


def _of_torch(code: CodeType, arguments: Arguments, changes: Changes) -> Comparison | None:
    used = tuple(arguments[name] for name in ("x", "y", "rtol", "atol", "equal_nan", "exact_dtype"))
    if not (operands.is_plain_tree(used) and changes.spare(used)):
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
    return Comparison(actual, expected, options)


def _of_chex(code: CodeType, arguments: Arguments, changes: Changes) -> Comparison | None:
    """`assert_trees_all_close` needs no reading, since it calls the rerouted `assert_allclose`."""
    trees, keywords = arguments.get("args", ()), arguments.get("kwargs", {})
    if len(trees) != 2 or not (operands.is_plain_tree([trees, keywords]) and changes.spare(trees)):
        return None
    rules = {
        "assert_trees_all_equal": _EXACT,
        "assert_trees_all_close_ulp": {"max_ulps": keywords.get("maxulp", 1)},
    }
    rule = rules.get(arguments.get("name", ""))
    return None if rule is None else Comparison(trees[0], trees[1], rule | {"equal_nan": True})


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
_READERS = {("numpy.testing._private.utils", name): _of_numpy for name in _NUMPY_LIMITS} | {
    ("torch.testing._internal.common_utils", "assertEqual"): _of_torch,
    ("chex._src.asserts_internal", "_assert_on_host"): _of_chex,
}
