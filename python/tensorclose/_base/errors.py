"""Failures as data, and the exceptions that they become at the last step."""

import os
from collections.abc import Callable, Iterable
from typing import Literal

from tensorclose._base.paths import KeyPath, subscripts
from tensorclose._base.text import printable_lines
from tensorclose._base.vocabulary import Status

Message = str | Callable[[str], str] | None

_STATUS_OF_TYPE: dict[type, Status] = {AssertionError: Status.VALUES, TypeError: Status.TYPE}


class UnsupportedInputs(Exception):
    """Raised by a pair's constructor to leave the inputs to the next kind of pair.

    If none takes them, the argument, where there is one, tells the user why.
    """


class ErrorMeta(Exception):
    """A failure that knows where it lies, and that `to_error` turns into the user's exception."""

    def __init__(
        self,
        type: type[Exception],
        msg: str,
        *,
        id: KeyPath = (),
        notes: Iterable[str] = (),
        status: Status | Literal[""] = "",
    ) -> None:
        super().__init__(type, msg)
        self.type = type
        self.msg = msg
        self.id = id
        self.notes = list(notes)
        self.status = status

    @property
    def reported_status(self) -> Status:
        """The word for it in a report. Where none was given, the type of the exception decides."""
        return self.status or _STATUS_OF_TYPE.get(self.type, Status.INVALID)

    def __str__(self) -> str:
        return f"{self.msg}\n\nThe failure occurred for item {subscripts(self.id)}" if self.id else self.msg

    def to_error(self, msg: Message = None) -> Exception:
        """The exception to raise. A string replaces its message, and a callable rewrites it."""
        if isinstance(msg, str):
            return self.type(msg)
        error = self.type(msg(str(self)) if callable(msg) else str(self))
        if notes_are_wanted():
            for note in self.notes:
                error.add_note(note)
        return error

    def as_plain_text(self) -> "ErrorMeta":
        """The same failure with control characters as escapes, since messages quote the caller's values."""
        notes = map(printable_lines, self.notes)
        return ErrorMeta(self.type, printable_lines(str(self)), notes=notes, status=self.status)

    def detached(self) -> "ErrorMeta":
        """This failure without the frames that it was raised through, which hold the tensors."""
        self.__cause__ = self.__context__ = None
        return self.with_traceback(None)


def notes_are_wanted(msg: Message = None) -> bool:
    """False for a message of the caller's own, since `pytest.raises(match=...)` reads notes too."""
    return not isinstance(msg, str) and os.environ.get("TENSORCLOSE_NOTES") != "0"


def unexpected(actual: object, expected: object, path: KeyPath, cause: Exception) -> RuntimeError:
    """The error for an exception that no rule foresaw. It names types only: printing a value could crash."""
    place = f" at item {subscripts(path)}" if path else ""
    return RuntimeError(
        f"Comparing {type(actual).__name__} with {type(expected).__name__}{place} raised an "
        f"unexpected exception, {type(cause).__name__}: {cause}"
    )
