"""The explanations for one failed test."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import ModuleType, NoneType
from typing import Any

from tensorclose._base.errors import notes_are_wanted
from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.aftermath import changes_since
from tensorclose._plugin.explaining.assertions import explain_assertion
from tensorclose._plugin.explaining.conditions import explain_condition
from tensorclose._plugin.explaining.source import Sources, TracebackEntry, entries_of
from tensorclose._plugin.origins import is_library
from tensorclose._plugin.router import RoutedFailure, message_of, sections_of, set_sections


class Explainer:
    """Explains the exception of one report.

    Args:
        routed: The last failure of a rerouted function in this test, whether or not it was caught.
        fixtures: The functions of the test's fixtures.
        in_teardown: Whether the report is that of the fixtures' teardown.
    """

    def __init__(
        self, sources: Sources, routed: RoutedFailure | None, fixtures: Sequence[Any], *, in_teardown: bool
    ) -> None:
        self._sources, self._routed = sources, routed
        self._fixtures, self._in_teardown = fixtures, in_teardown

    def explanations(self, error: BaseException) -> list[list[str]]:
        """Those of an exception, and of all that its traceback shows with it."""
        shown_errors = list(_with_earlier(error))
        found = [lines for each, entries in shown_errors for lines in self._of_one(each, entries)]
        if not found and self._routed and any(self._routed.is_quoted_in(each) for each, _ in shown_errors):
            return [self._routed.explanation]
        return found

    def _of_one(self, error: BaseException, entries: list[TracebackEntry]) -> list[list[str]]:
        if sections_of(error) is None and entries and issubclass(type(error), AssertionError):
            # A fixture of a wide scope fails each later test with this same exception.
            set_sections(
                error, self._read(error, entries) if notes_are_wanted() and not _is_a_library_mocked() else []
            )
        return list(filter(None, sections_of(error) or []))

    def _read(self, error: BaseException, entries: list[TracebackEntry]) -> list[list[str]]:
        with contextlib.ExitStack() as quiet:
            # A suite may have turned warnings into errors.
            quiet.enter_context(warnings.catch_warnings(action="ignore"))
            for errstate in loaded_types("numpy", "errstate"):
                quiet.enter_context(errstate(all="ignore"))
            # A fixture's mode is still active, and is the user's code.
            for without_modes in loaded_types("torch._C", "DisableTorchFunction", "_DisableTorchDispatch"):
                quiet.enter_context(without_modes())
            changes = changes_since(entries, self._sources, self._fixtures, self._in_teardown)
            return [
                *explain_condition(entries, self._sources, message_of(error), changes),
                *explain_assertion(entries, message_of(error), changes),
            ]


def _is_a_library_mocked() -> bool:
    return not all(
        issubclass(type(sys.modules.get(name)), ModuleType | NoneType) for name in ("numpy", "torch")
    )


def _with_earlier(error: BaseException) -> Iterator[tuple[BaseException, list[TracebackEntry]]]:
    """Each exception that a report shows, with the frames that have unwound since it was raised.

    There are none for one that was caught and kept, since any code may have run after it.
    """
    pending, seen = [(error, list(entries_of(error.__traceback__)))], set()
    while pending:
        error, entries = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error, entries
        earlier = error.__cause__ if error.__suppress_context__ else error.__context__
        if earlier is not None:
            pending.append((earlier, _joined(entries, earlier) if earlier is error.__context__ else []))
        if isinstance(error, BaseExceptionGroup):
            pending += [(member, []) for member in reversed(error.exceptions)]


def _joined(outer: list[TracebackEntry], handled: BaseException) -> list[TracebackEntry]:
    """The frames of an exception, under those of the one that was raised while it was being handled."""
    inner = list(entries_of(handled.__traceback__))
    # What a library has caught is a step of its own, such as NumPy's comparison of the imaginary parts.
    if not inner or is_library(inner[0].module):
        return []
    catchers = [place for place, entry in enumerate(outer) if entry.frame is inner[0].frame]
    return [*outer[: catchers[-1]], *inner] if catchers else []
