"""The table of containers, for `ignore`, copies and searches. The walk says when two of a kind match."""

from __future__ import annotations

from collections import UserString
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from functools import partial
from io import IOBase
from typing import Any, NamedTuple

from tensorclose._base.classes import (
    UNSET,
    attributes_of,
    compares_by_identity,
    has_generated_eq,
    is_plain_object,
    remembered,
)
from tensorclose._base.libraries import has_array_protocol, is_among, is_array, loaded_types

MAX_DEPTH = 1000
# Sequences whose items are sequences of the same kind, without end.
TEXT = (str, UserString)
_WITHOUT_ATTRIBUTES = frozenset([dict, list, tuple, str, int, float, bool, type(None)])


class Container(NamedTuple):
    """One kind of value that holds others."""

    recognises: Callable[[Any], bool]
    # The keys or indices of such a value, each with its item.
    items: Callable[[Any], Iterable[tuple[Any, Any]]]
    # For a kind that its class alone decides, the test of that class.
    has_class: Callable[[type], bool] | None = None


def sequences_of(types: type | tuple[type, ...]) -> Container:
    return Container(lambda value: isinstance(value, types) and not isinstance(value, TEXT), enumerate)


def mappings_of(types: type | tuple[type, ...]) -> Container:
    return Container(lambda value: isinstance(value, types), lambda mapping: mapping.items())


SEQUENCE = sequences_of(Sequence)
MAPPING = mappings_of(Mapping)
DATACLASS = Container(
    lambda value: hasattr(type(value), "__dataclass_fields__") and not is_array(value),
    lambda instance: _compared_fields(instance).items(),
)
OBJECT = Container(
    is_plain_object,
    lambda instance: attributes_of(instance).items(),
)
# A value that is of several kinds, such as a dataclass that is a mapping too, counts as the first.
CONTAINERS = (SEQUENCE, MAPPING, DATACLASS, OBJECT)


def _foreign(
    has_class: Callable[[type], bool], items: Callable[[Any], Iterable[tuple[Any, Any]]] | None = None
) -> Container:
    """The row for a kind that `_walk/foreign` opens, by what its library makes public.

    Its items are for searches and copies. They are what it refers to, so nothing is computed or used up.
    """
    row: Container = Container(
        lambda value: foreign_kind(value) is row,
        items or (lambda value: attributes_of(value).items() if is_plain_object(value) else ()),
        has_class,
    )
    return row


def _one_of(classes: Mapping[str, tuple[str, ...]]) -> Callable[[type], bool]:
    return partial(is_among, classes=classes)


def _is_known_otherwise(cls: type) -> bool:
    """Whether a class is an array, a number, or a container of the rows above."""
    known = (Sequence, Mapping, int, float, complex, *loaded_types("numpy", "generic"))
    return hasattr(cls, "__dlpack__") or hasattr(cls, "__dataclass_fields__") or issubclass(cls, known)


MODULE = _foreign(_one_of({"torch.nn": ("Module",)}), lambda module: attributes_of(module).items())
QUANTITY = _foreign(_one_of({"astropy.units": ("Quantity",), "pint.facets.plain": ("PlainQuantity",)}))
PANDAS_CLASSES = {"pandas": ("Series", "DataFrame", "Index"), "pandas.api.extensions": ("ExtensionArray",)}
XARRAY_CLASSES = {"xarray": ("DataArray", "Dataset", "DataTree", "Variable")}
ASTROPY_CLASSES = {"astropy.table": ("Table", "Column", "MaskedColumn")}
LABELLED = _foreign(_one_of({**PANDAS_CLASSES, **XARRAY_CLASSES, **ASTROPY_CLASSES}))
SPARSE = _foreign(_one_of({"scipy.sparse": ("sparray", "spmatrix"), "sparse": ("SparseArray",)}))
ARRAY_LIKE = _foreign(
    lambda cls: (
        (has_array_protocol(cls) and not _is_known_otherwise(cls))
        or is_among(cls, {"polars": ("LazyFrame",)})
    )
)
VIEW = _foreign(lambda cls: issubclass(cls, MappingView), enumerate)
ITERATOR = _foreign(
    lambda cls: issubclass(cls, Iterator) and not (issubclass(cls, IOBase) or _is_known_otherwise(cls))
)
# Other libraries' objects. These come before all of `CONTAINERS`: a dataset is no mere mapping.
FOREIGN = (MODULE, QUANTITY, LABELLED, SPARSE, ARRAY_LIKE, VIEW, ITERATOR)


def container_of(value: object) -> Container | None:
    return foreign_kind(value) or next((each for each in CONTAINERS if each.recognises(value)), None)


def foreign_kind(value: object) -> Container | None:
    """The row of another library's object, a view of a mapping or an iterator; None for any other value."""
    return _foreign_kind_of(type(value))


@remembered
def _foreign_kind_of(cls: type) -> Container | None:
    return next((row for row in FOREIGN if row.has_class and row.has_class(cls)), None)


@remembered
def is_array_container(cls: type) -> bool:
    """Whether a sequence or a mapping says that it is an array too, and so may have labels."""
    is_array_too = has_array_protocol(cls) or is_among(cls, {"tensordict": ("TensorDictBase",)})
    return is_array_too and issubclass(cls, Sequence | Mapping) and not issubclass(cls, str | bytes)


def is_read_by_attribute(container: Container) -> bool:
    """Whether the items of a row are an object's attributes, which a search follows only on request."""
    return container not in (SEQUENCE, MAPPING, DATACLASS, VIEW)


def is_bytes(value: object) -> bool:
    """Whether a sequence holds bytes, which are data and not numbers that a tolerance applies to."""
    if isinstance(value, memoryview):
        return value.format == "B" and value.ndim == 1
    return isinstance(value, bytes | bytearray)


def are_bytes(actual: Any, expected: Any) -> bool:
    """Whether one sequence holds bytes, and the other holds bytes too, or as many integers."""
    for one, other in ((actual, expected), (expected, actual)):
        if is_bytes(one) and SEQUENCE.recognises(other):
            return is_bytes(other) or (len(one) == len(other) and all(map(_is_integer, other)))
    return False


def _is_integer(value: object) -> bool:
    return type(value) is int or isinstance(value, loaded_types("numpy", "integer"))


def have_attributes(actual: object, expected: object) -> bool:
    """Whether two values are both sequences or both mappings, with attributes beside their items."""
    if type(actual) in _WITHOUT_ATTRIBUTES or type(expected) in _WITHOUT_ATTRIBUTES:
        return False
    are_matched = any(kind.recognises(actual) and kind.recognises(expected) for kind in (SEQUENCE, MAPPING))
    return are_matched and bool(attributes_of(actual) or attributes_of(expected))


def plain_fields(cls: type) -> tuple[str, ...] | None:
    """The fields that are all there is to compare in a dataclass; None for any other class."""
    fields = _field_names(cls)
    # A test may patch `__eq__` at any time, so this part is not remembered.
    return fields if fields is not None and has_generated_eq(cls) else None


@remembered
def _field_names(cls: type) -> tuple[str, ...] | None:
    if not hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__dlpack__"):
        return None
    if issubclass(cls, Sequence | Mapping) or _foreign_kind_of(cls):
        return None
    return tuple(field.name for field in _fields(cls) if field.compare)


@remembered
def is_plain_tuple(cls: type[tuple[Any, ...]]) -> bool:
    """Whether a subclass of tuple, such as a named tuple, holds its items and nothing else."""
    overrides = any(getattr(cls, name) is not getattr(tuple, name) for name in ("__getitem__", "__len__"))
    return not (overrides or cls.__dictoffset__)


def _fields(dataclass: Any) -> tuple[Any, ...]:
    import dataclasses

    return dataclasses.fields(dataclass)


def _compared_fields(instance: Any) -> dict[str, object]:
    fields = _fields(instance)
    compared = {field.name: getattr(instance, field.name, UNSET) for field in fields if field.compare}
    if not (compares_by_identity(type(instance)) and is_plain_object(instance)):
        return compared
    # Without an `__eq__` nothing says that the fields are all that matters, and a subclass may hold more.
    declared = {field.name for field in fields}
    return compared | {name: value for name, value in attributes_of(instance).items() if name not in declared}
