"""Sees through `all`, `item` and the like, whose result is false only if an element of their array is."""

from __future__ import annotations

import ast

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.functions import MODULES
from tensorclose._plugin.explaining.scope import Scope
from tensorclose._plugin.origins import is_function

_METHODS = ("all", "bool", "cpu", "detach", "item", "numpy")
_KEYWORDS = {"axis", "dim", "keepdim", "keepdims"}


def under_reduction(node: ast.expr, scope: Scope) -> ast.expr | None:
    """The `x` of `x.all()`, `x.item()`, `np.all(x)`, `bool(x)` and the like."""
    if not isinstance(node, ast.Call) or any(keyword.arg not in _KEYWORDS for keyword in node.keywords):
        return None
    if not all(map(_is_literal, [*node.args[1:], *(keyword.value for keyword in node.keywords)])):
        return None
    if node.args and _is_all_or_bool(scope.object(node.func)):
        return node.args[0]
    if isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
        return node.func.value if all(map(_is_literal, node.args)) else None
    return None


def _is_all_or_bool(function: object) -> bool:
    methods = [vars(base)["all"] for base in loaded_types("torch._C", "TensorBase")]
    return any(function is each for each in (bool, *methods)) or any(
        is_function(function, module, "all") for module in ("builtins", *MODULES.values())
    )


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr | ast.Starred) for each in ast.walk(node))
