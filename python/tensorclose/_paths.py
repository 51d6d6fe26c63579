"""Paths as people read and match them: `layers.3.weight`."""

from tensorclose._errors import Path
from tensorclose._libraries import is_array

_LONGEST = 120


def without_arrays(path: Path) -> Path:
    """An optimizer's state is keyed by tensors, which a path must neither print nor keep alive."""
    return tuple(f"<{type(key).__name__} {tuple(key.shape)}>" if is_array(key) else key for key in path)


def dotted(path: Path) -> str:
    return ".".join(map(str, without_arrays(path)))


def printable(text: str, longest: int = _LONGEST) -> str:
    """One line of plain text, in which no escape code or control character acts."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}...{text[-longest // 2 :]}"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def name_of(path: Path) -> str:
    return printable(dotted(path)) if path else "(input)"
