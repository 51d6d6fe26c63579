"""The one exception that rules raise, and how arguments are shown in its message."""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from numbers import Number

_MOST_ITEMS = 12
_MOST_CHARACTERS = 40
_DEEPEST_NESTING = 3


class ShapeError(ValueError):
    """The operator is unknown, or cannot be applied to these arguments."""

    __module__ = "tensorclose.shapes"


def describe(value: object, depth: int = 0) -> str:
    """Show an argument briefly: a tensor as its shape, never as its values."""
    try:
        if isinstance(value, int) and value.bit_length() > 128:
            return f"<{value.bit_length()}-bit int>"
        if isinstance(value, tuple | list):
            return _describe_items(value, depth)
        # NumPy's scalars have a shape too, but are better known by their value.
        if hasattr(value, "shape") and not isinstance(value, Number):
            return _describe_items(tuple(value.shape), depth)
        text = repr(value)
    except Exception:  # A broken argument must not hide the error that is being reported.
        return f"<{type(value).__name__}>"
    return text if len(text) <= _MOST_CHARACTERS else f"<{type(value).__name__}>"


def _describe_items(values: tuple[object, ...] | list[object], depth: int) -> str:
    if depth == _DEEPEST_NESTING:
        return "..."
    items = [describe(value, depth + 1) for value in values[:_MOST_ITEMS]]
    if len(values) > _MOST_ITEMS:
        items.append("...")
    text = ", ".join(items)
    if isinstance(values, list):
        return f"[{text}]"
    return f"({text},)" if len(items) == 1 else f"({text})"


def describe_call(
    name: str, rule: Callable[..., object], args: tuple[object, ...], kwargs: Mapping[str, object]
) -> str:
    """Show a call with its positional arguments named: `mm(input=(2, 3), mat2=(4, 5))`."""
    parameters = signature(rule).parameters.values()
    labels = [f"{each.name}=" for each in parameters if each.kind is Parameter.POSITIONAL_OR_KEYWORD]
    if any(each.kind is Parameter.POSITIONAL_ONLY for each in parameters):
        labels = []
    labels += [""] * (len(args) - len(labels))
    shown = [label + describe(value) for label, value in zip(labels, args, strict=False)]
    shown += [f"{keyword}={describe(value)}" for keyword, value in kwargs.items()]
    return f"{name}({', '.join(shown)})"
