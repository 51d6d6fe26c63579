"""Finds the line of the test that has made a call."""

from __future__ import annotations

import sys
from types import FrameType, FunctionType

from tensorclose._plugin.origins import is_library, is_runner, module_of


def calling_frame(test: str) -> FrameType:
    """The frame of the test, which is named as in its id. A helper's line would stand for all its callers.

    In a fixture, a thread or an import there is no such frame, and the user's outermost one serves.
    """
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame and not (frames and is_runner(module_of(frame))):
        if not is_library(module_of(frame)):
            frames.append(frame)
        frame = frame.f_back
    # Hypothesis generates a wrapper that has the test's name and first line, in a module with no file.
    frames = [each for each in frames if "__file__" in each.f_globals] or frames
    name = test.partition("[")[0].rpartition("::")[2]
    # A decorator's frame lies outside the test's, and one that makes several tests adds to their name.
    tests = [each for each in frames if name.startswith(each.f_code.co_name)]
    shown = [each for each in frames if not _hides_itself(each)]
    while not tests and len(shown) > 1 and _wraps(shown[-1], shown[-2]):
        shown.pop()
    return (tests or shown or frames or [sys._getframe()])[-1]


def _wraps(outer: FrameType, inner: FrameType) -> bool:
    """Whether a frame is a decorator's, which has the function that it calls in its closure."""
    enclosed = (outer.f_locals.get(name) for name in outer.f_code.co_freevars)
    return any(type(each) is FunctionType and each.__code__ is inner.f_code for each in enclosed)


def _hides_itself(frame: FrameType) -> bool:
    return frame.f_globals.get("__tracebackhide__") is True or "__tracebackhide__" in frame.f_code.co_varnames
