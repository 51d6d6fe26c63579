"""Takes a false condition apart, down to the comparison that made it false."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator, Sequence

from tensorclose._api.compare import compare
from tensorclose._base.text import printable
from tensorclose._plugin.explaining.arguments import call_of, comparison_in
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.functions import keeps_falsehood
from tensorclose._plugin.explaining.operands import is_plain_tree
from tensorclose._plugin.explaining.scope import LOST, Changes, Scope
from tensorclose._plugin.explaining.source import Sources, Stop, end_of
from tensorclose._plugin.explaining.temporaries import temporaries_of
from tensorclose._reports.report import Report

# The functions that take a condition, by module and name, and the parameter that it is.
_TAKE_A_CONDITION = {
    ("unittest.case", "assertTrue"): "expr",
    ("numpy.testing._private.utils", "assert_"): "val",
}
# The methods whose result is false only where the array has an element that is false, and their keywords.
_KEEP_FALSEHOOD = ("all", "bool", "cpu", "detach", "item", "numpy")
_AXES = {"axis", "dim", "keepdim", "keepdims"}


def explain_condition(stops: Sequence[Stop], sources: Sources, changes: Changes) -> Iterator[list[str]]:
    """The explanations for an `assert` or an `assertTrue` that has raised at the end of these frames."""
    last = stops[-1]
    parameter = _TAKE_A_CONDITION.get((last.module, last.code.co_name))
    stop = stops[-2] if parameter and len(stops) > 1 else last
    if not last.raises or not (statements := sources.statements_around(stop)):
        return
    statement = statements[-1]
    parts: list[ast.expr]
    kept: dict[ast.AST, object]
    if parameter and (call := _call_at(stop, statement)):
        keywords = sorted(call.keywords, key=lambda keyword: keyword.arg != parameter)
        if not (call.args or (keywords and keywords[0].arg == parameter)):
            return
        parts = [*call.args, *(keyword.value for keyword in keywords)]
        kept = {parts[0]: last.frame.f_locals.get(parameter, LOST)}
    elif isinstance(statement, ast.Assert) and not parameter:
        parts = [statement.test, *filter(None, [statement.msg])]
        kept = {} if changes.temporaries else temporaries_of(statement, stop)
    else:
        return
    scope = dataclasses.replace(Scope.of_frame(stop.frame), changes=changes, kept=kept)
    yield from _Condition(scope, sources).explanations(parts[0], parts[1:])


def _call_at(stop: Stop, statement: ast.stmt) -> ast.Call | None:
    """The call that has failed, if it is the whole statement. A comprehension's variables are gone."""
    _, line, _, column = stop.span
    match statement:
        case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call) if end_of(call) == (line, column):
            return call
    return None


class _Condition:
    """In each method, `later` is the syntax of the same statement that may have run after the node."""

    def __init__(self, scope: Scope, sources: Sources) -> None:
        self._scope, self._sources = scope, sources

    def explanations(
        self, node: ast.expr, later: list[ast.expr], is_reduced: bool = False
    ) -> Iterator[list[str]]:
        """Those of a node that was false. Under `all`, an array is false if one of its elements is."""
        scope = self._scope_before(later)
        match node:
            case _ if issubclass(type(report := scope.object(node)), Report):
                yield from _of_report(report)
            case _ if reduced := self._under_reduction(node):
                yield from self.explanations(reduced, later, is_reduced=True)
            case ast.BoolOp(ast.And()):
                yield from self._of_first_false(node, later)
            case ast.BoolOp(ast.Or(), parts):
                for place, part in enumerate(parts):
                    yield from self.explanations(part, [*parts[place + 1 :], *later])
            case ast.NamedExpr(_, inner):
                yield from self.explanations(inner, later, is_reduced)
            case ast.Compare(inner, [ast.Eq() | ast.Is()], [ast.Constant(True)]) | ast.Attribute(
                inner, "ok"
            ) if not is_reduced:
                yield from self.explanations(inner, later)
            case ast.Call() if (call := call_of(node, scope)) and call.function is compare:
                # The report was not kept. Other ranks would not answer a second collective call.
                if is_plain_tree([call.args, call.kwargs]) and "collective" not in call.kwargs:
                    yield from _of_report(compare(*call.args, **call.kwargs))
            case _ if comparison := comparison_in(node, scope, is_reduced):
                yield from _of_comparison(comparison, node)

    def _of_first_false(self, chain: ast.BoolOp, later: list[ast.expr]) -> Iterator[list[str]]:
        """The parts after the false one never ran, so the search ends at any part that may be false."""
        result = self._scope.kept.get(chain, LOST)
        for place, part in enumerate(chain.values):
            rest = [*chain.values[place + 1 :], *later]
            value = self._scope_before(later if part in self._scope.kept else rest).object(part)
            if result is not LOST and value is not LOST:
                if value is result:
                    yield from self.explanations(part, later)
                    return
            elif found := list(self.explanations(part, rest)):
                yield from found
                return
            elif not self._was_true(part, rest):
                return

    def _was_true(self, node: ast.expr, later: list[ast.expr], is_reduced: bool = False) -> bool:
        """Whether a part, whose result was not kept, is known to have passed."""
        scope = self._scope_before(later)
        if scope.object(node) is True:
            return True
        if (inner := self._under_reduction(node)) is not None:
            return self._was_true(inner, later, is_reduced=True)
        comparison = comparison_in(node, scope, is_reduced)
        return comparison is not None and comparison.is_close()

    def _under_reduction(self, node: ast.expr) -> ast.expr | None:
        """The `x` of `x.all()`, `x.item()`, `np.all(x)`, `bool(x)` and the like."""
        if not isinstance(node, ast.Call) or any(keyword.arg not in _AXES for keyword in node.keywords):
            return None
        if not all(map(_is_literal, [*node.args[1:], *(keyword.value for keyword in node.keywords)])):
            return None
        if node.args and keeps_falsehood(self._scope.object(node.func)):
            return node.args[0]
        if isinstance(node.func, ast.Attribute) and node.func.attr in _KEEP_FALSEHOOD:
            return node.func.value if all(map(_is_literal, node.args)) else None
        return None

    def _scope_before(self, later: list[ast.expr]) -> Scope:
        changes = dataclasses.replace(self._scope.changes, names=set(self._scope.changes.names))
        present = dataclasses.replace(self._scope, changes=Changes(), kept={})
        Effects(self._sources, changes).of_code(later, present, is_traced=True)
        return dataclasses.replace(self._scope, changes=changes)


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr | ast.Starred) for each in ast.walk(node))


def _of_report(report: Report) -> Iterator[list[str]]:
    if not report.ok:
        yield str(report).splitlines()


def _of_comparison(comparison: Comparison, node: ast.expr) -> Iterator[list[str]]:
    """The cause comes first. The figures follow, since pytest's own message has none."""
    if failure := comparison.failure():
        headline, *figures = filter(None, str(failure).splitlines())
        origin = f"From {printable(ast.unparse(node))}, whose first operand is actual."
        yield [*failure.notes, *comparison.remarks, *(figures or [headline]), origin]
