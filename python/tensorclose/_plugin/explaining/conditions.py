"""Takes a false condition apart, down to the comparison that made it false."""

from __future__ import annotations

import ast
import copy
import dataclasses
from collections.abc import Iterator, Sequence

from tensorclose._api.compare import compare
from tensorclose._base.text import printable
from tensorclose._plugin.explaining.arguments import call_of, comparison_in
from tensorclose._plugin.explaining.attributes import LOST
from tensorclose._plugin.explaining.changes import Changes
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.evidence import is_shown_in
from tensorclose._plugin.explaining.operands import is_plain_array, is_plain_tree
from tensorclose._plugin.explaining.reductions import under_reduction
from tensorclose._plugin.explaining.scope import Scope
from tensorclose._plugin.explaining.source import Sources, TracebackEntry, end_of, start_of
from tensorclose._plugin.explaining.temporaries import is_rewritten, temporaries_of
from tensorclose._reports.report import Report

# The functions that take a condition, by module and name, and the parameter that it is.
_TAKE_A_CONDITION = {
    ("unittest.case", "assertTrue"): "expr",
    ("numpy.testing._private.utils", "assert_"): "val",
}


def explain_condition(
    entries: Sequence[TracebackEntry], sources: Sources, message: str, changes: Changes
) -> Iterator[list[str]]:
    """The explanations for an `assert` or an `assertTrue` that has raised at the end of these frames."""
    last = entries[-1]
    parameter = _TAKE_A_CONDITION.get((last.module, last.code.co_name))
    entry = entries[-2] if parameter and len(entries) > 1 else last
    if not last.raises or not (statements := sources.statements_around(entry)):
        return
    statement = statements[-1]
    parts: list[ast.expr]
    kept: dict[ast.AST, object]
    if parameter and (call := _call_at(entry, statement)):
        keywords = sorted(call.keywords, key=lambda keyword: keyword.arg != parameter)
        if not (call.args or (keywords and keywords[0].arg == parameter)):
            return
        parts = [*call.args, *(keyword.value for keyword in keywords)]
        kept = {parts[0]: last.frame.f_locals.get(parameter, LOST)}
    elif isinstance(statement, ast.Assert) and not parameter:
        parts = [statement.test, *filter(None, [statement.msg])]
        kept = {} if changes.overwrites_temporaries else temporaries_of(statement, entry)
    else:
        return
    kept |= dict.fromkeys(_rebound_by_later_calls(parts[0], sources, entry), LOST)
    scope = dataclasses.replace(Scope.of_frame(entry.frame), changes=changes, kept=kept)
    shown = message if is_rewritten(entry) and not parameter else None
    yield from _Condition(scope, sources, shown).explanations(parts[0], parts[1:])


def _rebound_by_later_calls(condition: ast.expr, sources: Sources, entry: TracebackEntry) -> list[ast.Name]:
    """Such as `state` in `allclose(state, step())`, if some function may bind it. No temporary has a name."""
    nodes = list(ast.walk(condition))
    last_call = max((start_of(node) for node in nodes if isinstance(node, ast.Call)), default=(0, 0))
    earlier = [node for node in nodes if isinstance(node, ast.Name) and start_of(node) < last_call]
    rebindable = sources.rebindable_names(entry.code) if earlier else set()
    return [node for node in earlier if node.id in rebindable]


def _call_at(entry: TracebackEntry, statement: ast.stmt) -> ast.Call | None:
    """The call that has failed, if it is the whole statement. A comprehension's variables are gone."""
    _, line, _, column = entry.span
    match statement:
        case ast.Expr(ast.Call() as call) | ast.Return(ast.Call() as call) if end_of(call) == (line, column):
            return call
    return None


class _Condition:
    """In each method, `later` is the syntax of the same statement that may have run after the node."""

    def __init__(self, scope: Scope, sources: Sources, shown: str | None) -> None:
        """`shown` is the message of a rewritten `assert`, in which pytest has printed the operands."""
        self._scope, self._sources, self._shown = scope, sources, shown

    def explanations(
        self, node: ast.expr, later: list[ast.expr], is_reduced: bool = False
    ) -> Iterator[list[str]]:
        """Those of a node that was false. Under `all`, an array is false if one of its elements is."""
        scope = self._scope_before(later)
        match node:
            case _ if issubclass(type(report := scope.object(node)), Report):
                yield from _of_report(report)
            case _ if reduced := under_reduction(node, self._scope):
                yield from self.explanations(reduced, later, is_reduced=True)
            case ast.BoolOp(ast.And()):
                yield from self._of_first_false(node, later)
            case ast.BoolOp(ast.Or(), parts):
                for place, part in enumerate(parts):
                    yield from self.explanations(part, [*parts[place + 1 :], *later])
            case ast.NamedExpr(_, inner):
                # pytest prints nothing of what is under a `:=`.
                unprinted = _Condition(self._scope, self._sources, shown=None)
                yield from unprinted.explanations(inner, later, is_reduced)
            case ast.Compare(inner, [ast.Eq() | ast.Is()], [ast.Constant(True)]) | ast.Attribute(
                inner, "ok"
            ) if not is_reduced:
                yield from self.explanations(inner, later)
            case ast.Call() if (call := call_of(node, scope)) and call.function is compare:
                # The report was not kept. Other ranks would not answer a second collective call.
                if (
                    is_plain_tree([call.args, call.kwargs])
                    and "collective" not in call.kwargs
                    and self._fits_message(node, scope)
                ):
                    yield from _of_report(compare(*call.args, **call.kwargs))
            case _ if (comparison := comparison_in(node, scope, is_reduced)) and self._fits_message(
                node, scope
            ):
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
        match node:
            case ast.Compare(left, [ast.IsNot()], [ast.Constant(None)]):
                return all(scope.object(left) is not each for each in (None, LOST))
        if (inner := under_reduction(node, self._scope)) is not None:
            return self._was_true(inner, later, is_reduced=True)
        comparison = comparison_in(node, scope, is_reduced)
        return comparison is not None and comparison.is_close()

    def _fits_message(self, node: ast.expr, scope: Scope) -> bool:
        """Whether each array that pytest has printed for this comparison is still as it was printed."""
        if self._shown is None:
            return True
        values = map(scope.value, _printed_parts(node))
        return all(is_shown_in(self._shown, value) for value in values if is_plain_array(value))

    def _scope_before(self, later: list[ast.expr]) -> Scope:
        changes = copy.deepcopy(self._scope.changes)
        present = dataclasses.replace(self._scope, changes=Changes(), kept={})
        Effects(self._sources, changes).add_code(later, present, is_traced=True)
        return dataclasses.replace(self._scope, changes=changes)


def _printed_parts(node: ast.expr) -> list[ast.expr]:
    """The operands that pytest prints. Of `a + b` it prints only the parts, and of `a == b` too little."""
    if not isinstance(node, ast.Call):
        return []
    receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
    parts = [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]
    return [part for part in parts if isinstance(part, ast.Name | ast.Attribute | ast.Subscript | ast.Call)]


def _of_report(report: Report) -> Iterator[list[str]]:
    if not report.ok:
        yield str(report).splitlines()


def _of_comparison(comparison: Comparison, node: ast.expr) -> Iterator[list[str]]:
    """The cause comes first. The figures follow, since pytest's own message has none."""
    if failure := comparison.failure():
        headline, *figures = filter(None, str(failure).splitlines())
        origin = f"From {printable(ast.unparse(node))}, whose first operand is actual."
        yield [*failure.notes, *comparison.remarks, *(figures or [headline]), origin]
