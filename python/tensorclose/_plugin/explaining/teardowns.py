"""The teardowns that run before a failure is reported: unittest's, and those after a fixture's own."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.scope import LOST, attribute_of
from tensorclose._plugin.explaining.source import Stop
from tensorclose._plugin.origins import home_of, is_library

_SETUPS = ("setUp", "asyncSetUp")
_TEARDOWNS = ("tearDown", "asyncTearDown", "run")
# What these register is gone from the test case's list by the time of the report.
_REGISTER_CLEANUPS = frozenset(
    {"addCleanup", "addAsyncCleanup", "enterContext", "enterAsyncContext", "enter_context"}
)
# The fixtures of these modules call `teardown_method`, `tearDownClass` and the like.
_CALL_TEARDOWNS = ("_pytest.python", "_pytest.unittest")


def add_test_case(effects: Effects, stops: Sequence[Stop]) -> None:
    """Add the teardown and the cleanups of the `unittest.TestCase` that ran these frames, if one did."""
    runs = [stop for stop in stops if (stop.module, stop.code.co_name) == ("unittest.case", "run")]
    case = runs[0].frame.f_locals.get("self") if runs else None
    if not issubclass(type(case), loaded_types("unittest", "TestCase")):
        return
    for name in _TEARDOWNS:
        if (teardown := attribute_of(case, name)) is not LOST:
            effects.of_calling(teardown)
    own = [stop for stop in stops if not is_library(stop.module)]
    namespaces = [*map(vars, inspect.getmro(type(case))), *(stop.frame.f_globals for stop in own)]
    if _REGISTER_CLEANUPS & _names_reached([*_SETUPS, *(stop.code for stop in own)], namespaces):
        effects.changes.assume_anything()


def _names_reached(pending: list[str | CodeType], namespaces: list[Any]) -> set[str | CodeType]:
    """The names in some code, in the functions that have those names, and so on."""
    reached: set[str | CodeType] = set()
    while pending:
        if (each := pending.pop()) in reached:
            continue
        reached.add(each)
        if isinstance(each, str):
            pending += [code for names in namespaces for code in _own_code(names.get(each))]
        else:
            pending += [*each.co_names, *(inner for inner in each.co_consts if type(inner) is CodeType)]
    return reached


def _own_code(value: Any) -> Iterator[CodeType]:
    """The code of a function of the user's, through its decorators."""
    if type(value) in (staticmethod, classmethod, MethodType):
        yield from _own_code(value.__func__)
    elif type(value) is FunctionType:
        if not is_library(home_of(value)):
            yield value.__code__
        yield from _own_code(vars(value).get("__wrapped__"))


def add_fixtures(effects: Effects, stops: Sequence[Stop], fixtures: Iterable[Any]) -> None:
    """Add the teardown of each fixture but the one that has failed in these frames."""
    failed = {stop.code for stop in stops}
    functions = [each.__func__ if type(each) is MethodType else each for each in fixtures]
    if not any(code in failed for function in functions for code in _own_code(function)):
        effects.changes.assume_anything()
    for function in functions:
        home = home_of(function)
        resumes = type(function) is FunctionType and inspect.isgeneratorfunction(function)
        if home in _CALL_TEARDOWNS and resumes:
            effects.changes.assume_anything()
        elif is_library(home):
            effects.changes.bindings |= home == "_pytest.monkeypatch"
        elif type(function) is not FunctionType or "addfinalizer" in function.__code__.co_names:
            effects.changes.assume_anything()
        elif resumes and function.__code__ not in failed:
            effects.of_resuming(function, by_exception=False)
