"""Compares two recordings. Nothing runs, so this needs no torch."""

from __future__ import annotations

import re

from tensorclose._models.layers.calls import ROOT
from tensorclose._models.layers.options import LayerOptions
from tensorclose._models.layers.outputs import OutputComparison
from tensorclose._models.layers.recordings import MappedOutputs
from tensorclose._reports.finding import Finding

__tracebackhide__ = True


def replayed(
    actual: MappedOutputs, expected: MappedOutputs, options: LayerOptions
) -> tuple[list[Finding], list[str]]:
    """The findings in running order, and the remarks."""
    expected.untaken = {
        name: expected.untaken[name] for name in _running_order([*actual.untaken], [*expected.untaken])
    }
    comparison = OutputComparison(actual, options, "expected", {})
    pairs_by_value = options.match == "values"
    for call, value in sorted(expected.calls(), key=lambda each: each[0] == ROOT):
        if output := comparison.add(call, value, keeps_unpaired=pairs_by_value):
            comparison.settle(output)
    if pairs_by_value:
        comparison.pair_by_value()
    comparison.check_compared(findings := comparison.findings())
    return findings, list(comparison.remarks())


def _running_order(actual: list[str], expected: list[str]) -> list[str]:
    """Expected's names. Where they are sorted, as `jax.jit` returns them, their order tells nothing."""
    if expected != sorted(expected):
        return expected
    if actual == sorted(actual):
        return sorted(expected, key=_with_numbers_by_value)
    places = {name: place for place, name in enumerate(actual)}
    return sorted(expected, key=lambda name: places.get(name, len(places)))


def _with_numbers_by_value(name: str) -> list[tuple[int, str]]:
    """A key by which `b.2` sorts before `b.10`."""
    return [(len(part) * (place % 2), part) for place, part in enumerate(re.split(r"(\d+)", name))]
