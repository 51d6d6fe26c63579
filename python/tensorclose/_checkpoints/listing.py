"""What a folder holds, apart from what an operating system has left in it."""

import re
from pathlib import Path

# `._model.safetensors` holds only the attributes that macOS keeps for its namesake.
_BY_THE_SYSTEM = re.compile(r"\._.*|Icon\r|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier", re.IGNORECASE)


def entries_of(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not _BY_THE_SYSTEM.fullmatch(each.name))
