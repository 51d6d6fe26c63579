"""Holds the operands, as they are now, against the text that was made of them at the failure.

This needs no reading of code, so it catches what `effects` cannot see. It only ever removes a section.
"""

from __future__ import annotations

import math
import re
from typing import Any

from tensorclose._plugin.explaining.comparison import Comparison

# What follows the elements, such as the dtype, depends on settings that a test may have put back.
_AFTER_ELEMENTS = re.compile(r",\s+\w+=|\)$")
# pytest cuts the middle out of a long text. It keeps a little more than this of the elements at each end.
_START, _END = 100, 30
_COUNT = re.compile(r"Mismatched elements: (\d+) / (\d+)")
_THEIR_GREATEST = re.compile(r"Max absolute difference among violations: ([\d.e+-]+)\n")
# NumPy 1 takes it over all elements, those within the tolerance too.
_THEIR_GREATEST_OF_ALL = re.compile(r"Max absolute difference: ([\d.e+-]+)\n")
_OUR_GREATEST = re.compile(r"Greatest absolute difference: (\S+)")


def is_shown_in(message: str, array: Any) -> bool:
    """Whether the message of a rewritten `assert` shows an array with the elements that it has now."""
    elements = _AFTER_ELEMENTS.split(repr(array), maxsplit=1)[0]
    return all(end.replace("\n", "\\n") in message for end in (elements[:_START], elements[-_END:]))


def agrees_with_torch(theirs: str, ours: str, comparison: Comparison) -> bool:
    """Our message is torch's, with the item, the figures and the tolerances."""
    return all(line in theirs for line in ours.splitlines())


def agrees_with_numpy(theirs: str, ours: str, comparison: Comparison) -> bool:
    """Whether both have the same count and greatest difference, as far as NumPy's message has them."""
    if (counts := _COUNT.findall(theirs)) and _COUNT.findall(ours)[:1] != counts[-1:]:
        return False
    if greatest := _THEIR_GREATEST_OF_ALL.findall(theirs):
        ours = str(comparison._replace(options={"rtol": 0, "atol": 0, "equal_nan": True}).failure())
    else:
        greatest = _THEIR_GREATEST.findall(theirs)
    # NumPy subtracts in the operands' dtype, which may have three digits.
    pairs = zip(greatest[-1:], _OUR_GREATEST.findall(ours), strict=False)
    return all(math.isclose(float(one), float(other), rel_tol=0.01) for one, other in pairs)
