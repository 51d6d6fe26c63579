"""How a reader refuses a file: in one line, and in our own words."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.text import printable

# In characters. A longer text loses its middle.
LONGEST_PATH, LONGEST_CAUSE = 1000, 400
_LFS_POINTER, _LFS_POINTER_BYTES = re.compile(rb"version \S*git-lfs"), 256


class Trouble(Exception):
    """One line that names a file, and why it cannot be compared or written."""

    def __init__(self, path: object, cause: str, *, is_unreadable: bool = False) -> None:
        self.path, self.is_unreadable = Path(str(path)), is_unreadable
        super().__init__(f"{printable(str(path), LONGEST_PATH)}: {printable(cause, LONGEST_CAUSE)}")


class Refusal(Exception):
    """A cause of trouble, to which `blaming` adds the name of the file."""


class Unreadable(Refusal):
    """The cause for a file that need not be damaged: it is foreign, a program, or needs an extra."""


def named_twice(name: str) -> Refusal:
    return Refusal(f"two entries have the name {name}")


def check_holds_data(path: Path) -> None:
    """Refuse what is not a regular file, or only stands in for one."""
    # Opening a pipe could wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        raise Trouble(path, "not a regular file")
    with path.open("rb") as file:
        if _LFS_POINTER.match(file.read(_LFS_POINTER_BYTES)):
            raise Trouble(path, "this is a Git LFS pointer, not the data: run `git lfs pull`")


def cause_of(error: Exception) -> str:
    """The words for an exception. One that nobody foresaw is called that, and not damage."""
    if isinstance(error, Refusal | ErrorMeta):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    first_line, _, _ = str(error).strip().partition("\n")
    return f"unexpected {type(error).__name__}: {first_line}"


@contextmanager
def blaming(path: Path, preface: str = "") -> Iterator[None]:
    """Turn any exception into trouble with this file, unless it names a file already."""
    try:
        yield
    except Trouble:
        raise
    except Exception as error:
        raise Trouble(path, preface + cause_of(error), is_unreadable=isinstance(error, Unreadable)) from None


@contextmanager
def parsing(cause: str) -> Iterator[None]:
    """Replace what a library's parser raises with our own cause. The system's errors keep theirs."""
    try:
        yield
    except (Refusal, Trouble, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Refusal(cause) from None
