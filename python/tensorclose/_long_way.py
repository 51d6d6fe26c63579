"""The whole comparison, for whatever the shortcut did not find close."""

from typing import Any

from tensorclose._errors import ErrorMeta, Message
from tensorclose._pairs import pair_types_for
from tensorclose._walk import Walk, failure_of, gather_pairs

__tracebackhide__ = True


def first_failure(
    actual: object, expected: object, options: dict[str, Any], msg: Message
) -> tuple[ErrorMeta | None, Message]:
    """The failure to raise, and the caller's `msg` if that applies to it."""
    pairs = gather_pairs(Walk(pair_types_for, options).leaves(actual, expected))
    if isinstance(pairs, ErrorMeta):
        return pairs, None
    return next(filter(None, map(failure_of, pairs)), None), msg
