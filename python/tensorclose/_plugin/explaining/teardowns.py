"""The teardowns that run before a failure is reported: unittest's, and those after a fixture's own."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.attributes import attribute_of
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.source import TracebackEntry
from tensorclose._plugin.origins import function_of, home_of, is_library

_BEFORE_A_TEST = ("__init__", "__call__", "run", "setUp", "asyncSetUp")
_AFTER_A_TEST = ("tearDown", "asyncTearDown", "doCleanups", "run", "__call__")
# What these register is gone from the test case's list by the time of the report.
_REGISTER_CLEANUPS = frozenset(
    {"addCleanup", "addAsyncCleanup", "enterContext", "enterAsyncContext", "enter_context"}
)
# The fixtures of these modules call `teardown_method`, `tearDownClass` and the like.
_CALL_TEARDOWNS = ("_pytest.python", "_pytest.unittest")


def add_test_case(effects: Effects, entries: Sequence[TracebackEntry], fixtures: Iterable[Any]) -> None:
    """Add the teardown and the cleanups of the `unittest.TestCase` that ran these frames, if one did."""
    runs = [entry for entry in entries if (entry.module, entry.code.co_name) == ("unittest.case", "run")]
    case = runs[0].frame.f_locals.get("self") if runs else None
    if not issubclass(type(case), loaded_types("unittest", "TestCase")):
        return
    for method in (attribute_of(case, name) for name in _AFTER_A_TEST):
        if any(_own_functions(method)) or not is_library(home_of(method)):
            effects.add_calling(method)
    classes = [*map(vars, inspect.getmro(type(case)))]
    earlier = [*fixtures, *(names.get(name) for names in classes for name in _BEFORE_A_TEST)]
    code = [(each.__code__, each.__globals__) for value in earlier for each in _own_functions(value)]
    code += [(entry.code, entry.frame.f_globals) for entry in entries if not is_library(entry.module)]
    if any(name in names for name in _REGISTER_CLEANUPS & _names_reached(code, classes) for names in classes):
        effects.changes.assume_anything()


def _names_reached(
    pending: list[tuple[CodeType, dict[str, Any]]], classes: Sequence[Mapping[str, Any]]
) -> set[str]:
    """The names in some code with its globals, in the user's functions that have those names, and so on."""
    reached: set[CodeType] = set()
    while pending:
        code, module = pending.pop()
        if code in reached:
            continue
        reached.add(code)
        pending += [(inner, module) for inner in code.co_consts if type(inner) is CodeType]
        spaces = [module, *classes]
        # In `helpers.Scaler.apply`, each name is found in what the one before it has named.
        for name in code.co_names:
            for value in [names[name] for names in spaces if name in names]:
                pending += [(each.__code__, each.__globals__) for each in _own_functions(value)]
                if _is_users_module_or_class(value):
                    spaces.append(vars(value))
    return {name for code in reached for name in code.co_names}


def _is_users_module_or_class(value: Any) -> bool:
    if type(value) is ModuleType:
        return not is_library(value.__name__)
    return issubclass(type(value), type) and not is_library(home_of(value))


def _own_functions(value: Any) -> Iterator[FunctionType]:
    """A function of the user's, and those under its decorators."""
    if type(value) in (staticmethod, classmethod, MethodType):
        yield from _own_functions(value.__func__)
    elif type(value) is FunctionType:
        if not is_library(home_of(value)):
            yield value
        yield from _own_functions(vars(value).get("__wrapped__"))


def add_fixtures(effects: Effects, entries: Sequence[TracebackEntry], fixtures: Iterable[Any]) -> None:
    """Add the teardown of each fixture but the one that has failed in these frames."""
    failed = {entry.code for entry in entries}
    functions = list(map(function_of, fixtures))
    if not any(each.__code__ in failed for function in functions for each in _own_functions(function)):
        effects.changes.assume_anything()
    for function in functions:
        home = home_of(function)
        resumes = type(function) is FunctionType and inspect.isgeneratorfunction(function)
        if home in _CALL_TEARDOWNS and resumes:
            effects.changes.assume_anything()
        elif is_library(home):
            effects.changes.may_write_files |= resumes
            effects.changes.may_rebind |= home == "_pytest.monkeypatch"
        elif type(function) is not FunctionType or "addfinalizer" in function.__code__.co_names:
            effects.changes.assume_anything()
        elif resumes and function.__code__ not in failed:
            effects.add_resuming(function, by_exception=False)
