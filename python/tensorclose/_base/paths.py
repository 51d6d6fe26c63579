"""The keys that lead to a leaf, and their forms as text."""

from typing import Any

from tensorclose._base.libraries import is_array
from tensorclose._base.text import printable, shown

KeyPath = tuple[Any, ...]
# The name of a value that is a whole file.
UNNAMED = "(array)"


def without_arrays(path: KeyPath) -> KeyPath:
    """The path with a label for each key that is an array, as those of an optimizer's state are.

    A path must neither print a tensor nor keep it alive.
    """
    return tuple([f"<{type(key).__name__} {tuple(key.shape)}>" if is_array(key) else key for key in path])


def dotted(path: KeyPath) -> str:
    """The path as globs match it: `layers.3.weight`."""
    return ".".join([key if type(key) is str else shown(key, str) for key in without_arrays(path)])


def name_of(path: KeyPath) -> str:
    """The path as notes and reports show it."""
    return printable(dotted(path)) if path else "(input)"


def subscripts(path: KeyPath) -> str:
    """The path as torch's messages show it: `['layers'][3]`."""
    return "".join(f"[{shown(key, repr)}]" for key in path)
