"""Chooses the back end for a leaf. The choice holds for every view of its arrays too."""

from __future__ import annotations

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, device_of, dtype_of
from tensorclose._arrays.storage import is_wrapper
from tensorclose._backends import kernel
from tensorclose._backends.broadcast import Unrepeated
from tensorclose._backends.interface import Backend, Operands
from tensorclose._backends.staged import Moved, Staged

# The elements that are copied at a time, where data must be converted on the host.
_CONVERTED_ELEMENTS = 1 << 16

KERNEL = Unrepeated(kernel.Kernel())


def backend_for(operands: Operands) -> Backend:
    sides = [side for side in (operands.actual, operands.expected, operands.baseline) if side is not None]
    if any(isinstance(side, HostArray) and (side.needs_copy or side.is_long_double) for side in sides):
        return Unrepeated(Staged(_CONVERTED_ELEMENTS, _reader_of))
    device, *others = set(map(device_of, sides))
    has_foreign_mask = device == "cpu" and operands.mask is not None and device_of(operands.mask) != "cpu"
    # torch compares MPS tensors on the CPU, so that is where its verdicts on them come from.
    if others or has_foreign_mask or device.startswith("mps"):
        return Unrepeated(Moved(_reader_of))
    if device != "cpu" and all(map(_can_be_copied, operands.arrays)):
        from tensorclose._backends.device.backend import Device

        return Unrepeated(Device(operands))
    return _reader_of(operands)


def _can_be_copied(array: Array) -> bool:
    """False for a wrapper subclass, and inside `torch.func.grad` and its like, where no copy has memory."""
    import torch

    return isinstance(array, HostArray) or not (
        is_wrapper(array) or torch._C._are_functorch_transforms_active()
    )


def _reader_of(operands: Operands) -> Backend:
    """The back end for operands that need no copy."""
    if dtype_of(operands.actual).is_long_double or dtype_of(operands.expected).is_long_double:
        from tensorclose._backends.long_double import LongDouble

        return LongDouble()
    if all(map(kernel.readable, operands.arrays)):
        return KERNEL
    from tensorclose._backends.torch_ops import TorchOps

    return Unrepeated(TorchOps())
