"""What `save` keeps in a safetensors file's metadata: a version, and the saved value as JSON.

In the JSON, an object with one key says what a node is. Tensors are named, and lie in the file as usual:

    {"w": tensor, "sizes": (2, 3)}    is    {"dict": [["w", {"tensor": "w"}], ["sizes", {"tuple": [2, 3]}]]}
"""

from __future__ import annotations

import base64
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorclose import _native
from tensorclose._arrays.host import HostArray
from tensorclose._base.containers import DATACLASS, MAPPING, SEQUENCE, container_of, is_bytes
from tensorclose._base.contents import holds_arrays
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.flattener import Flattener
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_array
from tensorclose._base.paths import KeyPath, name_of
from tensorclose._checkpoints.flattening import MAX_FILE_DEPTH, too_deep
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.trouble import Refusal, parsing

VERSION_KEY, STRUCTURE_KEY = "tensorclose.version", "tensorclose.structure"
VERSION = "1"
# Longer integers are written in hexadecimal, since other readers of JSON would round them.
_MOST_BITS = 53
# Numbers can be chosen to have one hash, and a dict of them takes quadratic time.
_MOST_COLLIDING = 1000


class Encoder:
    def __init__(self, store: Callable[[KeyPath, Any], dict[str, str]]) -> None:
        """`store` takes an array at a path, and returns its node."""
        self._store = store
        self._flattener = Flattener(opens_objects=False)

    def node_of(self, value: Any, path: KeyPath = ()) -> object:
        if len(path) >= MAX_FILE_DEPTH:
            raise ValueError(
                f"A container holds itself, or they are nested deeper than {MAX_FILE_DEPTH - 1}."
            )
        if is_array(value):
            return self._store(path, value)
        container = None if is_bytes(value) else container_of(value)
        if container not in (SEQUENCE, MAPPING, DATACLASS):
            return _node_of_plain(value, path)
        opened = self._flattener.items_of(value)
        items = opened or list(container.items(value))
        nodes = [self.node_of(item, (*path, key)) for key, item in items]
        # A list would lose the names of attributes, and one of dataclasses must be opened when it is read.
        if container is SEQUENCE and (not opened or (len(items) == len(value) and holds_arrays(value))):
            return {"tuple" if isinstance(value, tuple) else "list": nodes}
        return {
            "dict": [[_node_of_key(key, path), node] for (key, _), node in zip(items, nodes, strict=True)]
        }


def _node_of_key(key: object, path: KeyPath) -> object:
    return (
        {"tuple": [_node_of_key(each, path) for each in key]}
        if type(key) is tuple
        else _node_of_plain(key, path)
    )


def _node_of_plain(value: Any, path: KeyPath) -> object:
    if isinstance(value, np.generic) and value.dtype.name in DTYPES and DTYPES[value.dtype.name].in_numpy:
        return {"scalar": [value.dtype.name, np.asarray(value, held_as(value.dtype.name)).tobytes().hex()]}
    if type(value) is int and value.bit_length() > _MOST_BITS:
        return {"int": hex(value)}
    if type(value) is float and not math.isfinite(value):
        return {"float": repr(value)}
    if type(value) is complex:
        return {"complex": [repr(value.real), repr(value.imag)]}
    if is_bytes(value):
        return {"bytes": base64.b64encode(value).decode()}
    if value is None or type(value) in (bool, int, float, str, np.str_):
        return value
    raise TypeError(
        f"Cannot save {type(value)} at {name_of(path)}: it is no array, container or plain value."
    )


def saved_content(tensors: Mapping[str, LazyTensor], metadata: Mapping[str, str]) -> list[object]:
    """The value that was saved, and then the tensors that others have added. Nothing if `save` wrote none."""
    if (version := metadata.get(VERSION_KEY)) is None:
        return []
    if version != VERSION:
        raise Refusal(
            f"it has version {version} of tensorclose's format, and this release reads {VERSION}: upgrade"
        )
    unused = dict(tensors)
    with parsing(f"damaged: its {STRUCTURE_KEY} is invalid, or names a tensor that it lacks"):
        try:
            return [_value_of(json.loads(metadata[STRUCTURE_KEY]), unused), unused]
        except RecursionError:
            raise too_deep() from None


def _value_of(node: Any, unused: dict[str, LazyTensor]) -> object:
    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"tensor": name, "dtype": dtype} if dtype in _native.DTYPES:
            stored = unused.pop(name)
            shape = stored.shape[:-1] if DTYPES[dtype].is_complex else stored.shape
            return LazyTensor(shape, stored.nbytes, partial(_reinterpreted, stored, dtype, shape))
        case {"tensor": name} if len(node) == 1:
            return unused.pop(name)
        case {"dict": entries}:
            keys = [_value_of(key, {}) for key, _ in entries]
            if max(Counter(map(hash, keys)).values(), default=0) > _MOST_COLLIDING:
                raise Refusal(f"a dict has more than the limit of {_MOST_COLLIDING:,} keys with one hash")
            values = {key: _value_of(item, unused) for key, (_, item) in zip(keys, entries, strict=True)}
            if len(values) == len(entries):
                return values
        case {"list": list(items)} | {"tuple": list(items)}:
            return (list if "list" in node else tuple)(_value_of(item, unused) for item in items)
        case {"scalar": [dtype, digits]} if DTYPES[dtype].in_numpy:
            [scalar] = np.frombuffer(bytes.fromhex(digits), held_as(dtype))
            return scalar
        case {"int": digits}:
            return int(digits, 16)
        case {"float": text}:
            return float(text)
        case {"complex": [real, imaginary]}:
            return complex(float(real), float(imaginary))
        case {"bytes": text}:
            return base64.b64decode(text, validate=True)
    raise ValueError


def _reinterpreted(stored: LazyTensor, dtype: str, shape: tuple[int, ...]) -> HostArray:
    with parsing(f"damaged: its data does not fit the dtype {dtype}"):
        return HostArray(stored.load().data.reshape(-1).view(held_as(dtype)).reshape(shape), dtype)
