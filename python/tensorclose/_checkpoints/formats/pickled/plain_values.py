"""The makers of Python's and NumPy's own values. Each leaves a record that it does not foresee as it is."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._base.contents import holds_arrays
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.formats.pickled.opcodes import Record
from tensorclose._checkpoints.formats.pickled.rebuilding import Maker, Rebuilder, is_atom, written_out
from tensorclose._checkpoints.formats.sizes import MAX_DIMENSIONS
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, parsing

# An entry is a pointer, so a copy of so many bytes takes as much memory as that of one entry.
_BYTES_PER_COPIED_ENTRY = 8
_MISFIT = "damaged: the data of a NumPy array in its pickle does not fit the shape"


def _mapping(record: Record, rebuilder: Rebuilder) -> Any:
    entries = rebuilder.entries(record)
    match rebuilder.values(record.arguments):
        case [dict() as given]:
            entries = rebuilder.joined(given, entries)
        # Python 2 gave an ordered dict its items as a list.
        case [list() as pairs] if all(
            type(pair) is list and len(pair) == 2 and is_atom(pair[0]) for pair in pairs
        ):
            entries = rebuilder.joined(dict(pairs), entries)
        # The argument of a `defaultdict` is its factory.
        case [] | [Symbol() | None]:
            pass
        case _:
            return NotImplemented
    if not record.states:
        return NotImplemented if record.items else entries
    attributes = rebuilder.attributes(record)
    # A state dict keeps the versions of its modules there.
    if not holds_arrays(attributes.get("_metadata")):
        attributes.pop("_metadata", None)
    mirrors = [name for name, value in attributes.items() if name in entries and entries[name] is value]
    return rebuilder.joined(
        entries, {name: value for name, value in attributes.items() if name not in mirrors}
    )


def _items(record: Record, rebuilder: Rebuilder) -> list[Any]:
    """The items of a container: those of its first argument, and those that were added."""
    [given, *_] = rebuilder.values(record.arguments) or [()]
    if not isinstance(given, list | tuple):
        raise Refusal("damaged: a container in its pickle is not made of items")
    rebuilder.count_copied(len(given))
    return [*given, *rebuilder.values(record.items)]


def _set(record: Record, rebuilder: Rebuilder) -> Any:
    items = _items(record, rebuilder)
    # The order of a set is not stable.
    return set(items) if all(map(is_atom, items)) else sorted(items, key=lambda item: written_out(item) or "")


def _of_arguments(make: Callable[..., object], *kinds: type) -> Maker:
    """The maker of a value that has nothing but arguments, each of one of some types."""

    def maker(record: Record, rebuilder: Rebuilder) -> Any:
        arguments = rebuilder.values(record.arguments)
        if record.states or record.items or record.keys_and_values:
            return NotImplemented
        if not all(type(argument) in kinds for argument in arguments):
            return NotImplemented
        rebuilder.count_copied(
            sum(len(each) for each in arguments if isinstance(each, str | bytes)) // _BYTES_PER_COPIED_ENTRY
        )
        try:
            return make(*arguments)
        except (TypeError, ValueError, OverflowError):
            return NotImplemented

    return maker


def _size(record: Record, rebuilder: Rebuilder) -> tuple[object, ...]:
    return tuple(int(each) if type(each) is bool else each for each in _items(record, rebuilder))


def _bytes(text: str | bytes = b"", encoding: str = "latin1") -> bytes:
    # Only this codec, since looking up another would import it.
    if encoding not in ("latin1", "latin-1"):
        raise ValueError
    return text.encode("latin1") if isinstance(text, str) else text


def _numpy_dtype(node: object) -> np.dtype[Any] | None:
    """The dtype that a record stands for, if it is one of numbers."""
    match node:
        case Record(
            maker=Symbol("numpy.dtype"), arguments=(str(code), *_), states=[(_, "<" | ">" | "|" as order, *_)]
        ) if re.fullmatch(r"b1|[iu][1248]|f[248]|c8|c16", code):
            dtype: np.dtype[Any] = np.dtype(order + code)
            return dtype
    return None


def _numpy_data(node: object, rebuilder: Rebuilder, size: int) -> bytes | bytearray:
    data = rebuilder.value(node)
    # Python 2 wrote bytes as text.
    if isinstance(data, str) and len(data) == size:
        rebuilder.count_copied(size // _BYTES_PER_COPIED_ENTRY)
        with parsing(_MISFIT):
            data = _bytes(data)
    if not isinstance(data, bytes | bytearray) or len(data) != size:
        raise Refusal(_MISFIT)
    return data


def _numpy_scalar(record: Record, rebuilder: Rebuilder) -> Any:
    match record.arguments:
        case (dtype_node, data) if (dtype := _numpy_dtype(dtype_node)) is not None:
            return np.frombuffer(_numpy_data(data, rebuilder, dtype.itemsize), dtype)[0]
    return NotImplemented


def _numpy_array(record: Record, rebuilder: Rebuilder) -> Any:
    match record:
        case Record(
            arguments=(Symbol("numpy.ndarray"), *_), states=[(1, tuple(shape), dtype_node, is_fortran, data)]
        ):
            order: Any = "F" if is_fortran else "C"
        case Record(arguments=(data, dtype_node, tuple(shape), "C" | "F" as order), states=[]):
            pass
        case _:
            return NotImplemented
    if (dtype := _numpy_dtype(dtype_node)) is None or not is_shape(shape):
        return NotImplemented
    content = _numpy_data(data, rebuilder, math.prod(shape) * dtype.itemsize)
    return LazyTensor(
        shape, len(content), lambda: HostArray.from_numpy(np.ndarray(shape, dtype, content, order=order))
    )


def is_shape(sizes: object) -> bool:
    return type(sizes) is tuple and len(sizes) <= MAX_DIMENSIONS and all(map(is_count, sizes))


def is_count(number: object) -> bool:
    return type(number) is int and 0 <= number < 2**63


def _namespace(record: Record, rebuilder: Rebuilder) -> Any:
    return NotImplemented if record.arguments or record.keys_and_values else rebuilder.attributes(record)


PLAIN_MAKERS: dict[str, Maker] = {
    **dict.fromkeys(["builtins.dict", "collections.OrderedDict"], _mapping),
    **dict.fromkeys(["collections.defaultdict", "collections.Counter"], _mapping),
    **dict.fromkeys(["builtins.set", "builtins.frozenset"], _set),
    **dict.fromkeys(
        ["builtins.bytes", "builtins.bytearray", "_codecs.encode"], _of_arguments(_bytes, str, bytes)
    ),
    **dict.fromkeys(["pathlib.PosixPath", "pathlib.PurePosixPath"], _of_arguments(PurePosixPath, str)),
    **dict.fromkeys(["pathlib.WindowsPath", "pathlib.PureWindowsPath"], _of_arguments(PureWindowsPath, str)),
    "builtins.complex": _of_arguments(complex, float, int),
    "collections.deque": _items,
    "argparse.Namespace": _namespace,
    "numpy._core.multiarray.scalar": _numpy_scalar,
    "numpy._core.multiarray._reconstruct": _numpy_array,
    "numpy._core.numeric._frombuffer": _numpy_array,
    "torch.Size": _size,
    "torch.torch_version.TorchVersion": _of_arguments(lambda text: text, str),
    "torch.serialization._get_layout": _of_arguments(Symbol, str),
    "torch.device": _of_arguments(lambda *parts: Symbol(":".join(map(str, parts))), str, int),
}
