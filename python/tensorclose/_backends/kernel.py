"""The back end of the Rust kernel, for whatever lies readable in host memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, dtype_of
from tensorclose._backends.interface import Backend, Frame, Guess, Misfits, Operands
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.indices import Index
from tensorclose._metrics.error_map import ErrorMap
from tensorclose._metrics.metrics import Counts, Element, Metrics, Sums
from tensorclose._metrics.summary import Peak, Summary
from tensorclose._metrics.wide import Wide
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance

if TYPE_CHECKING:
    from tensorclose._metrics.deviations import Deviations, Scale

T = TypeVar("T")


class Kernel(Backend):
    def __init__(self, rounds_atol: bool = True) -> None:
        """`rounds_atol` is false for copies from a device that adds `atol` to a half type in float32."""
        self._rounds_atol = rounds_atol

    def screen(self, leaves: Sequence[tuple[Operands, Criteria]]) -> list[bool]:
        opened = [(_opened(operands), criteria) for operands, criteria in leaves]
        return _called(_native.screen, opened, self._rounds_atol)

    def is_close(self, operands: Operands, tolerance: Tolerance) -> bool:
        return self.screen([(operands, Criteria.of(tolerance))])[0]

    def summarize(self, operands: Operands, tolerance: Tolerance) -> Summary | None:
        return _summary_of(_called(_native.summarize, _opened(operands), tolerance, self._rounds_atol))

    def measure(self, operands: Operands, criteria: Criteria, frame: Frame | None = None) -> Metrics:
        return metrics_of(_called(_native.measure, _opened(operands), criteria, frame, self._rounds_atol))

    def deviations(self, operands: Operands, scale: Scale, wants_columns: bool) -> Deviations:
        from tensorclose._metrics.deviations import Deviations, WholeSums, table_in

        assert operands.baseline is not None
        found = _called(
            _native.deviations, _opened(operands), _memory_of(operands.baseline), scale, wants_columns
        )
        rows, columns = (
            table_in(found.pop("rows"), operands.shape[:-1]),
            table_in(found.pop("columns"), (-1,)),
        )
        return Deviations(rows, columns, WholeSums(**found))

    def test(self, operands: Operands, guesses: Sequence[Guess]) -> list[Misfits]:
        return [Misfits(*each) for each in _called(_native.test, _opened(operands), guesses)]

    def sample(self, operands: Operands, start: Index, dim: int, count: int) -> list[tuple[complex, complex]]:
        return _called(_native.sample, _opened(operands), start, dim, count)

    def scalars(self, operands: Operands) -> tuple[Any, Any]:
        return _called(_native.scalars, _opened(operands))


def readable(array: Array) -> _native.Array | None:
    """The array's memory, unless the storage check refuses it."""
    if isinstance(array, HostArray):
        bits = array.bits()
        # The buffer protocol gives a 0-d array no shape.
        return _native.Array.from_buffer(bits if bits.ndim else bits[None], array.dtype, not bits.ndim)
    if exported := _native.Array.from_tensor(array):
        return exported
    import torch

    dtype = dtype_of(array)
    if not dtype.exported_as or type(array) is not torch.Tensor or array.is_conj() or array.is_neg():
        return None
    return _native.Array.from_tensor(array.view(getattr(torch, dtype.exported_as)), dtype.name)


def _opened(operands: Operands) -> tuple[_native.Array, _native.Array, _native.Array | None]:
    mask = None if operands.mask is None else _memory_of(operands.mask)
    return _memory_of(operands.actual), _memory_of(operands.expected), mask


def _memory_of(array: Array) -> _native.Array:
    if memory := readable(array):
        return memory
    raise ErrorMeta(ValueError, "The storage of a tensor was freed or changed while it was being compared.")


def _called(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except ValueError as refusal:
        raise ErrorMeta(ValueError, str(refusal)) from None


def metrics_of(measured: _native.Measured) -> Metrics:
    """The kernel's metrics as Python's record."""
    max_abs, max_rel = measured.max_abs, measured.max_rel
    return Metrics(
        numel=measured.numel,
        mismatches=measured.mismatches,
        nonfinite_mismatches=measured.nonfinite_mismatches,
        zeros=Counts(*measured.zeros),
        nonfinite=Counts(*measured.nonfinite),
        max_abs=max_abs and Peak(*max_abs),
        max_rel=max_rel and Peak(*max_rel),
        max_ulps=measured.max_ulps,
        mismatch_ulps=measured.mismatch_ulps,
        needed_atol=measured.needed_atol,
        sums=Sums._make(map(Wide._make, measured.sums)),
        worst=tuple(map(Element._make, measured.worst)),
        histogram=measured.histogram,
        region=measured.region,
        cells=measured.cells,
        error_map=ErrorMap(measured.error_map),
        summary=_summary_of(measured.summary),
    )


def _summary_of(found: _native.Summary | None) -> Summary | None:
    return found and Summary(found.mismatches, found.first, Peak(*found.absolute), Peak(*found.relative))
