"""The reference's run in float64, and whether a result of it really is more precise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tensorclose._arrays.kinds import dtype_of, has_values, is_plain
from tensorclose._backends.choice import backend_for
from tensorclose._backends.interface import Operands, can_measure
from tensorclose._base.contents import item_at
from tensorclose._base.dtypes import DTYPES, Dtype
from tensorclose._base.paths import KeyPath
from tensorclose._base.text import printable, shown
from tensorclose._causes.allowance import Allowance, is_coarser_than_float32
from tensorclose._models.function_runs import Run, Runner
from tensorclose._models.upstream import is_float
from tensorclose._options.criteria import Criteria
from tensorclose._options.tolerances import Tolerance

__tracebackhide__ = True

_WIDEST = (torch.float64, torch.complex128)
# Beyond this relative L2 error the two runs have not computed the same thing. Rounding gives about 1 epsilon
# in a half type and 3e-4 in a product in TF32, and cancellation some times that.
_PLAUSIBLE_IN_FLOAT32, _PLAUSIBLE_IN_NARROWER = 0.01, 0.1
# A result that is so many times as large as in float64 is nothing but the rounding errors of an exact zero.
_ALL_NOISE = 1e3
_LONGEST_ERROR = 200


class NoMorePrecise(Exception):
    """Raised when the run in float64 cannot serve as expected. Its text says why, after "since"."""


class PreciseRun:
    def __init__(self, runner: Runner, reference: Callable[..., Any], ordinary: Run) -> None:
        self._is_random = ordinary.has_drawn_random_numbers
        self._results: object = None
        self._failure = ""
        self._narrowing = _Narrowing()
        try:
            with ExitStack() as undo, self._narrowing:
                # So that the tensors which the reference creates are doubles too.
                undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
                self._results = runner.run(reference, _widened).results
        except Exception as error:
            self._failure = printable(
                f"{type(error).__name__}: {shown(error)}".splitlines()[0], _LONGEST_ERROR
            )

    def twin_of(self, ordinary: torch.Tensor, path: KeyPath) -> torch.Tensor:
        """The precise result for one of the reference's ordinary run. Raises `NoMorePrecise`."""
        if ordinary.dtype in _WIDEST:
            raise NoMorePrecise("no dtype is more precise than float64")
        if self._failure:
            raise NoMorePrecise(f"the reference does not run in float64 ({self._failure})")
        try:
            precise = item_at(self._results, path)
        except LookupError:
            precise = None
        if not (isinstance(precise, torch.Tensor) and all(map(_is_measurable, (ordinary, precise)))):
            raise NoMorePrecise("the result is no plain, dense tensor")
        coarsest = min(self._narrowing.coarsest, dtype_of(precise), key=lambda dtype: dtype.fraction_bits)
        if coarsest.fraction_bits <= dtype_of(ordinary).fraction_bits:
            raise NoMorePrecise(f"the reference computes in {coarsest.name} even when it is given float64")
        return _if_plausible(ordinary, precise, self._is_random)


class _Narrowing(TorchFunctionMode):
    """Notes the coarsest float that any operator has made from float64."""

    coarsest: Dtype = DTYPES["float64"]

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        target = args[0] if function is torch.Tensor.__setitem__ else result
        has_doubles = any(isinstance(each, torch.Tensor) and each.dtype in _WIDEST for each in args)
        if has_doubles and is_float(target) and dtype_of(target).fraction_bits < self.coarsest.fraction_bits:
            self.coarsest = dtype_of(target)
        return result


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(_WIDEST[tensor.is_complex()]) if is_float(tensor) else tensor


def _is_measurable(tensor: torch.Tensor) -> bool:
    return is_plain(tensor) and has_values(tensor) and can_measure(tensor)


def plausible_error(dtype: Dtype) -> float:
    """The greatest relative L2 error that can be due to rounding."""
    return _PLAUSIBLE_IN_NARROWER if is_coarser_than_float32(dtype.epsilon) else _PLAUSIBLE_IN_FLOAT32


def _if_plausible(ordinary: torch.Tensor, precise: torch.Tensor, is_random: bool) -> torch.Tensor:
    """The precise result, unless it is further from the ordinary one than rounding can explain."""
    if ordinary.shape != precise.shape:
        raise NoMorePrecise("in float64 the reference gives another shape")
    operands, dtype = Operands(ordinary, precise), dtype_of(ordinary)
    metrics = backend_for(operands).measure(operands, Criteria.of(Tolerance(0, 0, equal_nan=True)))
    if metrics.nonfinite_mismatches:
        raise NoMorePrecise("in float64 the reference has NaN or infinities in other places")
    if is_random and metrics.rel_l2 > Allowance.of(dtype.epsilon).typical:
        raise NoMorePrecise("in float64 the reference may draw other random numbers")
    if metrics.rel_l2 > _ALL_NOISE:
        return torch.where(precise.isfinite(), 0, precise)
    if metrics.rel_l2 > plausible_error(dtype):
        raise NoMorePrecise("in float64 the reference differs by more than rounding")
    return precise
