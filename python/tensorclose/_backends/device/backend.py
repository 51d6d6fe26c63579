"""The back end for tensors that lie on one device other than the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch

from tensorclose import _native
from tensorclose._arrays.copies import promoted_dtype
from tensorclose._arrays.kinds import dtype_of
from tensorclose._backends import kernel
from tensorclose._backends.broadcast import Unrepeated
from tensorclose._backends.device.fallback import on_device_or_host
from tensorclose._backends.device.traits import rounds_atol
from tensorclose._backends.device.verdicts import (
    cleared_on_device,
    is_cleared_by_counts,
    is_screened_as_close,
)
from tensorclose._backends.interface import Backend, Operands
from tensorclose._backends.staged import Moved
from tensorclose._backends.torch_ops import TorchOps, tensors_of
from tensorclose._metrics.deviations import Deviations, Scale
from tensorclose._metrics.summary import Summary
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance


class Device(Moved):
    """Asks the device for verdicts and for torch's message, and copies to the host for anything else."""

    is_on_device = True

    def __init__(self, operands: Operands) -> None:
        actual, expected = tensors_of(operands)
        reader_of = partial(_reader_on_host, actual.device)
        super().__init__(reader_of)
        # For a verdict that the device cannot reach.
        self._host = Moved(reader_of)
        # Whether screens may stand in for `isclose`. A zero tensor has no memory for them to write to.
        self._may_skip_isclose = all(
            _native.has_plain_operators(side) and not side._is_zerotensor() for side in (actual, expected)
        )
        self.screen_group = actual.device if self._may_skip_isclose else None

    def screen(self, leaves: Sequence[tuple[Operands, Criteria]]) -> list[bool]:
        if not self._may_skip_isclose:
            return super().screen(leaves)

        def otherwise() -> list[bool]:
            # What the device cannot do for one leaf must not send the others to the host.
            return [self.screen([leaf])[0] for leaf in leaves] if leaves[1:] else self._host.screen(leaves)

        return on_device_or_host(partial(cleared_on_device, leaves), otherwise)

    def is_close(self, operands: Operands, tolerance: Tolerance) -> bool:
        if self._may_skip_isclose:
            return self.screen([(operands, Criteria.of(tolerance))])[0]
        return on_device_or_host(
            lambda memory: TorchOps(memory).is_close(operands, tolerance),
            lambda: self._host.is_close(operands, tolerance),
        )

    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        def on_device(memory: int) -> Summary | None:
            criteria = Criteria.of(tolerance)
            if self._may_skip_isclose and operands.size and is_screened_as_close(operands, criteria, memory):
                return None
            return TorchOps(memory).summarize(operands, tolerance)

        return on_device_or_host(on_device, lambda: self._host.summarize(operands, tolerance))

    def refutes(self, operands: Operands, criteria: Criteria) -> bool:
        counted = criteria.counted_part()
        return criteria.enforces_tolerance and on_device_or_host(
            lambda memory: not is_cleared_by_counts(operands, counted, memory), lambda: False
        )

    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        return on_device_or_host(
            lambda memory: TorchOps(memory).deviations(operands, scale, wants_columns),
            lambda: self._host.deviations(operands, scale, wants_columns),
        )

    def confirms(self, summary: Summary, operands: Operands, tolerance: Tolerance) -> bool:
        dtypes = dtype_of(operands.actual), dtype_of(operands.expected)
        # Devices differ in the last digit of a complex number's length, but never about integers.
        if not self._may_skip_isclose or any(dtype.is_complex for dtype in dtypes):
            return False
        return all(dtype.is_integer for dtype in dtypes) or on_device_or_host(
            lambda memory: TorchOps(memory).count_mismatches(operands, tolerance) == summary.mismatches,
            lambda: True,
        )


def _reader_on_host(device: torch.device, copies: Operands) -> Backend:
    """The back end that judges copies on the host as their device would."""
    if not all(map(kernel.readable, copies.arrays)):
        return Unrepeated(TorchOps())
    return Unrepeated(kernel.Kernel(rounds_atol(device, promoted_dtype(*tensors_of(copies)))))
