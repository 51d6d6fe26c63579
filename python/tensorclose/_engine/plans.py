"""The plan for a set of options, which is made once. pytest imports this in every run, so it is light."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorclose._native import OptionCache

if TYPE_CHECKING:
    from tensorclose._engine.fast_path import Plan

__tracebackhide__ = True


def keywords_of(torch_options: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
    """All options by name. `torch_options` is empty, or has the values of `TORCH_OPTIONS` in their order."""
    from tensorclose._options.table import TORCH_OPTIONS

    return {option.name: value for option, value in zip(TORCH_OPTIONS, torch_options, strict=False)} | dict(
        named
    )


def _new_plan(torch_options: tuple[Any, ...], named: Mapping[str, Any]) -> Plan:
    from tensorclose._base.errors import ErrorMeta
    from tensorclose._engine.fast_path import Plan
    from tensorclose._options.options import Options

    try:
        return Plan.of(Options(**keywords_of(torch_options, named)))
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


# Takes the arguments of `keywords_of`, and raises for an invalid option.
plan_for = OptionCache(_new_plan).get
