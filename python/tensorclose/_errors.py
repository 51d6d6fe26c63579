"""Failures as data, and the exceptions that they become at the last step."""

import os
from collections.abc import Callable, Iterable
from typing import Any

Path = tuple[Any, ...]
Message = str | Callable[[str], str] | None


class UnsupportedInputs(Exception):
    """Raised by a pair's constructor to leave the inputs to the next kind of pair.

    If none takes them, the argument, where there is one, tells the user why.
    """


class ErrorMeta(Exception):
    """A failure that knows where it lies, and that `to_error` turns into the user's exception."""

    def __init__(
        self, type: type[Exception], msg: str, *, id: Path = (), notes: Iterable[str] = (), status: str = ""
    ) -> None:
        super().__init__(type, msg)
        self.type = type
        self.msg = msg
        self.id = id
        self.notes = list(notes)
        # The word for it in a report, where it is not about values.
        self.status = status

    def __str__(self) -> str:
        return f"{self.msg}\n\nThe failure occurred for item {subscripts(self.id)}" if self.id else self.msg

    def to_error(self, msg: Message = None) -> Exception:
        """The exception to raise. A string replaces its message, and a callable rewrites it."""
        if isinstance(msg, str):
            # No notes: `pytest.raises(match=...)` reads them too, and the caller chose the text.
            return self.type(msg)
        error = self.type(msg(str(self)) if callable(msg) else str(self))
        if notes_are_wanted():
            for note in self.notes:
                error.add_note(note)
        return error

    def detached(self) -> "ErrorMeta":
        """Drops the frames that this was raised through, and with them the tensors that they hold."""
        self.__cause__ = self.__context__ = None
        return self.with_traceback(None)


def notes_are_wanted() -> bool:
    return os.environ.get("TENSORCLOSE_NOTES") != "0"


def subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)


def unexpected(actual: object, expected: object, path: Path, cause: Exception) -> RuntimeError:
    # Types only: printing a value that has just broken the comparison could crash.
    place = f" at item {subscripts(path)}" if path else ""
    return RuntimeError(
        f"Comparing {type(actual).__name__} with {type(expected).__name__}{place} raised an "
        f"unexpected exception, {type(cause).__name__}: {cause}"
    )
