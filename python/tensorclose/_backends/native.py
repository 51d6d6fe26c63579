"""The Rust kernel, for whatever lies readable in host memory."""

from __future__ import annotations

from tensorclose import _native
from tensorclose._arrays import Array, dtype_of
from tensorclose._arrays.host import HostArray
from tensorclose._errors import ErrorMeta
from tensorclose._summary import Peak, Summary, unravel
from tensorclose._tolerances import Tolerance

# torch cannot export these, but it can show their bits as integers.
_EXPORTED_AS = {"float8_e5m3fnu": "uint8", "bcomplex32": "int32"}


def readable(array: Array) -> _native.Array | None:
    """The array's memory, unless the gate refuses it. A 0-d array may gain a dimension."""
    if isinstance(array, HostArray):
        bits = array.bits()
        return _native.Array.from_buffer(bits if bits.ndim else bits[None], array.dtype)
    dtype = dtype_of(array)
    if dtype in _EXPORTED_AS and not (array.is_conj() or array.is_neg()):
        import torch

        array = array.view(getattr(torch, _EXPORTED_AS[dtype])) if type(array) is torch.Tensor else array
    return _native.Array.from_tensor(array, dtype)


def summarize(
    actual: _native.Array, expected: _native.Array, shape: tuple[int, ...], tolerance: Tolerance
) -> Summary | None:
    try:
        mismatches, first, *peaks = _native.summarize(actual, expected, *tolerance)
    except ValueError as refusal:
        raise ErrorMeta(ValueError, str(refusal)) from None
    if first is None:
        return None
    absolute, relative = (Peak(value, unravel(position, shape)) for value, position in peaks)
    return Summary(mismatches, unravel(first, shape), absolute, relative)
