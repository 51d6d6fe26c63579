"""What every rule promises, kept in one place: sound results, and errors that show the call."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from tensorclose.shapes._arguments import Shape, as_shape
from tensorclose.shapes._errors import ShapeError, describe, describe_call

P = ParamSpec("P")
R = TypeVar("R")


def guarded(name: str, rule: Callable[P, R], read_result: Callable[[Any], Any]) -> Callable[P, R]:
    """Wrap a rule so that it need only say what is wrong; the operator and its arguments are added here."""

    @wraps(rule)
    def guarded_rule(*args: P.args, **kwargs: P.kwargs) -> R:
        __tracebackhide__ = True
        try:
            result: R = read_result(rule(*args, **kwargs))
            return result
        except ShapeError as error:
            problem, cause = str(error), error.__cause__
        except TypeError:
            # Binding is slow, so it is tried only now, to tell a bad call from a bug in the rule.
            try:
                signature(rule).bind(*args, **kwargs)
            except TypeError as error:
                problem, cause = str(error), None
            else:
                raise
        raise ShapeError(f"{describe_call(name, rule, args, kwargs)}: {problem}") from cause

    return guarded_rule


def read_outputs(result: object) -> Shape | tuple[Shape | None, ...]:
    """Read what an exact rule returned: a shape, or several with None for an output that is absent."""
    if isinstance(result, (tuple, list)) and result and _is_output(result[0]):
        return tuple(None if shape is None else as_shape(shape, "the result") for shape in result)
    return as_shape(result, "the result")


def _is_output(item: object) -> bool:
    return item is None or isinstance(item, (tuple, list))


def read_bounds(result: object) -> tuple[Any, Any]:
    """Read what a bounded rule returned: the lowest and the highest result that the data allows."""
    if not (isinstance(result, (tuple, list)) and len(result) == 2 and all(map(_is_output, result))):
        raise ShapeError(f"a bounded rule must return (lower, upper), not {describe(result)}")
    lower, upper = map(read_outputs, result)
    if not _at_most(lower, upper):
        raise ShapeError(f"the lower bound {lower} does not fit within the upper bound {upper}")
    return lower, upper


def _at_most(lower: object, upper: object) -> bool:
    if isinstance(lower, tuple) and isinstance(upper, tuple):
        return len(lower) == len(upper) and all(map(_at_most, lower, upper))
    if isinstance(lower, int) and isinstance(upper, int):
        return lower <= upper
    return lower is upper
