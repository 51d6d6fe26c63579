"""What one gradient of a model is held to."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from tensorclose._arrays.kinds import dtype_of
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.paths import KeyPath
from tensorclose._engine.report import findings_of
from tensorclose._models.layers.options import TRAVELLED_BACK, LayerOptions
from tensorclose._models.layers.taps import Place, Tap
from tensorclose._models.walk import FOR_OUTPUTS_ONLY, GradientOptions
from tensorclose._options.tolerances import loosest
from tensorclose._reports.finding import Finding
from tensorclose._walk.option_walk import ReportWalk
from tensorclose._walk.walk import Node

__tracebackhide__ = True

# What rounding leaves of a sum that is zero, in epsilons of the module's greatest gradient.
_CANCELLED = 8


class _TravelledOptions(GradientOptions):
    leniency = TRAVELLED_BACK


class Gradients(NamedTuple):
    """The taps of one item."""

    path: KeyPath
    actual: Tap
    expected: Tap
    baseline: Tap | None
    # Among expected's gradients of the same module's parameters.
    greatest_nearby: float


def finding_of_gradients(gradients: Gradients, options: LayerOptions, is_isolated: bool) -> Finding:
    path, actual, expected = gradients.path, _values_of(gradients.actual), _values_of(gradients.expected)
    settings = options.given | dict.fromkeys(FOR_OUTPUTS_ONLY) | {"match": "names"}
    if options.baseline is not None:
        trusted: object = gradients.baseline and _values_of(gradients.baseline)
        for key in reversed(path):
            trusted = {key: trusted} if gradients.baseline else {}
        settings["baseline"] = trusted
    own = (GradientOptions if is_isolated else _TravelledOptions)(**settings)
    dtypes, greatest = (dtype_of(actual), dtype_of(expected)), greatest_finite(expected)
    if _has_cancelled(gradients, greatest) and not own.bitwise:
        noise = _CANCELLED * max(dtype.epsilon for dtype in dtypes) * gradients.greatest_nearby
        own = _with_tolerance_alone(own, 0, max(noise, own.atol or 0))
    elif not own.replaced(tolerances=None).names_a_criterion and not _is_in_tolerances(own, path, expected):
        # The size of a gradient is that of the random one that was sent back, so `atol` must grow with it.
        rtol, atol = loosest(dtypes)
        own = _with_tolerance_alone(own, rtol, atol * greatest)
    [finding] = findings_of([ReportWalk(own).pair(Node(actual, expected, path))])
    if not finding.is_close and gradients.actual.gradient is None:
        return finding.with_remarks("The backward pass gives this tensor no gradient.")
    return finding


def _values_of(tap: Tap) -> torch.Tensor:
    return (
        torch.zeros(tap.shape, dtype=tap.sample.dtype, device="cpu") if tap.gradient is None else tap.gradient
    )


def greatest_finite(tensor: torch.Tensor) -> float:
    return float(tensor.abs().nan_to_num(0, 0, 0).max())


def _has_cancelled(gradients: Gradients, greatest: float) -> bool:
    """Whether expected is only the rounding of a zero, as the gradient of the keys' bias in attention is."""
    epsilon = min(dtype_of(gradients.expected.sample).epsilon, DTYPES["float32"].epsilon)
    is_parameter = gradients.expected.place is Place.PARAMETER
    return is_parameter and 0 < greatest <= _CANCELLED * epsilon * gradients.greatest_nearby


def _is_in_tolerances(options: GradientOptions, path: KeyPath, expected: torch.Tensor) -> bool:
    return options.tolerance_glob(path) is not None or dtype_of(expected).name in options.by_dtype


def _with_tolerance_alone(options: GradientOptions, rtol: float, atol: float) -> GradientOptions:
    criteria: dict[str, Any] = dict.fromkeys(["baseline", "max_rel_l2", "max_ulps", "tolerances"])
    return options.replaced(**criteria, rtol=rtol, atol=atol)
