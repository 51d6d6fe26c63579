"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the target's place and permissions unless an exception is raised."""
    with temporary_beside(target) as file:
        with suppress(FileNotFoundError):
            shutil.copymode(target, file.name)
        yield file
        file.flush()
        # Or a crash of the machine could leave the new name with no content.
        os.fsync(file.fileno())
        file.close()
        os.replace(file.name, target)


@contextmanager
def temporary_beside(target: Path) -> Iterator[BinaryIO]:
    """A new file in the target's folder, which is removed at the end unless it was renamed."""
    # Not from `tempfile`, whose files only their owner can read.
    path = target.with_name(f".tensorclose-{os.urandom(8).hex()}.tmp")
    try:
        with path.open("xb") as file:
            yield file
    finally:
        path.unlink(missing_ok=True)
