"""A user's values and names as plain text, in which no escape code or control character acts."""

import re
from collections.abc import Callable
from typing import Any

_LONGEST_NAME = 120
# The control characters but for tab and line feed, and those that reverse the direction of writing.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str, longest: int = _LONGEST_NAME) -> str:
    """The text as one line, with its middle cut out if it is longer than `longest`."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}...{text[-longest // 2 :]}"
    return _escaped(text)


def printable_lines(text: str) -> str:
    """The whole text, with its line breaks, tabs and odd spaces."""
    return _CONTROL.sub(lambda found: _escaped(found[0]), text)


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shown(value: object, convert: Callable[[Any], str] = format) -> str:
    """The value as text. One that cannot be printed gets a stand-in, so that a mismatch never raises."""
    try:
        return convert(value)
    except Exception:
        # Python refuses to print an integer of thousands of decimal digits.
        return f"{value:#x}" if isinstance(value, int) else f"<unprintable {type(value).__name__}>"
