"""Finds the syntax that a frame or a function was compiled from."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
from collections.abc import Iterator
from io import FileIO
from os import fstat
from time import time
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from tensorclose._plugin.origins import module_of

Position = tuple[int, int]
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class TracebackEntry(NamedTuple):
    """One entry of a traceback: a frame, and the instruction at which the exception passed through it."""

    frame: FrameType
    offset: int

    @property
    def code(self) -> CodeType:
        return self.frame.f_code

    @property
    def module(self) -> str:
        return module_of(self.frame)

    @property
    def raises(self) -> bool:
        """Whether the instruction is that of a `raise` or an `assert`, and not, say, a call."""
        return dis.opname[self.code.co_code[self.offset]] == "RAISE_VARARGS"

    @property
    def is_in_expression(self) -> bool:
        """Whether the frame is that of a lambda or a comprehension, which holds no statement."""
        return self.code.co_name.startswith("<") and self.code.co_name != "<module>"

    @property
    def span(self) -> tuple[int | None, ...]:
        """The first line, last line, first column and last column. Each instruction has two bytes."""
        return next(itertools.islice(self.code.co_positions(), self.offset // 2, None))


def entries_of(traceback: TracebackType | None) -> Iterator[TracebackEntry]:
    while traceback is not None:
        yield TracebackEntry(traceback.tb_frame, traceback.tb_lasti)
        traceback = traceback.tb_next


def start_of(node: ast.stmt | ast.expr) -> Position:
    return node.lineno, node.col_offset


def end_of(node: ast.stmt | ast.expr) -> Position:
    return node.end_lineno or 0, node.end_col_offset or 0


class Sources:
    """The files of a run. One that was edited after the run began may not be what Python has loaded."""

    def __init__(self, began: float) -> None:
        self._began = began

    def statements_around(self, entry: TracebackEntry) -> list[ast.stmt]:
        """The statements of the frame's function that hold the instruction, outermost first, if known."""
        line, _, column, _ = entry.span
        tree = self._tree(entry.code)
        return [] if tree is None or line is None or column is None else statements_at(tree, (line, column))

    def definition(self, code: CodeType) -> Definition | None:
        tree = self._tree(code)
        found = _definitions_in(tree).get((code.co_name, code.co_firstlineno), []) if tree else []
        return found[0] if len(found) == 1 else None

    def rebindable_names(self, code: CodeType) -> set[str]:
        """The variables that some function of the same file declares `global` or `nonlocal`."""
        nodes = ast.walk(tree) if (tree := self._tree(code)) else ()
        return {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}

    def _tree(self, code: CodeType) -> ast.Module | None:
        try:
            # Not through `open` or `Path`, which the test's mocks may still stand in for.
            with FileIO(code.co_filename) as file:
                # A time in the future comes from another machine's clock, and not from an edit.
                is_edited = self._began < fstat(file.fileno()).st_mtime <= time()
                return None if is_edited else _parsed(file.readall())
        except (OSError, SyntaxError, ValueError):
            return None


def statements_at(root: ast.AST, position: Position) -> list[ast.stmt]:
    """The statements that hold a position, from the body of the innermost function inwards."""
    found: list[ast.stmt] = []
    while inner := [each for each in _statements_in(root) if start_of(each) <= position < end_of(each)]:
        root = inner[0]
        found = [] if isinstance(root, Definition | ast.ClassDef) else [*found, root]
    return found


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


@functools.lru_cache(maxsize=16)
def _parsed(source: bytes) -> ast.Module:
    return ast.parse(source)


@functools.lru_cache(maxsize=16)
def _definitions_in(tree: ast.Module) -> dict[tuple[str, int], list[Definition]]:
    """By the name and first line that their code has, which is the line of the first decorator."""
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, line), []).append(node)
    return found
