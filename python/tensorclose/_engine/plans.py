"""The plan for a set of options, which is made once. pytest imports this in every run, so it is light."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorclose._native import Remembered

if TYPE_CHECKING:
    from tensorclose._engine.fast_path import Plan

__tracebackhide__ = True


def keywords_of(torchs: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
    """All options by name. `torchs` is empty, or has the values of `TORCHS_OPTIONS` in their order."""
    from tensorclose._options.table import TORCHS_OPTIONS

    return {option.name: value for option, value in zip(TORCHS_OPTIONS, torchs, strict=False)} | dict(named)


def _new_plan(torchs: tuple[Any, ...], named: Mapping[str, Any]) -> Plan:
    from tensorclose._base.errors import ErrorMeta
    from tensorclose._engine.fast_path import Plan
    from tensorclose._options.options import Options

    try:
        return Plan.of(Options(**keywords_of(torchs, named)))
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


# Takes the arguments of `keywords_of`, and raises for an invalid option.
plan_for = Remembered(_new_plan).get
