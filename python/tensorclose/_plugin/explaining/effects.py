"""Reads code to tell what it may have changed. Whatever cannot be followed may have changed anything."""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.operands import is_immutable, is_plain_array
from tensorclose._plugin.explaining.scope import CONTAINERS, LOST, Changes, Scope, attribute_of
from tensorclose._plugin.explaining.source import Sources, end_of, start_of, statements_at
from tensorclose._plugin.origins import home_of, is_library, is_runner

# Library functions and methods that write into an array, or run code that they are not shown. torch's others
# end in an underscore.
_WRITERS = frozenset(
    {"at", "backward", "byteswap", "copyto", "fill", "fill_diagonal", "itemset", "partition", "place", "put"}
    | {"put_along_axis", "putmask", "readinto", "resize", "setfield", "shuffle", "sort"}
    | {"closing", "doCleanups", "eval", "exec", "next", "nditer", "send"}
    | {"ExitStack", "AsyncExitStack", "_GeneratorContextManager", "__exit__"}
)
_WRITING_MODULES = ("_operator", "ctypes", "torch.distributed", "torch.nn.utils", "torch.optim", "threading")
_WRITING_KEYWORDS = ("out", "inplace", "copy")
# To bind one of these attributes changes the array itself.
_PARTS_OF_ARRAYS = ("data", "dtype", "flat", "imag", "real", "shape", "strides")
_BINDERS = ("setattr", "delattr", "reload")
_BINDING_MODULES = ("unittest.mock", "_pytest.monkeypatch")
_READING_METHODS = ("copy", "count", "get", "index", "items", "keys", "values")
# Of a torch module, an optimizer, a hook's handle and the like.
_HARMLESS_METHODS = ("eval", "manual_seed", "remove", "train")
_MOST_FUNCTIONS = 50


class Effects:
    """Gathers the changes of all the code that it is given."""

    def __init__(self, sources: Sources, changes: Changes) -> None:
        self._sources, self._changes = sources, changes
        self._followed: set[tuple[CodeType, int]] = set()

    def of_code(self, code: Iterable[ast.AST], scope: Scope, *, is_traced: bool) -> None:
        """Add the changes of some syntax. `is_traced` says that its frame is one of the traceback's."""
        for node in (node for root in code for node in ast.walk(root)):
            match node:
                case ast.Name(name, ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)) if is_traced:
                    self._changes.names.add(name)
                case ast.Global(names) | ast.Nonlocal(names):
                    self._changes.names.update(names)
                case ast.Attribute(_, name, ast.Store() | ast.Del()):
                    self._changes.names.add(name)
                    self._changes.values |= name in _PARTS_OF_ARRAYS
                case ast.Attribute(_, name) if _writes_in_torch(name):
                    self._changes.values = True
                case ast.Subscript(container, _, ast.Store() | ast.Del()):
                    self._of_item_assignment(scope.object(container))
                case ast.AugAssign(target) if not is_immutable(scope.object(target)):
                    self._changes.assume_anything()
                case ast.Assert() if is_traced:
                    self._changes.temporaries = True
                case ast.Expr(ast.Call(callee)) if scope.object(callee) is LOST and not _is_super(callee):
                    # A call whose result is dropped is there for what it changes.
                    self._changes.assume_anything()
                case ast.Await():
                    self._changes.assume_anything()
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
            self._changes.assume_anything()
        elif is_library(home_of(function)):
            self._of_library(function, receiver)
        elif type(function) is not FunctionType:
            if not (_is_exception_class(function)):
                self._changes.assume_anything()
        elif (key := (function.__code__, id(receiver))) not in self._followed:
            self._followed.add(key)
            definition = self._sources.definition(function.__code__)
            if definition is None or len(self._followed) > _MOST_FUNCTIONS:
                self._changes.assume_anything()
            else:
                body = definition.body if isinstance(definition.body, list) else [definition.body]
                self.of_code(body, Scope.of_function(function, receiver), is_traced=False)

    def of_resuming(self, generator: FunctionType, *, by_exception: bool) -> None:
        """Add what a generator does after it has yielded, as a fixture or as a context manager."""
        definition, scope = self._sources.definition(generator.__code__), Scope.of_function(generator)
        if definition is None:
            self._changes.assume_anything()
            return
        for node in ast.walk(definition):
            if isinstance(node, ast.Global | ast.Nonlocal | ast.YieldFrom):
                self._changes.assume_anything()
            elif isinstance(node, ast.Yield):
                around = statements_at(definition, start_of(node))
                self.of_unwinding(around, scope, is_traced=False)
                if not by_exception:
                    self.of_code(_statements_after(node, definition), scope, is_traced=False)

    def _of_item_assignment(self, container: object) -> None:
        if home_of(container) != "os":
            self._changes.bindings = True
            self._changes.values |= type(container) not in CONTAINERS

    def _of_call(self, call: ast.Call, scope: Scope) -> None:
        callee = scope.object(call.func)
        match call.func:
            case ast.Attribute(_, name) if _is_super(call.func):
                for method in _methods_named(name, next(iter(scope.private.values()), LOST)):
                    self.of_calling(method)
            case ast.Attribute(owner, name) if callee is LOST and not _is_user_object(scope.object(owner)):
                # The owner is the result of something else, as in `(a - b).abs().max()`.
                if not _only_reads(name):
                    self._changes.assume_anything()
            case _:
                self.of_calling(callee)
        self._of_patching(call, callee)
        is_ufunc = type(callee) in loaded_types("numpy", "ufunc")
        if (is_ufunc and len(call.args) > callee.nin) or any(
            keyword.arg in _WRITING_KEYWORDS for keyword in call.keywords
        ):
            self._changes.values = True
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            if type(passed := scope.object(argument)) in (FunctionType, MethodType):
                self.of_calling(passed)

    def _of_patching(self, call: ast.expr, callee: object) -> None:
        """Add the names that `mock.patch("a.b")` or `setattr(a, "b", c)` binds, which may be a function's."""
        if callee is setattr or home_of(callee).startswith(_BINDING_MODULES):
            texts = [node.value for node in ast.walk(call) if isinstance(node, ast.Constant)]
            self._changes.names.update(text.rpartition(".")[2] for text in texts if isinstance(text, str))

    def _of_library(self, function: Any, receiver: object) -> None:
        home, name = home_of(function), getattr(function, "__name__", None)
        if type(function) is FunctionType and "__wrapped__" in vars(function):
            # A library's decorator, such as `torch.no_grad()`, may hold the user's function.
            inner = vars(function)["__wrapped__"]
            self.of_calling(inner if receiver is LOST else MethodType(inner, receiver))
        if home.startswith(_BINDING_MODULES) or name in _BINDERS:
            self._changes.bindings = True
        elif is_runner(home):
            return
        elif type(receiver) in CONTAINERS:
            self._changes.bindings |= name not in _READING_METHODS
        elif home.startswith("torch") and receiver is not LOST and not is_plain_array(receiver):
            if name not in _HARMLESS_METHODS and not home.startswith("torch.testing"):
                self._changes.assume_anything()
        elif name is None or name in _WRITERS or _writes_in_torch(name) or home.startswith(_WRITING_MODULES):
            self._changes.assume_anything()

    def _of_exit(self, manager: ast.expr, scope: Scope) -> None:
        """Add the changes of leaving a `with` block."""
        is_made_here = isinstance(manager, ast.Call)
        source = scope.object(manager.func if isinstance(manager, ast.Call) else manager)
        function = source.__func__ if type(source) is MethodType else source
        if source is LOST:
            self._changes.assume_anything()
        elif home_of(function) == "contextlib" and type(function) is FunctionType:
            generator = vars(function)["__wrapped__"]
            if is_library(home_of(generator)):
                self._of_library(generator, LOST)
            elif type(generator) is FunctionType:
                self.of_resuming(generator, by_exception=True)
            else:
                self._changes.assume_anything()
        elif is_library(home_of(function)):
            self._of_patching(manager, function)
            self._of_library(function if hasattr(function, "__name__") else type(function), LOST)
        elif issubclass(type(source), type) == is_made_here:
            self.of_calling(attribute_of(source, "__exit__"))
        else:
            self._changes.assume_anything()


def _writes_in_torch(name: str) -> bool:
    """Whether a name is like `mul_`, `__imul__` or `__setitem__`."""
    if name.startswith("__"):
        return name.startswith(("__i", "__set")) and name not in ("__init__", "__iter__")
    return name.endswith("_")


def _only_reads(method: str) -> bool:
    """Whether arrays or strings have a method of this name, which leaves them as they are."""
    kinds = (str, *loaded_types("torch", "Tensor"), *loaded_types("numpy", "ndarray"))
    return method not in _WRITERS and any(hasattr(kind, method) for kind in kinds)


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
