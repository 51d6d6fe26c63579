"""Chooses the back end for a leaf. The choice holds for every view of its arrays too."""

from __future__ import annotations

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import device_of, dtype_of
from tensorclose._backends import kernel
from tensorclose._backends.broadcast import Unrepeated
from tensorclose._backends.interface import Backend, Operands
from tensorclose._backends.staged import Staged

# The elements that are copied at a time, where data must be converted on the host, or moved to it.
_CONVERTED_ELEMENTS = 1 << 16
_MOVED_ELEMENTS = 1 << 22

KERNEL = Unrepeated(kernel.Kernel())


def backend_for(operands: Operands) -> Backend:
    sides = [side for side in (operands.actual, operands.expected, operands.baseline) if side is not None]
    if any(isinstance(side, HostArray) and (side.needs_copy or side.is_long_double) for side in sides):
        return Unrepeated(Staged(_CONVERTED_ELEMENTS, _reader_of))
    device, *others = set(map(device_of, sides))
    # MPS lacks float64, which the rules need.
    if others or device.startswith("mps"):
        return Unrepeated(Staged(_MOVED_ELEMENTS, _reader_of))
    return _reader_of(operands)


def _reader_of(operands: Operands) -> Backend:
    """The back end for operands that need no copy."""
    if dtype_of(operands.actual).is_long_double or dtype_of(operands.expected).is_long_double:
        from tensorclose._backends.long_double import LongDouble

        return LongDouble()
    if all(map(kernel.readable, operands.arrays)):
        return KERNEL
    from tensorclose._backends.torch_ops import TorchOps

    return Unrepeated(TorchOps())
