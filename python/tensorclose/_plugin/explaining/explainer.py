"""The explanations for one failed test."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from tensorclose._base.errors import notes_are_wanted
from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.aftermath import changes_since
from tensorclose._plugin.explaining.assertions import explain_assertion
from tensorclose._plugin.explaining.conditions import explain_condition
from tensorclose._plugin.explaining.source import Sources, Stop, stops_of
from tensorclose._plugin.origins import is_library
from tensorclose._plugin.router import EXPLANATIONS, RoutedFailure, message_of


class Explainer:
    """Explains the exception of one report.

    Args:
        routed: The last failure of a rerouted function in this test, whether or not it was caught.
        finalized: For a failure in a fixture's teardown, the functions of the test's fixtures.
    """

    def __init__(
        self, sources: Sources, routed: RoutedFailure | None, finalized: Iterable[Any] | None
    ) -> None:
        self._sources, self._routed, self._finalized = sources, routed, finalized

    def explanations(self, error: BaseException) -> list[list[str]]:
        """Those of an exception, and of all that its traceback shows with it."""
        shown_errors = list(_with_earlier(error))
        found = [lines for each, stops in shown_errors for lines in self._of_one(each, stops)]
        if not found and self._routed and any(self._routed.is_quoted_in(each) for each, _ in shown_errors):
            return [self._routed.explanation]
        return found

    def _of_one(self, error: BaseException, stops: list[Stop]) -> list[list[str]]:
        if EXPLANATIONS not in vars(error) and stops and issubclass(type(error), AssertionError):
            # A fixture of a wide scope fails each later test with this same exception.
            vars(error)[EXPLANATIONS] = self._read(error, stops) if notes_are_wanted() else []
        return list(filter(None, vars(error).get(EXPLANATIONS, [])))

    def _read(self, error: BaseException, stops: list[Stop]) -> list[list[str]]:
        with contextlib.ExitStack() as quiet:
            # A suite may have turned warnings into errors.
            quiet.enter_context(warnings.catch_warnings(action="ignore"))
            for errstate in loaded_types("numpy", "errstate"):
                quiet.enter_context(errstate(all="ignore"))
            changes = changes_since(stops, self._sources, self._finalized)
            return [
                *explain_condition(stops, self._sources, changes),
                *explain_assertion(stops, message_of(error), changes),
            ]


def _with_earlier(error: BaseException) -> Iterator[tuple[BaseException, list[Stop]]]:
    """Each exception that a report shows, with the frames that have unwound since it was raised.

    There are none for one that was caught and kept, since any code may have run after it.
    """
    pending, seen = [(error, list(stops_of(error.__traceback__)))], set()
    while pending:
        error, stops = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error, stops
        earlier = error.__cause__ if error.__suppress_context__ else error.__context__
        if earlier is not None:
            pending.append((earlier, _joined(stops, earlier) if earlier is error.__context__ else []))
        if isinstance(error, BaseExceptionGroup):
            pending += [(member, []) for member in reversed(error.exceptions)]


def _joined(outer: list[Stop], handled: BaseException) -> list[Stop]:
    """The frames of an exception, under those of the one that was raised while it was being handled."""
    inner = list(stops_of(handled.__traceback__))
    # What a library has caught is a step of its own, such as NumPy's comparison of the imaginary parts.
    if not inner or is_library(inner[0].module):
        return []
    catchers = [place for place, stop in enumerate(outer) if stop.frame is inner[0].frame]
    return [*outer[: catchers[-1]], *inner] if catchers else []
