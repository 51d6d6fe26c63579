"""What a folder holds, apart from what an operating system has left in it."""

import re
from contextlib import suppress
from pathlib import Path

_BY_THE_SYSTEM = re.compile(r"\.DS_Store|Icon\r|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier", re.IGNORECASE)
_APPLE_DOUBLE_MAGIC = b"\0\5\x16\7"


def entries_of(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not _is_by_the_system(each))


def _is_by_the_system(path: Path) -> bool:
    # `._model.safetensors` holds only the attributes that macOS keeps for its namesake.
    if path.name.startswith("._") and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(_APPLE_DOUBLE_MAGIC)) == _APPLE_DOUBLE_MAGIC
    return bool(_BY_THE_SYSTEM.fullmatch(path.name))
