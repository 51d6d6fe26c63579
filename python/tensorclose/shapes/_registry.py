"""Rules by name: the built-in ones and a user's own."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from numbers import Number
from typing import Any, NamedTuple, TypeVar, overload

from tensorclose.shapes._arguments import as_shape, is_bool
from tensorclose.shapes._errors import ShapeError, describe
from tensorclose.shapes._rule import P, R, guarded, read_bounds, read_outputs

F = TypeVar("F", bound=Callable[..., object])

_NAME = re.compile(r"(?:(?P<namespace>\w+)::)?(?P<plain>\w+)(?P<overload>\.\w+)?")


class _Entry(NamedTuple):
    rule: Callable[..., Any]
    bounded: bool


_entries: dict[str, _Entry] = {}
# Every accepted spelling, with the qualified name that it stands for.
_spellings: dict[str, str] = {}


def _add(qualified: str, plain: str, entry: _Entry) -> None:
    _entries[qualified] = entry
    _spellings[qualified] = qualified
    without_overload, dot, overload_name = qualified.partition(".")
    # A short spelling stays with its first owner, so a new rule never changes an old answer.
    for spelling in (without_overload, plain, plain + dot + overload_name):
        _spellings.setdefault(spelling, qualified)


def rule_for(*qualified: str, bounded: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare a built-in rule for these schemas. The function's own name is their plain name."""

    def declare(rule: Callable[P, R]) -> Callable[P, R]:
        public = guarded(rule.__name__, rule, read_bounds if bounded else read_outputs)
        for name in qualified:
            _add(name, rule.__name__, _Entry(public, bounded))
        return public

    return declare


def _find(name: object) -> _Entry:
    if not isinstance(name, str):
        raise ShapeError(f"an operator's name must be a str, not {type(name).__name__}")
    if name in _spellings:
        return _entries[_spellings[name]]
    nearest = get_close_matches(name, _spellings, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else "operators() lists the known ones"
    raise ShapeError(f"unknown operator {name!r}; {hint}")


def operators() -> tuple[str, ...]:
    """The qualified names of all operators that have a rule, sorted."""
    return tuple(sorted(_entries))


def infer(name: str, /, *args: object, **kwargs: object) -> Any:
    """The output shape of the operator with this plain (`"argmax"`) or qualified name."""
    __tracebackhide__ = True
    rule, bounded = _find(name)
    if bounded:
        raise ShapeError(f"the shape of {name} depends on the data; use bounds({name!r}, ...)")
    return rule(*args, **kwargs)


def bounds(name: str, /, *args: object, **kwargs: object) -> tuple[Any, Any]:
    """The lowest and the highest output shape. They are equal unless the shape depends on the data."""
    __tracebackhide__ = True
    rule, bounded = _find(name)
    result = rule(*args, **kwargs)
    return result if bounded else (result, result)


@overload
def register(name: str, rule: F, *, bounded: bool = ..., replace: bool = ...) -> F: ...
@overload
def register(name: str, *, bounded: bool = ..., replace: bool = ...) -> Callable[[F], F]: ...
def register(
    name: str, rule: F | None = None, *, bounded: bool = False, replace: bool = False
) -> F | Callable[[F], F]:
    """Add a rule for `infer` and `bounds` to find, and return it. Without `rule`, act as a decorator.

    The rule is given tuples in place of tensors. It returns a shape or a tuple of shapes, or with
    `bounded` a (lower, upper) pair of those. A name that is taken needs `replace`.
    """
    parts = _NAME.fullmatch(name) if isinstance(name, str) else None
    if parts is None:
        raise ShapeError(f"an operator's name reads [namespace::]name[.overload], not {describe(name)}")

    def add(rule: F) -> F:
        if not callable(rule):
            raise ShapeError(f"the rule for {name} must be callable, not {type(rule).__name__}")
        if name in _spellings and not replace:
            raise ShapeError(f"{name} already has a rule; pass replace=True to replace it")
        checked = guarded(name, _taking_shapes(rule), read_bounds if bounded else read_outputs)
        _add(name, parts["plain"], _Entry(checked, bounded))
        return rule

    return add if rule is None else add(rule)


def _taking_shapes(rule: Callable[..., object]) -> Callable[..., object]:
    @wraps(rule)
    def call(*args: object, **kwargs: object) -> object:
        keywords = {keyword: _tensors_to_shapes(value) for keyword, value in kwargs.items()}
        return rule(*map(_tensors_to_shapes, args), **keywords)

    return call


def _tensors_to_shapes(value: object) -> object:
    if isinstance(value, list):
        return [_tensor_to_shape(item) for item in value]
    if isinstance(value, tuple):
        return tuple(map(_tensor_to_shape, value))
    return _tensor_to_shape(value)


def _tensor_to_shape(value: object) -> object:
    # NumPy's scalars and their classes, which serve as dtypes, have a `.shape` but are no tensors.
    if isinstance(value, (Number, str, type)) or is_bool(value):
        return value
    return as_shape(value, "a tensor") if hasattr(type(value), "shape") or hasattr(value, "shape") else value
