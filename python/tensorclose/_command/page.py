"""The web page that `--html` writes: whole or not at all, and over nothing but another page."""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tensorclose._base.text import printable
from tensorclose._checkpoints.replacing import replacing, temporary_beside
from tensorclose._checkpoints.trouble import LONGEST_PATH, Trouble, blaming
from tensorclose._command.streams import reader_has_left
from tensorclose._reports.page.document import document
from tensorclose._reports.report import Report

_ENDINGS = (".html", ".htm")
_HTML_START = re.compile(r"\s*<(!doctype\s+html|html)\b", re.IGNORECASE)
_START_BYTES = 1024
_CANNOT_WRITE = "cannot write the page: "


def page_of(title: str, report: Report, remarks: Sequence[str]) -> str:
    return document(printable(title, LONGEST_PATH), report._html(remarks))


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """Raise trouble if a page must not, or cannot, be written to this path."""
    with blaming(path, _CANNOT_WRITE):
        if path.exists() and any(map(path.samefile, inputs)):
            raise Trouble(path, "--html would overwrite this input")
        if _is_stream(path):
            return
        if path.exists() and not _is_page(path):
            raise Trouble(path, "--html would overwrite this, and it is not a web page")
        # A rename would replace a read-only file too.
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with temporary_beside(path.resolve()):
            pass


def write_page(path: Path, page: str, inputs: Sequence[Path]) -> None:
    # Again, since a file may have appeared during the comparison.
    check_destination(path, inputs)
    with blaming(path, _CANNOT_WRITE):
        if _is_stream(path):
            _send(path, page.encode())
        else:
            with replacing(path.resolve()) as file:
                file.write(page.encode())


def _is_page(file: Path) -> bool:
    if not file.is_file():
        return False
    # What is replaced is the file that a link leads to, so that file's name counts.
    if file.resolve().suffix.lower() in _ENDINGS:
        return True
    with file.open("rb") as content:
        start = content.read(_START_BYTES)
    return not start or bool(_HTML_START.match(start.decode("utf-8-sig", "replace")))


def _is_stream(path: Path) -> bool:
    """Whether a path leads to something that can be written to but not replaced, such as a pipe."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    # A path such as /dev/fd/3 can lead to a file that has no name in any folder.
    is_unnamed = not path.resolve().exists() and _is_page(path)
    is_pipe_or_device = stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode)
    return is_unnamed or is_pipe_or_device or _own_descriptor(path) is not None


def _own_descriptor(path: Path) -> int | None:
    """The descriptor of stdout or stderr, if the path leads to where that goes."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        # A stream in memory has no descriptor.
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                return stream.fileno()
    return None


def _send(path: Path, page: bytes) -> None:
    # Opening stdout anew would empty a file that it is redirected to, and write over the report.
    own = _own_descriptor(path)
    try:
        with open(path if own is None else os.dup(own), "wb") as stream:
            stream.write(page)
    except OSError as error:
        if not reader_has_left(error):
            raise
