"""A comparison that was recovered from a traceback, and what the judge says of it."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._engine.assertion import first_failure
from tensorclose._engine.plans import plan_for
from tensorclose._reports.hints import EQUAL_NAN_HINT


class Comparison(NamedTuple):
    actual: Any
    expected: Any
    # Those of `assert_close` that make the rule of the function that was called.
    options: dict[str, Any]
    # What the function did to the operands, where a reader must know.
    remarks: tuple[str, ...] = ()
    takes_equal_nan: bool = False

    def failure(self) -> ErrorMeta | None:
        """The mismatch, with its notes. None if the two are close, or cannot be compared."""
        failure = self._judged()
        if failure is None or failure.type is not AssertionError:
            return None
        failure.notes = [note for note in failure.notes if self.takes_equal_nan or EQUAL_NAN_HINT not in note]
        return failure

    def is_close(self) -> bool:
        return self._judged() is None

    def _judged(self) -> ErrorMeta | None:
        plan = plan_for((), {"strict": False, "check_dtype": False, "check_device": False} | self.options)
        walked = plan.screen(self.actual, self.expected)
        return first_failure(walked, plan.options, None)[0] if walked else None
