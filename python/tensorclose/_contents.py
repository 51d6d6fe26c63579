"""What a value holds: the questions that are asked of one side alone."""

from collections import UserString
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorclose._libraries import is_array, loaded_types

MAX_DEPTH = 1000
# Sequences whose items are sequences of the same kind, without end.
TEXT = (str, UserString)


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


_UNSET = _Unset()


def is_dataclass_instance(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__") and not is_array(value)


def compared_fields(instance: Any) -> dict[str, object]:
    import dataclasses

    fields = dataclasses.fields(instance)
    return {field.name: getattr(instance, field.name, _UNSET) for field in fields if field.compare}


def own_verdict(actual: object, expected: object) -> bool | None:
    """What a dataclass's hand-written `__eq__` says, if it has one and that gives a bool."""
    equal = type(actual).__eq__
    code = getattr(equal, "__code__", None)
    # The generated method ignores tolerances. `dataclasses` compiles it inside this function.
    if code is None or code.co_qualname.startswith("__create_fn__."):
        return None
    try:
        verdict = equal(actual, expected)
    except Exception:
        return None
    return bool(verdict) if isinstance(verdict, (bool, *loaded_types("numpy", "bool_"))) else None


def everything_in(value: object) -> Iterator[object]:
    """The value and all that it holds, each once."""
    seen = {id(value): value}
    pending = [(value, 0)]
    while pending:
        value, depth = pending.pop()
        yield value
        for item in _items(value) if depth < MAX_DEPTH else ():
            if id(item) not in seen:
                seen[id(item)] = item
                pending.append((item, depth + 1))


def _items(value: object) -> Sequence[object]:
    if isinstance(value, Mapping):
        return list(value.values())
    if is_dataclass_instance(value):
        return list(compared_fields(value).values())
    return value if isinstance(value, Sequence) and not isinstance(value, (*TEXT, bytes, range)) else ()


def holds_numbers(value: object) -> bool:
    """Whether `==` could ignore a tolerance somewhere inside. A dataclass always could."""
    numeric = (int, float, complex, *loaded_types("numpy", "generic"))
    return any(
        (isinstance(item, numeric) and not isinstance(item, str))
        or is_array(item)
        or is_dataclass_instance(item)
        for item in everything_in(value)
    )
