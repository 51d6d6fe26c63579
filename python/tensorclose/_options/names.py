"""The options that say which leaves belong together: `rename` and `match`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorclose._base.errors import ErrorMeta

WAYS_TO_MATCH = ("names", "values")


class Renaming(NamedTuple):
    """Patterns with their replacements, in the order in which they apply."""

    rules: tuple[tuple[re.Pattern[str], Any], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    def applied_to(self, name: str) -> str:
        for pattern, replacement in self.rules:
            name = pattern.sub(replacement, name)
        return name


def as_renaming(name: str, value: Any) -> Renaming:
    if isinstance(value, Renaming):
        return value
    if not isinstance(value, Mapping):
        raise ErrorMeta(TypeError, f"{name} must map patterns to replacements, but got {type(value)}.")
    return Renaming(tuple(rule_of(*entry) for entry in value.items()))


def rule_of(pattern: Any, replacement: Any) -> tuple[re.Pattern[str], Any]:
    rule = f"{pattern!r}: {replacement!r}"
    if not isinstance(getattr(pattern, "pattern", pattern), str) or not (
        isinstance(replacement, str) or callable(replacement)
    ):
        raise ErrorMeta(TypeError, f"rename must map patterns to replacements, but got {rule}.")
    try:
        compiled = re.compile(pattern)
        # This parses the replacement, whether or not anything matches.
        compiled.sub(replacement if isinstance(replacement, str) else "", "")
    except (re.error, IndexError) as error:
        raise ErrorMeta(ValueError, f"rename has the invalid rule {rule}: {error}.") from None
    return compiled, replacement


def as_way_to_match(name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in WAYS_TO_MATCH:
        raise ErrorMeta(ValueError, f"{name} must be 'names' or 'values', but got {value!r}.")
    return value
