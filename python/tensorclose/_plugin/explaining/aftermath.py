"""The code that has run between a failure and its report, and may have changed the operands."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.scope import Changes, Scope
from tensorclose._plugin.explaining.source import Sources, Stop
from tensorclose._plugin.explaining.teardowns import add_fixtures, add_test_case
from tensorclose._plugin.origins import is_library


def changes_since(stops: Sequence[Stop], sources: Sources, finalized: Iterable[Any] | None) -> Changes:
    """What may have changed since an exception was raised through these frames.

    Args:
        finalized: For a failure in a fixture's teardown, the functions of the test's fixtures.
    """
    changes = Changes()
    effects = Effects(sources, changes)
    # A subtest is reported while its test is still running.
    running = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    stops = _below_pytest(stops)
    for stop, inner in zip(stops, [*stops[1:], None], strict=True):
        if is_library(stop.module):
            _add_library_frame(stop, changes)
        elif inner and stop.raises and not _is_raised_at_once(stop, inner, sources):
            # It was caught and kept, and the test went on.
            changes.names.update(inner.code.co_varnames)
            changes.temporaries = True
            changes.assume_anything()
        elif stop.code.co_exceptiontable and not stop.is_in_expression:
            statements = sources.statements_around(stop)
            if not statements:
                changes.assume_anything()
            if stop.frame in running:
                statements = [each for each in statements if each.lineno >= stop.frame.f_lineno]
            effects.of_unwinding(statements, Scope.of_frame(stop.frame), is_traced=True)

    if running.isdisjoint(stop.frame for stop in stops):
        add_test_case(effects, stops)
    if finalized is not None:
        add_fixtures(effects, stops, finalized)
    return changes


def _below_pytest(stops: Sequence[Stop]) -> Sequence[Stop]:
    """The frames inside the hook that runs the test or the fixture. Those above are the plugins'."""
    hooks = [place for place, stop in enumerate(stops) if stop.module.startswith("pluggy.")]
    return stops[max(hooks, default=-1) + 1 :]


def _add_library_frame(stop: Stop, changes: Changes) -> None:
    if stop.module == "unittest.mock":
        changes.bindings = True
        patches = getattr(stop.frame.f_locals.get("patched"), "patchings", ())
        changes.names.update(patch.attribute for patch in patches)
    elif stop.module == "contextlib" and stop.code.co_name == "inner":
        # A context manager that decorates the function.
        changes.assume_anything()
    elif stop.module.startswith("concurrent."):
        changes.assume_anything()


def _is_raised_at_once(stop: Stop, inner: Stop, sources: Sources) -> bool:
    """Whether this is the `raise error` of the `except ... as error` that has just caught it."""
    around, tried = sources.statements_around(stop), sources.statements_around(inner)
    match around[-1:]:
        case [ast.Raise(ast.Name(name))] if stop.frame is inner.frame:
            return any(
                handler.name == name and any(each in around for each in handler.body)
                for statement in tried
                if isinstance(statement, ast.Try)
                for handler in statement.handlers
            )
    return False
