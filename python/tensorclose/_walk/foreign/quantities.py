"""Quantities, whether they stand alone or are the values of a labelled array."""

from __future__ import annotations

from collections.abc import Iterator

from tensorclose._arrays.storage import check_storages_in
from tensorclose._base.containers import QUANTITY, foreign_kind
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_array
from tensorclose._objects.quantities import Amount, converted_dtypes, in_one_unit
from tensorclose._pairs.arrays import ArrayPair
from tensorclose._walk.foreign.outer import OuterWalk
from tensorclose._walk.walk import Node, Step

__tracebackhide__ = True


def open_values(walk: OuterWalk, node: Node) -> Iterator[Step]:
    """Two values that were taken out of their objects: quantities, bare arrays, or anything else."""
    sides = node.actual, node.expected
    if any(isinstance(side, Amount) or QUANTITY.recognises(side) for side in sides):
        return open_quantities(walk, node)
    are_bare = all(is_array(side) and not foreign_kind(side) for side in sides)
    return iter([walk.pair(node) if are_bare else node])


def open_quantities(walk: OuterWalk, node: Node) -> Iterator[Step]:
    actual, expected = Amount.of(node.actual), Amount.of(node.expected)
    check_storages_in((actual.magnitude, expected.magnitude), node.path)
    # A default tolerance has no unit that the caller chose. In joules it would swallow any electronvolts.
    dtypes = (dtype.name for dtype in converted_dtypes(actual, expected))
    magnitudes = in_one_unit(actual, expected, walk.options.keeps_default_atol(node.path, dtypes))
    if walk.options.baseline is not None and not _fits_baseline(walk, node, expected):
        raise ErrorMeta(TypeError, f"The baseline must have the unit of expected, '{expected.unit}'.")
    # A magnitude may be a `Fraction`, which `strict` would refuse outside a dataclass.
    node = node._replace(actual=magnitudes.actual, expected=magnitudes.expected, allows_equality=True)
    for step in open_values(walk, node):
        if magnitudes.differ_by_rounding and _fails_by_values(step):
            units = "between " + " and ".join(
                f"'{1 if side.unit is None else side.unit}'" for side in (actual, expected)
            )
            raise ErrorMeta(TypeError, f"Converting {units} rounds by more than the criteria allow.")
        yield step


def _fits_baseline(walk: OuterWalk, node: Node, expected: Amount) -> bool:
    """Whether the baseline's bare numbers are in the unit of expected."""
    try:
        baseline = Amount.of(walk.options.baseline_at(node.path))
    except LookupError:
        # The leaf's own pair says so.
        return True
    return baseline.unit is None or baseline.has_unit_of(expected)


def _fails_by_values(step: Step) -> bool:
    return isinstance(step, ArrayPair) and not (step.attribute_failure() or step.meets_criteria())
