"""What differs between the file systems of Linux, macOS and Windows."""

import os
import sys
from pathlib import Path

import pytest

# Windows forbids control characters and `<>:"|?*` in a file's name, and keeps `con` for a device.
TAKES_ANY_NAME = sys.platform != "win32"


def link_or_skip(link, target):
    """Makes a symbolic link. Windows may ask for a privilege, and Wine 8 only pretends to make one."""
    try:
        # Windows follows only a target with its own separators.
        os.symlink(Path(target), link)
    except OSError:
        if sys.platform != "win32":
            raise
    if not os.path.islink(link):
        pytest.skip("this system makes no symbolic links")


def words_for_missing(name="absent"):
    """What the system says of a file that is not there."""
    try:
        Path(__file__).parent.joinpath(name).stat()
    except OSError as error:
        return error.strerror
    raise FileExistsError(name)
