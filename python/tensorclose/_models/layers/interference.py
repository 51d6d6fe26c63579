"""Checks that catching a model's gradients has not changed them.

Taps copy the tensors between submodules, and checkpoints are turned off for them. That would mend a port
that writes into a tensor which the backward pass needs, or whose checkpoint gives other values the second
time. So a port that has passed is compared with itself, as it runs without taps.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tensorclose._arrays.kinds import dtype_of
from tensorclose._base.paths import KeyPath
from tensorclose._engine.report import findings_of
from tensorclose._models.copies import are_close
from tensorclose._models.layers.gradient_criteria import greatest_by_call, values_of
from tensorclose._models.layers.taps import Tap
from tensorclose._models.precise import plausible_error
from tensorclose._models.upstream import Tensors
from tensorclose._options.options import Options
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node

__tracebackhide__ = True

_CHANGED = (
    "This is actual against itself: the gradient is right only while the tensors between submodules are "
    "copied and checkpoints are off. Look for a write in place, or a checkpoint whose second run differs."
)


class Outcome(NamedTuple):
    """What one run of a model has given."""

    outputs: Tensors
    parameters: dict[KeyPath, Tap]


def changed_gradients(untapped: Outcome, tapped: Outcome) -> Iterator[Finding]:
    """The parameters whose gradients differ by more than the order of a sum can explain, last layer first."""
    # With state that was not put back, the two runs have nothing to say about each other.
    if not are_close(untapped.outputs, tapped.outputs, Options(equal_nan=True)):
        return
    # One gradient of a module may be only the rounding of a zero.
    greatest = greatest_by_call(tapped.parameters.values())
    for path, tap in reversed(tapped.parameters.items()):
        node = Node(values_of(untapped.parameters[path]), values_of(tap), path)
        atol = plausible_error(dtype_of(node.expected)) * greatest[tap.call]
        options = Options(rtol=0, atol=atol, equal_nan=True, check_device=False)
        [finding] = findings_of([ReportWalk(options).pair(node)])
        if not finding.is_close:
            yield finding.with_remarks(_CHANGED)
