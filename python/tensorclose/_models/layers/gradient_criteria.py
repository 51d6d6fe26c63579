"""What one gradient of a model is held to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch

from tensorclose._arrays.kinds import dtype_of
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.paths import KeyPath
from tensorclose._engine.report import findings_of
from tensorclose._models.layers.calls import Call
from tensorclose._models.layers.options import ACCUMULATED_ROUNDING_IN_GRADIENTS, LayerOptions
from tensorclose._models.layers.taps import Place, Tap
from tensorclose._models.walk import FOR_OUTPUTS_ONLY, GradientOptions
from tensorclose._options.tolerances import loosest
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node

__tracebackhide__ = True

# What rounding leaves of a sum that is zero, in epsilons of the module's greatest gradient.
_CANCELLED = 8


class _UnisolatedOptions(GradientOptions):
    leniency = ACCUMULATED_ROUNDING_IN_GRADIENTS


class Gradients(NamedTuple):
    """The taps of one item."""

    path: KeyPath
    actual: Tap
    expected: Tap
    baseline: Tap | None
    # Among expected's gradients of the same module's parameters.
    greatest_nearby: float


def finding_of_gradients(gradients: Gradients, options: LayerOptions, is_isolated: bool) -> Finding:
    settings = options.given | dict.fromkeys(FOR_OUTPUTS_ONLY) | {"match": "names"}
    if options.baseline is not None:
        settings["baseline"] = _baseline_at_its_path(gradients)
    as_given = (GradientOptions if is_isolated else _UnisolatedOptions)(**settings)
    node = Node(values_of(gradients.actual), values_of(gradients.expected), gradients.path)
    [finding] = findings_of([ReportWalk(_options_for(gradients, node, as_given)).pair(node)])
    if not finding.is_close and gradients.actual.gradient is None:
        return finding.with_remarks("The backward pass gives this tensor no gradient.")
    return finding


def _baseline_at_its_path(gradients: Gradients) -> object:
    if gradients.baseline is None:
        return {}
    nested: object = values_of(gradients.baseline)
    for key in reversed(gradients.path):
        nested = {key: nested}
    return nested


def _options_for(gradients: Gradients, node: Node, as_given: GradientOptions) -> GradientOptions:
    """The caller's criteria, except for a gradient that has cancelled, and where the defaults would hold."""
    dtypes, greatest = (dtype_of(node.actual), dtype_of(node.expected)), _greatest_finite(node.expected)
    if _has_cancelled(gradients, greatest) and not as_given.bitwise:
        noise = _CANCELLED * max(dtype.epsilon for dtype in dtypes) * gradients.greatest_nearby
        return as_given.with_tolerance_alone(0, max(noise, as_given.atol or 0))
    if as_given.leave_defaults_to(node.path, dtypes[1]):
        # The size of a gradient is that of the random one that was sent back, so `atol` must grow with it.
        rtol, atol = loosest(dtypes)
        return as_given.with_tolerance_alone(rtol, atol * greatest)
    return as_given


def values_of(tap: Tap) -> torch.Tensor:
    """The gradient, or zeros where there is none."""
    return (
        torch.zeros(tap.shape, dtype=tap.sample.dtype, device="cpu") if tap.gradient is None else tap.gradient
    )


def greatest_by_call(taps: Iterable[Tap]) -> dict[Call, float]:
    """The greatest magnitude among each call's gradients; 0 for any other call."""
    greatest: dict[Call, float] = defaultdict(float)
    for tap in taps:
        if tap.gradient is not None:
            greatest[tap.call] = max(greatest[tap.call], _greatest_finite(tap.gradient))
    return greatest


def _greatest_finite(tensor: torch.Tensor) -> float:
    return float(tensor.abs().nan_to_num(0, 0, 0).max())


def _has_cancelled(gradients: Gradients, greatest: float) -> bool:
    """Whether expected is only the rounding of a zero, as the gradient of the keys' bias in attention is."""
    epsilon = min(dtype_of(gradients.expected.sample).epsilon, DTYPES["float32"].epsilon)
    is_parameter = gradients.expected.place is Place.PARAMETER
    return is_parameter and 0 < greatest <= _CANCELLED * epsilon * gradients.greatest_nearby
