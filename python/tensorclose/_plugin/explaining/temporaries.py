"""The locals in which a rewritten `assert` has left the values of its parts."""

from __future__ import annotations

import ast
import copy
from typing import Any

from _pytest.assertion.rewrite import AssertionRewriter

from tensorclose._plugin.explaining.source import TracebackEntry

_PREFIX = "@py_assert"


def is_rewritten(entry: TracebackEntry) -> bool:
    return "@pytest_ar" in entry.code.co_names


def temporaries_of(statement: ast.Assert, entry: TracebackEntry) -> dict[ast.AST, object]:
    """The value of each part that has a local. A part that was skipped may show an earlier assert's value.

    The locals are numbered differently from one pytest to the next, so pytest itself rewrites a copy.
    """
    if not is_rewritten(entry):
        return {}
    twin = copy.deepcopy(statement)
    originals = dict(zip(ast.walk(twin), ast.walk(statement), strict=True))
    names: dict[ast.AST, str] = {}

    class Recorder(AssertionRewriter):
        def visit(self, node: ast.AST) -> Any:
            rewritten = super().visit(node)
            if isinstance(node, ast.expr) and isinstance(result := rewritten[0], ast.Name):
                names[node] = result.id
            return rewritten

    Recorder(None, None, b"").run(ast.Module([twin], []))
    values = entry.frame.f_locals
    return {
        originals[node]: values[name]
        for node, name in names.items()
        if name.startswith(_PREFIX) and name in values
    }
