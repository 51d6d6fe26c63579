"""Asks of a comparison that has passed whether it nearly failed, and whether it could have failed at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import Array, Part, device_of, dtype_of
from tensorclose._arrays.views import zeros_like
from tensorclose._backends.choice import backend_for
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_ordinary_tensor
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._options.criteria import Criteria
from tensorclose._options.options import Options
from tensorclose._options.tolerances import Tolerance
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._pairs.mismatch import operands_of
from tensorclose._pairs.scalars import NumberPair
from tensorclose._plugin.ledger import TIGHT_PERCENT, Topic
from tensorclose._walk.option_walk import OptionWalk


class Passed(NamedTuple):
    """One leaf of a comparison that has passed."""

    path: KeyPath
    actual: Array
    expected: Array
    tolerance: Tolerance
    is_number: bool
    # Whether both sides are the same elements in memory, which cannot differ.
    is_same: bool = False

    def passes_at(self, percent: int, actual: Array) -> bool:
        rtol, atol, equal_nan = self.tolerance
        share = percent / 100
        tolerance = Tolerance(rtol * share if share else 0, atol * share if share else 0, equal_nan)
        operands = operands_of(Part(actual, self.expected), Criteria.of(tolerance))
        return backend_for(operands).is_close(operands, tolerance)

    def describe(self, text: str) -> str:
        place = f" in {name_of(self.path)}" if self.path else ""
        return f"{text}rtol={self.tolerance.rtol:g}, atol={self.tolerance.atol:g}{place}"


def audit(actual: object, expected: object, options: dict[str, Any]) -> Iterator[tuple[Topic, float, str]]:
    leaves = list(_leaves(actual, expected, options))
    if tight := [leaf for leaf in leaves if not leaf.passes_at(TIGHT_PERCENT, leaf.actual)]:
        percent, text = max((used := _percent_used(leaf), leaf.describe(f"{used}% of ")) for leaf in tight)
        yield Topic.TIGHT, percent, text

    if same := [leaf for leaf in leaves if leaf.is_same]:
        place = f" in {name_of(same[0].path)}" if same[0].path else ""
        yield Topic.SAME, 0, f"both sides are the same memory{place}"

    passing = [leaf for leaf in leaves if leaf.passes_at(100, zeros_like(leaf.expected))]
    # The numbers of one call are a single result, in which a tiny one is no sign of a weak test.
    numbers_pass = sum(leaf.is_number for leaf in passing) == sum(leaf.is_number for leaf in leaves)
    for leaf in passing:
        if (numbers_pass or not leaf.is_number) and not leaf.passes_at(0, zeros_like(leaf.expected)):
            yield Topic.LOOSE, 0, leaf.describe("at ")
            return


def _leaves(actual: object, expected: object, options: dict[str, Any]) -> Iterator[Passed]:
    for pair in OptionWalk(Options(**options)).leaves(actual, expected):
        if isinstance(pair, ErrorMeta):
            raise pair.to_error()
        if isinstance(pair, ArrayPair) and pair.has_values:
            arrays = pair.local_pair().operands
            is_same = 0 not in arrays.shape and (
                pair.actual is pair.expected or _are_one_view(arrays.actual, arrays.expected)
            )
            tolerance = pair.criteria.tolerance
            yield Passed(pair.id, arrays.actual, arrays.expected, tolerance, is_number=False, is_same=is_same)
        elif isinstance(pair, NumberPair):
            one, other = (HostArray.from_numpy(np.asarray(side)) for side in (pair.actual, pair.expected))
            yield Passed(
                pair.id, one, other, Tolerance.of(pair.rtol, pair.atol, pair.equal_nan), is_number=True
            )


def _are_one_view(actual: Array, expected: Array) -> bool:
    """Whether each element has the same address on both sides. `x.T` against `x` is a real test."""
    view = _view_of(actual)
    return view is not None and view == _view_of(expected)


def _view_of(array: Array) -> tuple[object, ...] | None:
    """All that says which values an array shows, or None for a subclass, which may have no address."""
    if isinstance(array, HostArray):
        address, is_lazily_changed = array.data.ctypes.data, (False, False)
    elif is_ordinary_tensor(array):
        address, is_lazily_changed = array.data_ptr(), (array.is_conj(), array.is_neg())
    else:
        return None
    steps = [step for step, size in zip(array.stride(), array.shape, strict=True) if size > 1]
    return device_of(array), address, dtype_of(array), steps, is_lazily_changed


def _percent_used(leaf: Passed) -> int:
    """The least share of the tolerance that passes, rounded up. It is found by bisection."""
    failing, passing = TIGHT_PERCENT, 100
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if leaf.passes_at(middle, leaf.actual) else (middle, passing)
    return passing
