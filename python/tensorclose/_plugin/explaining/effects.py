"""Reads code to tell what it may have changed. Whatever cannot be followed may have changed anything."""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tensorclose._plugin.explaining import library_effects
from tensorclose._plugin.explaining.operands import is_immutable
from tensorclose._plugin.explaining.scope import CONTAINERS, LOST, Changes, Scope, attribute_of
from tensorclose._plugin.explaining.source import Sources, end_of, start_of, statements_at
from tensorclose._plugin.origins import home_of, is_library

# To bind one of these attributes changes the array itself.
_PARTS_OF_ARRAYS = ("data", "dtype", "flat", "imag", "real", "shape", "strides")
_MOST_FUNCTIONS = 50


class Effects:
    """Gathers the changes of all the code that it is given."""

    def __init__(self, sources: Sources, changes: Changes) -> None:
        self._sources, self.changes = sources, changes
        self._followed: set[tuple[CodeType, int]] = set()

    def of_code(self, code: Iterable[ast.AST], scope: Scope, *, is_traced: bool) -> None:
        """Add the changes of some syntax. `is_traced` says that its frame is one of the traceback's."""
        for node in (node for root in code for node in ast.walk(root)):
            match node:
                case ast.Name(name, ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)) if is_traced:
                    self.changes.names.add(name)
                case ast.Global(names) | ast.Nonlocal(names):
                    self.changes.names.update(names)
                case ast.Attribute(_, name, ast.Store() | ast.Del()):
                    self.changes.names.add(name)
                    self.changes.values |= name in _PARTS_OF_ARRAYS
                case ast.Attribute(_, name) if library_effects.is_in_place(name):
                    self.changes.values = True
                case ast.Subscript(container, _, ast.Store() | ast.Del()):
                    self._of_item_assignment(scope.object(container))
                case ast.AugAssign(target) if not is_immutable(scope.object(target)):
                    self.changes.assume_anything()
                case ast.Assert() if is_traced:
                    self.changes.temporaries = True
                case ast.Expr(ast.Call(callee)) if scope.object(callee) is LOST and not _is_super(callee):
                    # A call whose result is dropped is there for what it changes.
                    self.changes.assume_anything()
                case ast.Await():
                    self.changes.assume_anything()
                case ast.withitem(manager):
                    self._of_exit(manager, scope)
                case ast.Call():
                    self._of_call(node, scope)

    def of_unwinding(self, statements: list[ast.stmt], scope: Scope, *, is_traced: bool) -> None:
        """Add what runs as an exception leaves the last of these statements, each inside the one before."""
        for outer, inner in itertools.pairwise(statements):
            if isinstance(outer, ast.With | ast.AsyncWith):
                for item in outer.items:
                    self._of_exit(item.context_expr, scope)
            elif isinstance(outer, ast.Try | ast.TryStar) and inner not in outer.finalbody:
                handlers = outer.handlers if inner in outer.body else []
                self.of_code([*handlers, *outer.finalbody], scope, is_traced=is_traced)

    def of_calling(self, callee: Any) -> None:
        """Add the changes of a call, by following it into the user's functions."""
        function, receiver = (
            (callee.__func__, callee.__self__) if type(callee) is MethodType else (callee, LOST)
        )
        if callee is LOST:
            self.changes.assume_anything()
        elif is_library(home_of(function)):
            self._of_library(function, receiver)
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
                self.of_code(body, Scope.of_function(function, receiver), is_traced=False)

    def of_resuming(self, generator: FunctionType, *, by_exception: bool) -> None:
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
                self.of_unwinding(around, scope, is_traced=False)
                if not by_exception:
                    self.of_code(_statements_after(node, definition), scope, is_traced=False)

    def _of_item_assignment(self, container: object) -> None:
        if home_of(container) != "os":
            self.changes.bindings = True
            self.changes.values |= type(container) not in CONTAINERS

    def _of_call(self, call: ast.Call, scope: Scope) -> None:
        callee = scope.object(call.func)
        match call.func:
            case ast.Attribute(_, name) if _is_super(call.func):
                for method in _methods_named(name, next(iter(scope.private.values()), LOST)):
                    self.of_calling(method)
            case ast.Attribute(owner, name) if callee is LOST and not _is_user_object(scope.object(owner)):
                # The owner is the result of something else, as in `(a - b).abs().max()`.
                if not library_effects.only_reads(name):
                    self.changes.assume_anything()
            case _:
                self.of_calling(callee)
        library_effects.add_arguments(self.changes, call, callee)
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if type(passed := scope.object(argument)) in (FunctionType, MethodType):
                self.of_calling(passed)

    def _of_library(self, function: Any, receiver: object) -> None:
        library_effects.add_function(self.changes, function, receiver)
        if type(function) is FunctionType and (inner := vars(function).get("__wrapped__")):
            # A library's decorator, such as `torch.no_grad()`, may hold the user's function.
            self.of_calling(inner if receiver is LOST else MethodType(inner, receiver))

    def _of_exit(self, manager: ast.expr, scope: Scope) -> None:
        """Add the changes of leaving a `with` block."""
        is_made_here = isinstance(manager, ast.Call)
        source = scope.object(manager.func if isinstance(manager, ast.Call) else manager)
        function = source.__func__ if type(source) is MethodType else source
        if source is LOST:
            self.changes.assume_anything()
        elif home_of(function) == "contextlib" and type(function) is FunctionType:
            generator = vars(function).get("__wrapped__", function)
            if is_library(home_of(generator)):
                self._of_library(generator, LOST)
            elif type(generator) is FunctionType:
                self.of_resuming(generator, by_exception=True)
            else:
                self.changes.assume_anything()
        elif is_library(home_of(function)):
            if isinstance(manager, ast.Call):
                library_effects.add_arguments(self.changes, manager, function)
            self._of_library(function if hasattr(function, "__name__") else type(function), LOST)
        elif issubclass(type(source), type) == is_made_here:
            self.of_calling(attribute_of(source, "__exit__"))
        else:
            self.changes.assume_anything()


def _is_exception_class(value: Any) -> bool:
    return issubclass(type(value), type) and issubclass(value, BaseException)


def _is_user_object(value: object) -> bool:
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
