"""The kernel's pass over a baseline for one chunk, in torch operators."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from tensorclose._backends.torch_metrics import as_list
from tensorclose._metrics.deviations import Deviations, Scale, SliceTable, WholeSums, empty_table

# The bits of a float64's exponent. They alone are the power of two at or below its magnitude.
_EXPONENT = 0x7FF0_0000_0000_0000


def deviations_of_chunk(
    actual: Tensor, expected: Tensor, baseline: Tensor, kept: Tensor, scale: Scale, wants_columns: bool
) -> Deviations:
    actual, expected, baseline = (side.to(torch.float64) for side in (actual, expected, baseline))
    kept = kept & ~(expected.isfinite() & (expected.abs() >= scale.ceiling))
    has_reference = kept & expected.isfinite()
    counts = has_reference & actual.isfinite() & baseline.isfinite()
    faults = (kept & ~counts).any(), (has_reference & ~baseline.isfinite()).any()

    actual, expected, baseline = (
        torch.where(counts, side, 0) * scale.multiplier for side in (actual, expected, baseline)
    )
    error, baseline_error = actual - expected, baseline - expected
    binade = (expected.view(torch.int64) & _EXPONENT).view(torch.float64)
    step = counts * binade.clamp(min=scale.least_normal * scale.multiplier) * scale.epsilon
    terms = [error.square(), baseline_error.square(), expected.square(), step.square(), counts.double()]

    def table(dim: int, shape: tuple[int, ...]) -> SliceTable:
        as_matrix = (-1, actual.shape[-1])
        fields = [*(term.reshape(as_matrix).sum(dim) for term in terms), step.reshape(as_matrix).amax(dim)]
        return np.reshape(as_list(torch.cat(fields)), (len(fields), *shape))

    bias = error * expected
    greatest = error.abs().max(), baseline_error.abs().max()
    sums = bias.sum(), (baseline_error * expected).sum(), bias.square().sum()
    *numbers, has_nonfinite, has_nonfinite_baseline = as_list(torch.stack([*greatest, *sums, *faults]))
    return Deviations(
        rows=table(1, actual.shape[:-1]),
        columns=table(0, actual.shape[-1:]) if wants_columns else empty_table((0,)),
        whole=WholeSums._make([*numbers, bool(has_nonfinite), bool(has_nonfinite_baseline)]),
    )
