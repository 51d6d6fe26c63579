"""The Rust kernel, for whatever lies readable in host memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tensorclose import _native
from tensorclose._arrays import Array, dtype_of
from tensorclose._arrays.host import HostArray
from tensorclose._criteria import Criteria
from tensorclose._errors import ErrorMeta
from tensorclose._figures import Figures
from tensorclose._summary import Index, Peak, Summary, unravel
from tensorclose._tolerances import Tolerance

P = ParamSpec("P")
T = TypeVar("T")

# torch cannot export these, but it can show their bits as integers.
_EXPORTED_AS = {"float8_e5m3fnu": "uint8", "bcomplex32": "int32"}


def readable(array: Array) -> _native.Array | None:
    """The array's memory, unless the gate refuses it. A 0-d array gains a dimension."""
    if isinstance(array, HostArray):
        bits = array.bits()
        return _native.Array.from_buffer(bits if bits.ndim else bits[None], array.dtype)
    dtype = dtype_of(array)
    if dtype in _EXPORTED_AS and not (array.is_conj() or array.is_neg()):
        import torch

        array = array.view(getattr(torch, _EXPORTED_AS[dtype])) if type(array) is torch.Tensor else array
    return _native.Array.from_tensor(array if array.ndim else array[None], dtype)


def summarize(
    actual: _native.Array, expected: _native.Array, shape: tuple[int, ...], tolerance: Tolerance
) -> Summary | None:
    mismatches, first, *peaks = _called(_native.summarize, actual, expected, *tolerance)
    if first is None:
        return None
    absolute, relative = (Peak(value, unravel(position, shape)) for value, position in peaks)
    return Summary(mismatches, unravel(first, shape), absolute, relative)


def survey(
    actual: _native.Array,
    expected: _native.Array,
    mask: _native.Array | None,
    criteria: Criteria,
    whole: Index,
    origin: Index,
) -> Figures:
    rule = (*criteria.tolerance, criteria.enforces_tolerance, criteria.max_ulps, criteria.bitwise)
    return Figures(*_called(_native.measure, actual, expected, mask, rule, (whole, origin)))


def _called(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return function(*args, **kwargs)
    except ValueError as refusal:
        raise ErrorMeta(ValueError, str(refusal)) from None
