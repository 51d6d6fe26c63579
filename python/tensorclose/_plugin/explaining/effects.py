"""Reads code to tell what it may have changed. Whatever cannot be followed may have changed anything."""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tensorclose._plugin.explaining import library_effects
from tensorclose._plugin.explaining.attributes import LOST, attribute_of
from tensorclose._plugin.explaining.changes import MUTABLE_BUILTINS, Changes
from tensorclose._plugin.explaining.operands import is_immutable
from tensorclose._plugin.explaining.scope import Scope
from tensorclose._plugin.explaining.source import Sources, end_of, start_of, statements_at
from tensorclose._plugin.origins import function_of, home_of, is_library

_MOST_FUNCTIONS = 50


class Effects:
    """Gathers the changes of all the code that it is given."""

    def __init__(self, sources: Sources, changes: Changes) -> None:
        self._sources, self.changes = sources, changes
        self._followed: set[tuple[CodeType, int]] = set()

    def add_code(self, code: Iterable[ast.AST], scope: Scope, *, is_traced: bool) -> None:
        """Add the changes of some syntax. `is_traced` says that its frame is one of the traceback's."""
        for node in (node for root in code for node in ast.walk(root)):
            match node:
                case ast.Name(name, ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)) if is_traced:
                    self.changes.variables.add(name)
                case ast.Global(names) | ast.Nonlocal(names):
                    self.changes.variables.update(names)
                case ast.Attribute(_, name, ast.Store() | ast.Del()):
                    self.changes.add_attributes([name])
                case ast.Attribute(_, name) if library_effects.is_in_place(name):
                    # Data may have such a name too, as `coef_` has.
                    self.changes.may_write_arrays |= (found := scope.object(node)) is LOST or callable(found)
                case ast.Subscript(container, _, ast.Store() | ast.Del()):
                    self._add_item_assignment(scope.object(container))
                case ast.AugAssign(target) if not is_immutable(scope.object(target)):
                    self.changes.assume_anything()
                case ast.Assert() if is_traced:
                    self.changes.overwrites_temporaries = True
                case ast.Expr(ast.Call() as call) if not _is_super(call.func):
                    library_effects.add_dropped_result(self.changes, call, scope)
                case ast.Await():
                    self.changes.assume_anything()
                case ast.With() | ast.AsyncWith():
                    self._add_exits(node, scope)
                case ast.Call():
                    self._add_call(node, scope)

    def add_unwinding(self, statements: list[ast.stmt], scope: Scope, *, is_traced: bool) -> None:
        """Add what runs as an exception leaves the last of these statements, each inside the one before."""
        for outer, inner in itertools.pairwise(statements):
            if isinstance(outer, ast.With | ast.AsyncWith):
                self._add_exits(outer, scope)
            elif isinstance(outer, ast.For | ast.AsyncFor):
                # The loop lets go of its generator, which is then closed.
                for function in (function_of(scope.object(node)) for node in ast.walk(outer.iter)):
                    if _is_users_generator(function):
                        self.add_resuming(function, by_exception=True)
            elif isinstance(outer, ast.Try | ast.TryStar) and inner not in outer.finalbody:
                handlers = outer.handlers if inner in outer.body else []
                self.add_code([*handlers, *outer.finalbody], scope, is_traced=is_traced)

    def add_calling(self, callee: Any) -> None:
        """Add the changes of a call, by following it into the user's functions."""
        function, receiver = (
            (callee.__func__, callee.__self__) if type(callee) is MethodType else (callee, LOST)
        )
        if callee is LOST:
            self.changes.assume_anything()
        elif is_library(home_of(function)):
            self._add_library(function, receiver)
        elif type(function) is not FunctionType:
            if not _is_exception_class(function):
                self.changes.assume_anything()
        elif (key := (function.__code__, id(receiver))) not in self._followed:
            self._followed.add(key)
            definition = self._sources.definition(function.__code__)
            if definition is None or len(self._followed) > _MOST_FUNCTIONS:
                self.changes.assume_anything()
            else:
                body = definition.body if isinstance(definition.body, list) else [definition.body]
                self.add_code(body, Scope.of_function(function, receiver), is_traced=False)

    def add_resuming(self, generator: FunctionType, *, by_exception: bool) -> None:
        """Add what a generator does after it has yielded, as a fixture or as a context manager."""
        definition, scope = self._sources.definition(generator.__code__), Scope.of_function(generator)
        if definition is None:
            self.changes.assume_anything()
            return
        for node in ast.walk(definition):
            if isinstance(node, ast.Global | ast.Nonlocal | ast.YieldFrom):
                self.changes.assume_anything()
            elif isinstance(node, ast.Yield):
                around = statements_at(definition, start_of(node))
                self.add_unwinding(around, scope, is_traced=False)
                if not by_exception:
                    self.add_code(_statements_after(node, definition), scope, is_traced=False)

    def _add_item_assignment(self, container: object) -> None:
        if not library_effects.is_environment(container):
            self.changes.may_rebind = True
            self.changes.may_write_arrays |= type(container) not in MUTABLE_BUILTINS

    def _add_call(self, call: ast.Call, scope: Scope) -> None:
        if (names := library_effects.patched_names(call, scope)) is not None:
            self.changes.add_attributes(names)
            return
        callee = scope.object(call.func)
        match call.func:
            case ast.Attribute(_, name) if _is_super(call.func):
                for method in _methods_named(name, next(iter(scope.private.values()), LOST)):
                    self.add_calling(method)
            case ast.Attribute(owner, name) if callee is LOST and not _is_module_or_users_object(
                scope.object(owner)
            ):
                # The owner is the result of something else, as in `(a - b).abs().max()`.
                if not library_effects.only_reads(name, owner, scope):
                    self.changes.assume_anything()
            case _:
                self.add_calling(callee)
        library_effects.add_arguments(self.changes, call, callee)
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if type(passed := scope.object(argument)) in (FunctionType, MethodType):
                self.add_calling(passed)

    def _add_library(self, function: Any, receiver: object) -> None:
        library_effects.add_function(self.changes, function, receiver)
        if (inner := attribute_of(function, "__wrapped__")) is not LOST:
            # A decorator such as `torch.no_grad()` or `functools.cache` may hold the user's function.
            self.add_calling(inner if receiver is LOST else MethodType(inner, receiver))

    def _add_exits(self, block: ast.With | ast.AsyncWith, scope: Scope) -> None:
        """Add the changes of leaving a `with` block."""
        for item in block.items:
            match item.context_expr:
                case ast.Call() as call if (names := library_effects.patched_names(call, scope)) is not None:
                    self.changes.add_attributes(names)
                case ast.Call(ast.Attribute(ast.BinOp(op=ast.Div()), "open")):
                    # As in `(folder / name).open()`.
                    self.changes.may_write_files = True
                case manager:
                    self._add_exit(manager, block, scope)

    def _add_exit(self, manager: ast.expr, block: ast.stmt, scope: Scope) -> None:
        is_made_here = isinstance(manager, ast.Call)
        source = scope.object(manager.func if isinstance(manager, ast.Call) else manager)
        function = function_of(source)
        if source is LOST:
            self.changes.assume_anything()
        elif home_of(function) == "contextlib" and type(function) is FunctionType:
            generator = vars(function).get("__wrapped__", function)
            if home_of(generator) == "_pytest.monkeypatch":
                # It undoes what the block has done.
                library_effects.add_names_in(self.changes, block)
            if is_library(home_of(generator)):
                self._add_library(generator, LOST)
            elif type(generator) is FunctionType:
                self.add_resuming(generator, by_exception=True)
            else:
                self.changes.assume_anything()
        elif is_library(home_of(function)):
            if isinstance(manager, ast.Call):
                library_effects.add_arguments(self.changes, manager, function)
            self._add_library(function if hasattr(function, "__name__") else type(function), LOST)
        elif issubclass(type(source), type) == is_made_here:
            # `with Class(...)` and `with instance` show whose `__exit__` runs. `with function()` does not.
            self.add_calling(attribute_of(source, "__exit__"))
        else:
            self.changes.assume_anything()


def _is_users_generator(function: Any) -> bool:
    is_own = type(function) is FunctionType and not is_library(home_of(function))
    return is_own and (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function))


def _is_exception_class(value: Any) -> bool:
    return issubclass(type(value), type) and issubclass(value, BaseException)


def _is_module_or_users_object(value: object) -> bool:
    return value is not LOST and (type(value) is ModuleType or not is_library(home_of(value)))


def _is_super(callee: ast.expr) -> bool:
    match callee:
        case ast.Attribute(ast.Call(ast.Name("super"))):
            return True
    return False


def _methods_named(name: str, receiver: object) -> Iterator[Any]:
    """All that `super().name` may be."""
    if receiver is LOST:
        yield LOST
    for kind in inspect.getmro(type(receiver)):
        if name in vars(kind):
            yield MethodType(vars(kind)[name], receiver) if callable(vars(kind)[name]) else LOST


def _statements_after(node: ast.expr, definition: ast.AST) -> list[ast.stmt]:
    return [
        each for each in ast.walk(definition) if isinstance(each, ast.stmt) and start_of(each) > end_of(node)
    ]
