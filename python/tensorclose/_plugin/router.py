"""What happens in place of a rerouted function."""

from __future__ import annotations

import functools
from time import perf_counter
from typing import Any, NamedTuple

from tensorclose._base.text import printable
from tensorclose._plugin.calls import RoutedCall
from tensorclose._plugin.ledger import Ledger, Topic
from tensorclose._plugin.patching import Function

__tracebackhide__ = True

# The attribute in which an exception has its sections. Not its notes, which `pytest.raises(match=...)` reads.
_SECTIONS = "_tensorclose_sections"


def sections_of(error: BaseException) -> list[list[str]] | None:
    """The lines of each section, or None for an exception that has not been looked at."""
    return vars(error).get(_SECTIONS)


def set_sections(error: BaseException, sections: list[list[str]]) -> None:
    # Not `setattr`, which a frozen dataclass refuses.
    vars(error)[_SECTIONS] = sections


class RoutedFailure(NamedTuple):
    """What is kept of a failure, for a library such as chex that raises anew with only its text."""

    message: str
    explanation: list[str]

    def is_quoted_in(self, error: BaseException) -> bool:
        # A message of the caller's own may be a few words, which another error has by chance.
        is_distinct = self.message.count("\n") >= 2
        return is_distinct and " ".join(self.message.split()) in " ".join(message_of(error).split())


def message_of(error: BaseException) -> str:
    """The text that an exception was given. Its own `__str__` may be the user's code."""
    return " ".join(argument for argument in error.args if type(argument) is str)


class Router:
    def __init__(self, ledger: Ledger, *, verify: bool, audit: bool) -> None:
        self._ledger, self._audits = ledger, audit
        self._decide = self._verify if verify else self._route
        self.last_failure: RoutedFailure | None = None

    def wrap(self, kind: type[RoutedCall], original: Function) -> Function:
        @functools.wraps(original)
        def rerouted(*args: Any, **kwargs: Any) -> None:
            start = perf_counter()
            try:
                call = kind(*args, **kwargs)
            except Exception:
                call = None
            if call is None:
                # The original knows these arguments, or has its own words for what is wrong.
                self._ledger.count("calls")
                self._ledger.count("left to the originals")
                return original(*args, **kwargs)
            try:
                self._decide(call, original, start)
            except AssertionError as error:
                [lines] = sections_of(error) or [[]]
                self.last_failure = RoutedFailure(message_of(error), lines) if lines else None
                raise
            if self._audits:
                self._audit(call)
            return None

        return rerouted

    def _route(self, call: RoutedCall, original: Function, start: float) -> None:
        try:
            if not _by_tensorclose(call):
                self._ledger.count("left to the originals")
                _by_original(call, original)
        finally:
            self._ledger.count("calls", perf_counter() - start)

    def _verify(self, call: RoutedCall, original: Function, start: float) -> None:
        explanation: list[str] = []
        try:
            ours = _outcome(None) if _by_tensorclose(call) else None
        except Exception as error:
            ours, [explanation] = _outcome(error), sections_of(error) or [[]]
        middle = perf_counter()
        self._ledger.count("calls", middle - start)
        try:
            _by_original(call, original, explanation)
        except Exception as error:
            self._settle(ours, _outcome(error), middle)
            raise
        self._settle(ours, _outcome(None), middle)

    def _settle(self, ours: str | None, theirs: str, start: float) -> None:
        if ours is None:
            self._ledger.count("left to the originals")
            return
        self._ledger.count("verified", perf_counter() - start)
        if ours != theirs:
            self._ledger.remark(Topic.DISAGREEMENT, 0, _contrast(ours, theirs))

    def _audit(self, call: RoutedCall) -> None:
        from tensorclose._plugin.audit import audit

        try:
            for remark in audit(*call.as_close_arguments()):
                self._ledger.remark(*remark)
        except Exception:
            self._ledger.count("not audited")


def _by_tensorclose(call: RoutedCall) -> bool:
    try:
        return call.by_tensorclose()
    except Exception as error:
        set_sections(error, [vars(error).pop("__notes__", [])])
        raise


def _by_original(call: RoutedCall, original: Function, explanation: list[str] | None = None) -> None:
    try:
        call.by_original(original)
    except AssertionError as error:
        set_sections(error, [explanation or call.explanation()])
        raise


def _outcome(error: Exception | None) -> str:
    return "passes" if error is None else f"raises {type(error).__name__}: {error}"


def _contrast(ours: str, theirs: str) -> str:
    """The two outcomes, each by the first line in which they differ."""
    lines = [[*filter(None, outcome.splitlines()), "says no more"] for outcome in (ours, theirs)]
    one, other = next((pair for pair in zip(*lines, strict=False) if pair[0] != pair[1]), (ours, theirs))
    return f"tensorclose: {printable(one)} | original: {printable(other)}"
