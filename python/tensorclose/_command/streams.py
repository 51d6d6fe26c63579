"""Writing to stdout and stderr, either of which may be closed, full or without a reader."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from tensorclose._base.text import printable
from tensorclose._checkpoints.trouble import cause_of

_LONGEST_TROUBLE = 2000


class CannotPrint(Exception):
    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"cannot print {what}: {cause}")


@contextmanager
def printing(what: str, stream: TextIO | None) -> Iterator[TextIO]:
    """The stream, flushed at the end. `CannotPrint` is raised if it does not take what was written."""
    # Python has no stream for a descriptor that was closed when it started.
    if stream is None:
        raise CannotPrint(what, "the stream is closed")
    try:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        yield stream
        stream.flush()
    except OSError as error:
        # Python would flush the rest again as it exits, fail, and replace our status with 120.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not reader_has_left(error):
            raise CannotPrint(what, cause_of(error)) from None


def reader_has_left(error: OSError) -> bool:
    """Whether a write failed since its reader has seen enough, as `head` does. That changes no verdict."""
    # Windows calls a pipe without a reader an invalid argument.
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)


def print_text(what: str, text: str) -> None:
    with printing(what, sys.stdout) as stdout:
        # `print` writes the line break by itself. That fails after a short write, which `python -u` ignores.
        print(text, file=stdout)


def print_trouble(cause: str) -> None:
    """Print one line of plain text on stderr. If that cannot be done, the status alone must tell."""
    line = printable(" ".join(filter(None, cause.splitlines())), _LONGEST_TROUBLE)
    with suppress(CannotPrint), printing("the trouble", sys.stderr) as stderr:
        print(f"tensorclose: {line}", file=stderr)


def flush_stderr() -> None:
    """Flush what a library has logged, so that a failure to do so is ours to report."""
    if sys.stderr is not None:
        with printing("a message", sys.stderr):
            pass
