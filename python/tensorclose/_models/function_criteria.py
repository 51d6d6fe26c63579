"""What each result of a function is held to: the caller's criteria, or else a baseline in float64."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorclose._arrays.conversion import as_array
from tensorclose._arrays.host import HostArray
from tensorclose._arrays.kinds import dtype_of, has_values, is_plain
from tensorclose._backends.interface import can_measure
from tensorclose._base.contents import is_numeric_array
from tensorclose._models.function_runs import Run, Runner
from tensorclose._models.precise import NoMorePrecise, PreciseRun, plausible_error
from tensorclose._models.upstream import is_float
from tensorclose._models.walk import (
    ARGUMENT,
    FOR_OUTPUTS_ONLY,
    OUTPUT,
    GradientOptions,
    ResultOptions,
)
from tensorclose._options.options import Options
from tensorclose._reports.finding import GRADIENT
from tensorclose._walk.walk import Node

__tracebackhide__ = True


class Standard(NamedTuple):
    """What one result is compared with, and how."""

    expected: object
    options: Options
    # Why the default tolerances decide, if they do although the caller has named no criterion.
    reason: str = ""


class ResultCriteria:
    def __init__(
        self, keywords: Mapping[str, Any], runner: Runner, function: Callable[..., Any], reference: Run
    ) -> None:
        of_outputs = dict(keywords)
        of_others = {name: value for name, value in keywords.items() if name not in FOR_OUTPUTS_ONLY}
        if callable(baseline := keywords.get("baseline")):
            of_outputs["baseline"] = of_others["baseline"] = runner.run(baseline).results
        elif baseline is not None:
            of_outputs["baseline"], of_others["baseline"] = {OUTPUT: baseline}, None
        self._as_given: dict[str, Options] = {
            OUTPUT: ResultOptions(**of_outputs),
            GRADIENT: GradientOptions(**of_others),
            ARGUMENT: ResultOptions(**of_others),
        }
        self._against_float64 = {
            group: options.replaced(baseline=reference.results)
            for group, options in self._as_given.items()
            if not options.names_a_criterion and (group == OUTPUT or reference.results[group])
        }
        self._precise = PreciseRun(runner, function, reference) if self._against_float64 else None

    def standard_for(self, node: Node) -> Standard:
        """`node` has the result of the reference's ordinary run as its expected."""
        group, ordinary = node.path[0], node.expected
        as_given = Standard(ordinary, self._as_given[group])
        if not (self._precise and group in self._against_float64):
            return as_given
        if isinstance(ordinary, float):
            return as_given._replace(reason="the result is no tensor")
        if not is_numeric_array(ordinary) or dtype_of(as_array(ordinary)).is_integer:
            return as_given
        try:
            if not is_float(ordinary):
                raise NoMorePrecise("the result is no tensor of floats")
            return Standard(self._precise.twin_of(ordinary, node.path), self._against_float64[group])
        except NoMorePrecise as reason:
            return Standard(ordinary, _with_a_limit_on_the_norm(as_given.options, ordinary), str(reason))


def _with_a_limit_on_the_norm(options: Options, expected: Any) -> Options:
    """The default tolerances, and a wide limit on the norm: `atol` would pass zeros for small values."""
    array = as_array(expected)
    values = array.data if isinstance(array, HostArray) else array
    # Against zeros, a norm would ask for equality.
    if not can_measure(array) or (is_plain(array) and has_values(array) and not (values != 0).any()):
        return options
    dtype = dtype_of(array)
    rtol, atol = dtype.tolerance
    return options.replaced(rtol=rtol, atol=atol, max_rel_l2=plausible_error(dtype))
