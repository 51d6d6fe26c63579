"""The code that has run between a failure and its report, and may have changed the operands."""

from __future__ import annotations

import ast
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.scope import LOST, Changes, Scope, attribute_of
from tensorclose._plugin.explaining.source import Sources, Stop
from tensorclose._plugin.origins import home_of, is_library

# What these register is gone from their lists by the time of the report.
_REGISTERS_CLEANUP = frozenset(
    {"addCleanup", "addAsyncCleanup", "addClassCleanup", "enterContext", "enterAsyncContext", "enter_context"}
)
_TEARDOWNS = ("tearDown", "asyncTearDown", "run")
# The fixtures of these modules call `teardown_method`, `tearDownClass` and the like.
_CALL_TEARDOWNS = ("_pytest.python", "_pytest.unittest")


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

    if (case := _test_case_in(stops)) is not None and not running & {stop.frame for stop in stops}:
        for name in _TEARDOWNS:
            if (teardown := attribute_of(case, name)) is not LOST:
                effects.of_calling(teardown)
        entries = [stop.code for stop in stops if not is_library(stop.module)]
        if _REGISTERS_CLEANUP & _names_reached(case, entries):
            changes.assume_anything()
    if finalized is not None:
        _add_finalizers(finalized, stops, effects, changes)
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


def _test_case_in(stops: Sequence[Stop]) -> object:
    """The instance that unittest is running, if it is."""
    for stop in stops:
        if stop.module.startswith("unittest.") and stop.code.co_name in ("run", "debug", "_callTestMethod"):
            case = stop.frame.f_locals.get("self")
            if issubclass(type(case), loaded_types("unittest", "TestCase")):
                return case
    return None


def _names_reached(case: object, entries: list[CodeType]) -> set[str]:
    """The names in some code and in `setUp`, and in the methods and global functions that those name."""
    names, pending, seen = {"setUp", "asyncSetUp"}, list(entries), set()
    namespaces: list[Any] = [vars(kind) for kind in inspect.getmro(type(case))]
    namespaces += [vars(sys.modules[type(case).__module__])] if type(case).__module__ in sys.modules else []
    fresh = set(names)
    while pending or fresh:
        pending += [code for name in fresh for space in namespaces for code in _own_code(space.get(name))]
        fresh = set()
        while pending:
            if (code := pending.pop()) not in seen:
                seen.add(code)
                pending += [constant for constant in code.co_consts if type(constant) is CodeType]
                fresh.update(code.co_names)
        fresh -= names
        names |= fresh
    return names


def _own_code(value: Any) -> Iterator[CodeType]:
    """The code of a function of the user's, through its decorators."""
    if type(value) in (staticmethod, classmethod, MethodType):
        yield from _own_code(value.__func__)
    elif type(value) is FunctionType:
        if not is_library(home_of(value)):
            yield value.__code__
        yield from _own_code(vars(value).get("__wrapped__"))


def _add_finalizers(
    fixtures: Iterable[Any], stops: Sequence[Stop], effects: Effects, changes: Changes
) -> None:
    """The other fixtures are torn down too, before the report."""
    failed = {stop.code for stop in stops}
    functions = [each.__func__ if type(each) is MethodType else each for each in fixtures]
    if not any(code in failed for function in functions for code in _own_code(function)):
        changes.assume_anything()
    for function in functions:
        home, resumes = (
            home_of(function),
            type(function) is FunctionType and inspect.isgeneratorfunction(function),
        )
        if home in _CALL_TEARDOWNS and resumes:
            changes.assume_anything()
        elif is_library(home):
            changes.bindings |= home == "_pytest.monkeypatch"
        elif type(function) is not FunctionType or "addfinalizer" in function.__code__.co_names:
            changes.assume_anything()
        elif resumes and function.__code__ not in failed:
            effects.of_resuming(function, by_exception=False)
