"""What a device does with a dtype. It is found by trial on first use, and not inferred from a name."""

from __future__ import annotations

import math
from functools import cache

import torch
from torch import Tensor

from tensorclose._arrays.transfer import is_out_of_memory
from tensorclose._backends.device.fallback import is_unsupported
from tensorclose._backends.device.norm import Squares
from tensorclose._backends.device.screen import cleared
from tensorclose._backends.torch_rules import bits_of, is_inexact
from tensorclose._options.tolerances import Tolerance

# `(rtol, atol)`: both, each alone, and none.
_TRIED_LIMITS = [(1.3e-6, 1e-5), (1e-2, 1e-2), (0.3, 0.0), (0.0, 1e-3), (0.0, 0.0)]
# The steps from the boundary at which values are tried.
_TRIED_STEPS = range(-4, 5)
# For each half type, an `(expected, rtol and atol)` that is close to 0 only if `atol` is first rounded.
_CLOSE_IF_ROUNDED = {torch.bfloat16: (0.0101318359375, 1e-2), torch.float16: (0.020416259765625, 2e-2)}


@cache
def has_sound_screens(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the screens clear no boundary value that they must not. If memory runs out, nothing is kept."""
    try:
        return _screens_floats(device, dtype) if is_inexact(dtype) else _screens_integers(device, dtype)
    except Exception as error:
        if is_unsupported(error):
            return False
        raise


def rounds_atol(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether `atol` is rounded to a half type before it is added, as on the CPU. CUDA keeps float32."""
    try:
        return _is_seen_to_round_atol(device, dtype)
    except Exception as error:
        if not (is_unsupported(error) or is_out_of_memory(error)):
            raise
        # The device cannot do the trial, so torch's source must do.
        return device.type != "cuda"


def _screens_floats(device: torch.device, dtype: torch.dtype) -> bool:
    for rtol, atol in _TRIED_LIMITS if dtype.is_floating_point else [(0.0, 0.0)]:
        actual, expected = (
            side.to(dtype).to(device) for side in _boundary_pairs(dtype.to_real(), rtol, atol)
        )
        close = torch.isclose(actual, expected, rtol=rtol, atol=atol)
        if (cleared(actual, expected, Tolerance(rtol, atol, equal_nan=False)) & ~close).any():
            return False
    tiny = torch.finfo(dtype).tiny
    # Each has a relative error of over 0.49, or none at all.
    for pair in [(1.5, 1.0), (0.5, 1.0), (math.nan, 1.0), (1.0, math.inf), (0.0, tiny)]:
        actual, expected = (_on_cpu([0.0, value, 0.0]).to(dtype).to(device) for value in pair)
        if Squares.of(actual, expected).clear(0.49):
            return False
    return True


def _boundary_pairs(dtype: torch.dtype, rtol: float, atol: float) -> list[Tensor]:
    """Pairs whose error is a few steps from the tolerance, and pairs of extreme values, on the CPU."""
    floats = torch.finfo(dtype)
    sizes = _on_cpu([0, floats.tiny * floats.eps, floats.tiny, 1e-3, 1 / 3, 1, 1.9, 100, floats.max / 2])
    expected = torch.cat([sizes, -sizes]).to(dtype).double()
    limits = atol + rtol * expected.abs()
    boundaries = bits_of(torch.stack([expected - limits, expected + limits]).to(dtype))
    actual = torch.cat([boundaries + steps for steps in _TRIED_STEPS]).view(dtype).view(-1, len(expected))
    extremes = _on_cpu([0, 1, floats.max, -floats.max, math.inf, -math.inf, math.nan])
    return [
        torch.cat([near.double().flatten(), extreme])
        for near, extreme in zip(
            (actual, expected.expand_as(actual)), torch.cartesian_prod(extremes, extremes).T, strict=True
        )
    ]


def _screens_integers(device: torch.device, dtype: torch.dtype) -> bool:
    if dtype == torch.bool:
        atol, apart = 0, [(0, 1)]
    else:
        least, greatest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        atol, apart = 1, [(0, 2), (greatest - 2, greatest), (least, greatest), (least, greatest // 2)]
    one, other = (
        torch.tensor(side, dtype=dtype, device="cpu").to(device) for side in zip(*apart, strict=True)
    )
    return not any(
        cleared(*sides, Tolerance(0, limit, equal_nan=False)).any()
        for sides in ((one, other), (other, one))
        for limit in {0, atol}
    )


@cache
def _is_seen_to_round_atol(device: torch.device, dtype: torch.dtype) -> bool:
    if (known := _CLOSE_IF_ROUNDED.get(dtype.to_real())) is None:
        return True
    value, limit = known
    actual, expected = _on_cpu([0.0, value]).to(dtype).to(device)[:, None]
    return bool(torch.isclose(actual, expected, rtol=limit, atol=limit))


def _on_cpu(values: list[float]) -> Tensor:
    # The device is named, since the caller may have set another as the default.
    return torch.tensor(values, dtype=torch.float64, device="cpu")
