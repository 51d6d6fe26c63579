"""The libraries that only some formats need."""

import importlib
from typing import Any

from tensorclose._base.torch_release import is_too_old
from tensorclose._checkpoints.trouble import Unreadable


def library_of_extra(module: str, extra: str, format_name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        problem = f"this is {format_name}, and reading it needs {module}: pip install 'tensorclose[{extra}]'"
        raise Unreadable(problem) from None


def supported_torch_or_none() -> Any:
    """torch, or None if it is missing or too old."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return None if is_too_old() else torch
