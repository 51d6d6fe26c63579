"""Recovers the function and the arguments of a call, and the comparison that they make."""

from __future__ import annotations

import ast
import functools
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

from tensorclose._base.libraries import is_ordinary_tensor, loaded_types
from tensorclose._plugin.explaining.attributes import LOST
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.explaining.functions import ELEMENTS_EQUAL, rule_of
from tensorclose._plugin.explaining.promotion import library_of
from tensorclose._plugin.explaining.scope import Scope


class RecoveredCall(NamedTuple):
    function: Any
    args: list[Any]
    kwargs: dict[str, Any]


def comparison_in(node: ast.expr, scope: Scope, is_reduced: bool) -> Comparison | None:
    """The comparison of a known function. `==` counts only under `all`: pytest shows two numbers well."""
    match node:
        case ast.Call() if (call := call_of(node, scope)) and (known := rule_of(call.function)):
            library, rule = known
            return rule.comparison(library, call.args, call.kwargs)
        case ast.Compare(left, [ast.Eq()], [right]) if is_reduced and not _rebinds_an_operand([left, right]):
            sides = scope.value(left), scope.value(right)
            if owner := library_of(*sides):
                return ELEMENTS_EQUAL.comparison(owner, sides, {})
    return None


def call_of(node: ast.Call, scope: Scope) -> RecoveredCall | None:
    """The call with its arguments spread out, and with those that its function was bound to."""
    if _rebinds_an_operand([node.func, *node.args, *(keyword.value for keyword in node.keywords)]):
        return None
    call = _unbound(scope.object(node.func))
    if not all(map(scope.changes.leaves_intact, [*call.args, *call.kwargs.values()])):
        return None
    for argument in node.args:
        if not isinstance(argument, ast.Starred):
            call.args.append(scope.value(argument))
        elif type(spread := scope.value(argument.value)) in (list, tuple):
            call.args.extend(spread)
        else:
            return None
    for keyword in node.keywords:
        value = scope.value(keyword.value)
        if keyword.arg is None and type(value) is not dict:
            return None
        call.kwargs.update({keyword.arg: value} if keyword.arg else value)
    return call


def _unbound(function: Any) -> RecoveredCall:
    kind = type(function)
    if kind is functools.partial:
        inner = _unbound(function.func)
        return RecoveredCall(inner.function, [*inner.args, *function.args], inner.kwargs | function.keywords)
    if kind is MethodType:
        return RecoveredCall(function.__func__, [function.__self__], {})
    if kind is BuiltinMethodType and is_ordinary_tensor(function.__self__):
        [base] = loaded_types("torch._C", "TensorBase")
        return RecoveredCall(vars(base).get(function.__name__, LOST), [function.__self__], {})
    return RecoveredCall(function, [], {})


def _rebinds_an_operand(operands: list[ast.expr]) -> bool:
    """Whether a `:=` in one operand binds a name that an earlier one has."""
    seen: set[str] = set()
    for nodes in map(list, map(ast.walk, operands)):
        if any(isinstance(node, ast.NamedExpr) and node.target.id in seen for node in nodes):
            return True
        seen.update(node.id for node in nodes if isinstance(node, ast.Name))
    return False
