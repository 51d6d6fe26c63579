"""What an expression was worth when it was evaluated. Values are only looked up, and nothing is called."""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import (
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any

from tensorclose._plugin.explaining.attributes import LOST, attribute_of
from tensorclose._plugin.explaining.changes import MUTABLE_BUILTINS, Changes
from tensorclose._plugin.explaining.operands import is_number


@dataclass
class Scope:
    # The variables that no other function can bind, and all the others.
    private: Mapping[str, Any]
    shared: Mapping[str, Any]
    changes: Changes = field(default_factory=Changes)
    # The parts of a statement whose values were kept when it ran.
    kept: Mapping[ast.AST, Any] = field(default_factory=dict)

    @classmethod
    def of_frame(cls, frame: FrameType) -> Scope:
        code, values = frame.f_code, dict(frame.f_locals)
        cells = {name: values.get(name, LOST) for name in (*code.co_cellvars, *code.co_freevars)}
        private = {name: values.get(name, LOST) for name in code.co_varnames if name not in cells}
        return cls(private, ChainMap(cells, values, frame.f_globals, frame.f_builtins))

    @classmethod
    def of_function(cls, function: FunctionType, receiver: object = LOST) -> Scope:
        """The scope of a call that has ended. Of its locals, only a method's `self` is known."""
        code = function.__code__
        private = dict.fromkeys((*code.co_varnames, *code.co_cellvars), LOST)
        if code.co_argcount:
            private[code.co_varnames[0]] = receiver
        cells = dict.fromkeys(code.co_freevars, LOST)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                cells[name] = cell.cell_contents
        return cls(private, ChainMap(cells, function.__globals__, vars(builtins)))

    def value(self, node: ast.AST) -> Any:
        """The value as it was, or LOST if it is gone or may have changed."""
        value = self.object(node)
        # A list that is written out in the statement is in nobody else's hands.
        parts = value if isinstance(node, ast.List) and value is not LOST else [value]
        return value if all(map(self.changes.leaves_intact, parts)) else LOST

    def object(self, node: ast.AST) -> Any:
        """The object that the expression gave, whatever has been written into it since, or LOST."""
        if node in self.kept:
            return self.kept[node]
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp() | ast.BinOp() if all(map(_is_arithmetic, ast.walk(node))):
                # Such as `2**-10`, which Python's compiler takes for a constant too.
                with contextlib.suppress(ArithmeticError, TypeError, ValueError):
                    return eval(compile(ast.Expression(node), "<constant>", "eval"))
            case ast.Name(name) | ast.NamedExpr(ast.Name(name)) if name not in self.changes.variables:
                if name in self.private:
                    return self.private[name]
                return self._if_still_bound(name, self.shared.get(name, LOST))
            case ast.Attribute(owner, name) if name not in self.changes.variables:
                return self._if_still_bound(name, attribute_of(self.object(owner), name))
            case ast.Subscript(container, key):
                return _item_of(self.value(container), self.value(key))
            case ast.List(elements) | ast.Tuple(elements):
                items = [self.value(element) for element in elements]
                if all(item is not LOST for item in items):
                    return items if isinstance(node, ast.List) else tuple(items)
        return LOST

    def _if_still_bound(self, name: str, value: Any) -> Any:
        """Code that we cannot follow may rebind any data, but is trusted to leave the imports alone."""
        if name in self.changes.attributes:
            return LOST
        is_import = type(value) is ModuleType or (callable(value) and type(value) is not MethodType)
        return value if is_import or not self.changes.may_rebind else LOST


def _is_arithmetic(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant | ast.UnaryOp | ast.BinOp | ast.unaryop | ast.operator)


def _item_of(container: Any, key: Any) -> Any:
    if type(container) in (*MUTABLE_BUILTINS, tuple) and (type(key) is str or is_number(key)):
        with contextlib.suppress(LookupError, TypeError):
            return container[key]
    return LOST
