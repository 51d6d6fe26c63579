"""The code that has run between a failure and its report, and may have changed the operands."""

from __future__ import annotations

import ast
import inspect
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from tensorclose._plugin.explaining import library_effects
from tensorclose._plugin.explaining.attributes import LOST, attribute_of
from tensorclose._plugin.explaining.changes import Changes
from tensorclose._plugin.explaining.effects import Effects
from tensorclose._plugin.explaining.scope import Scope
from tensorclose._plugin.explaining.source import Sources, TracebackEntry
from tensorclose._plugin.explaining.teardowns import add_fixtures, add_test_case
from tensorclose._plugin.origins import home_of, is_library


def changes_since(
    entries: Sequence[TracebackEntry], sources: Sources, fixtures: Sequence[Any], in_teardown: bool
) -> Changes:
    """What may have changed since an exception was raised through these frames.

    Args:
        fixtures: The functions of the test's fixtures.
        in_teardown: Whether one of those has failed in its teardown, after which the others have run.
    """
    changes = Changes()
    effects = Effects(sources, changes)
    # A subtest is reported while its test is still running.
    running = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    entries = _below_pytest(entries)
    for entry, inner in zip(entries, [*entries[1:], None], strict=True):
        if is_library(entry.module):
            _add_library_frame(entry, changes)
        elif inner and entry.raises and not _is_raised_at_once(entry, inner, sources):
            # It was caught and kept, and the test went on.
            changes.variables.update(inner.code.co_varnames)
            changes.overwrites_temporaries = True
            changes.assume_anything()
        elif inner and _awaits_a_task(entry, inner, sources):
            changes.assume_anything()
        elif not entry.is_in_expression:
            statements = sources.statements_around(entry)
            if not statements and entry.code.co_exceptiontable:
                changes.assume_anything()
            if entry.frame in running:
                statements = [each for each in statements if each.lineno >= entry.frame.f_lineno]
            effects.add_unwinding(statements, Scope.of_frame(entry.frame), is_traced=True)

    if running.isdisjoint(entry.frame for entry in entries):
        add_test_case(effects, entries, fixtures)
    if in_teardown:
        add_fixtures(effects, entries, fixtures)
    return changes


def _below_pytest(entries: Sequence[TracebackEntry]) -> Sequence[TracebackEntry]:
    """The frames inside the hook that runs the test or the fixture. Those above are the plugins'."""
    hooks = [place for place, entry in enumerate(entries) if entry.module.startswith("pluggy.")]
    return entries[max(hooks, default=-1) + 1 :]


def _add_library_frame(entry: TracebackEntry, changes: Changes) -> None:
    if entry.module == "unittest.mock":
        _add_patches(entry.frame.f_locals, changes)
    elif entry.module == "contextlib" and entry.code.co_name == "inner":
        # A context manager that decorates the function.
        generator = attribute_of(entry.frame.f_locals.get("self", LOST), "func")
        if generator is not LOST and is_library(home_of(generator)):
            library_effects.add_function(changes, generator)
        else:
            changes.assume_anything()
    elif entry.module.startswith(("concurrent.", *library_effects.UNSAFE_MODULES)):
        changes.assume_anything()


def _add_patches(variables: Mapping[str, Any], changes: Changes) -> None:
    """Add what is undone by a decorator of `unittest.mock`, whose frame has these variables."""
    if patches := getattr(variables.get("patched"), "patchings", ()):
        changes.add_attributes(
            each.attribute for patch in patches for each in (patch, *patch.additional_patchers)
        )
    elif not library_effects.is_environment(attribute_of(variables.get("self", LOST), "in_dict")):
        changes.may_rebind = True


def _awaits_a_task(entry: TracebackEntry, inner: TracebackEntry, sources: Sources) -> bool:
    """Whether a coroutine has the exception from one that it did not call, so that others may have run."""
    if not entry.code.co_flags & inner.code.co_flags & inspect.CO_COROUTINE:
        return False
    nodes = (node for statement in sources.statements_around(entry)[-1:] for node in ast.walk(statement))
    awaited = [node.value for node in nodes if isinstance(node, ast.Await)]
    return not all(
        isinstance(each, ast.Call) and ast.unparse(each.func).rpartition(".")[2] == inner.code.co_name
        for each in awaited
    )


def _is_raised_at_once(entry: TracebackEntry, inner: TracebackEntry, sources: Sources) -> bool:
    """Whether this is the `raise error` of the `except ... as error` that has just caught it."""
    around, tried = sources.statements_around(entry), sources.statements_around(inner)
    match around[-1:]:
        case [ast.Raise(ast.Name(name))] if entry.frame is inner.frame:
            return any(
                handler.name == name and any(each in around for each in handler.body)
                for statement in tried
                if isinstance(statement, ast.Try)
                for handler in statement.handlers
            )
    return False
