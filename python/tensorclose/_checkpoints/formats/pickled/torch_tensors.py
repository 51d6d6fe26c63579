"""The makers of torch's tensors. Any that is not here, such as a nested one, is compared as its parts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorclose._arrays.host import HostArray
from tensorclose._base.dtypes import DTYPES
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.flattening import ITSELF, Aside
from tensorclose._checkpoints.formats.elements import held_as
from tensorclose._checkpoints.formats.pickled.opcodes import Persistent, Record
from tensorclose._checkpoints.formats.pickled.plain_values import is_shape
from tensorclose._checkpoints.formats.pickled.rebuilding import Maker, Rebuilder, name_of, nodes_by_name
from tensorclose._checkpoints.formats.pickled.torch_quantized import quantized
from tensorclose._checkpoints.formats.pickled.torch_sparse import sparse
from tensorclose._checkpoints.formats.pickled.torch_views import Storage, View
from tensorclose._checkpoints.formats.sizes import shaping
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal

_DAMAGED = "damaged: a tensor in its pickle has the wrong arguments"
_SHARD_REMARK = "one rank's shard of a DTensor, and only that shard and its place were compared"
# Attributes by which torch and transformers note how a tensor is used, and not what it holds.
_FLAGS_OF_USE = ("_is_buffer", "persistent", "_is_param", "_is_hf_initialized")


def torch_makers(storages: Mapping[Persistent, Storage]) -> dict[str, Maker]:
    own: dict[str, Maker] = {
        **dict.fromkeys(["tensor", "tensor_v2"], partial(_dense, storages, False)),
        "tensor_v3": partial(_dense, storages, True),
        "qtensor": partial(_quantized, storages),
        **dict.fromkeys(["sparse_tensor", "sparse_csr_tensor"], _sparse),
        **dict.fromkeys(["parameter", "device_tensor_from_numpy", "device_tensor_from_cpu_tensor"], _first),
        "parameter_with_state": _parameter_with_state,
        "meta_tensor_no_storage": _meta,
    }
    return {f"torch._utils._rebuild_{name}": maker for name, maker in own.items()} | {
        "torch._tensor._rebuild_from_type_v2": _subclass
    }


def dtype_named_by(symbol: object) -> str:
    name = name_of(symbol).removeprefix("torch.")
    if name not in DTYPES or not DTYPES[name].in_torch:
        raise Refusal(f"damaged or too new: its pickle names the unknown dtype {name}")
    return name


def _view(storages: Mapping[Persistent, Storage], record: Record, rebuilder: Rebuilder) -> View:
    """The view that the first four arguments describe. It is yet to be checked."""
    match record.arguments:
        case (Persistent() as persistent, offset, shape, strides, *_) if persistent in storages:
            storage = storages[persistent]
            # A tuple is the rule, and needs no rebuilding.
            shape, strides = (
                each if type(each) is tuple else rebuilder.value(each) for each in (shape, strides)
            )
            return View(storage, storage.dtype, offset, shape, strides)
    raise Refusal(_DAMAGED)


def _dense(
    storages: Mapping[Persistent, Storage], has_dtype: bool, record: Record, rebuilder: Rebuilder
) -> Any:
    view, rest = _view(storages, record, rebuilder), list(record.arguments[6:])
    if has_dtype:
        view = view._replace(dtype=dtype_named_by(rest.pop(0) if rest else None))
    match rebuilder.values(rest):
        # torch writes only the flags that are set, and takes any that is there for set.
        case [dict() as flags] if flags.keys() <= {"conj", "neg"}:
            view = view._replace(is_conj="conj" in flags, is_neg="neg" in flags)
        case [] | [None]:
            pass
        case _:
            raise Refusal(_DAMAGED)
    if view.dtype.startswith("q"):
        raise Refusal(_DAMAGED)
    return _with_attributes(view.checked().lazy(), rebuilder.attributes(record))


def _quantized(storages: Mapping[Persistent, Storage], record: Record, rebuilder: Rebuilder) -> LazyTensor:
    return quantized(_view(storages, record, rebuilder), *rebuilder.values(record.arguments[4:5]))


def _sparse(record: Record, rebuilder: Rebuilder) -> LazyTensor:
    match rebuilder.values(record.arguments):
        case [Symbol(layout), tuple(parts)]:
            return sparse(layout.removeprefix("torch."), parts)
    raise Refusal(_DAMAGED)


def _first(record: Record, rebuilder: Rebuilder) -> Any:
    if not record.arguments:
        raise Refusal(_DAMAGED)
    return rebuilder.value(record.arguments[0])


def _parameter_with_state(record: Record, rebuilder: Rebuilder) -> Any:
    return _with_attributes(_first(record, rebuilder), _attributes_in(record.arguments[3:], rebuilder))


def _subclass(record: Record, rebuilder: Rebuilder) -> Any:
    """A tensor of a subclass, or one with attributes."""
    match record.arguments:
        case (_, Symbol(cls), _, (None, Record() as slots)) if cls.endswith(".DTensor"):
            return _dtensor(nodes_by_name(slots), rebuilder)
        case (maker, cls, tuple(arguments), state):
            tensor = rebuilder.value(Record(maker, arguments))
            attributes = _attributes_in([state], rebuilder)
            # A wrapper has nothing but its attributes, and only its class says what those mean.
            if name_of(maker) == "torch._utils._rebuild_wrapper_subclass":
                return rebuilder.joined({"(class)": rebuilder.value(cls), "(wrapper)": tensor}, attributes)
            return _with_attributes(tensor, attributes)
    raise Refusal(_DAMAGED)


def _attributes_in(states: Any, rebuilder: Rebuilder) -> dict[Any, Any]:
    instance = Record(None)
    instance.states = [state for state in states if state is not None]
    return rebuilder.attributes(instance)


def _with_attributes(tensor: object, attributes: dict[Any, Any]) -> object:
    kept: dict[object, object] = {
        Aside(name): each
        for name, each in attributes.items()
        if not (name in _FLAGS_OF_USE and type(each) is bool)
    }
    return {ITSELF: tensor, **kept} if kept else tensor


def _dtensor(slots: dict[str, Any], rebuilder: Rebuilder) -> object:
    """A rank's shard with its place, or the plain tensor where each rank has all of it."""
    spec = nodes_by_name(slots.get("_spec"))
    if "_local_tensor" not in slots or type(spec.get("placements")) not in (tuple, list):
        raise Refusal("damaged or too new: a DTensor in its pickle has no shard or no placements")
    local = rebuilder.value(slots["_local_tensor"])
    if all(name_of(getattr(each, "maker", None)).endswith(".Replicate") for each in spec["placements"]):
        return local
    rebuilder.remarks[_SHARD_REMARK] = None
    place = {
        "placements": spec["placements"],
        "coordinate": nodes_by_name(spec.get("mesh")).get("_coordinate_on_dim"),
        "full shape": getattr(spec.get("tensor_meta"), "arguments", ())[:1],
    }
    return {ITSELF: local, "(shard)": {name: rebuilder.value(node) for name, node in place.items()}}


def _meta(record: Record, rebuilder: Rebuilder) -> LazyTensor:
    match rebuilder.values(record.arguments):
        case [symbol, shape, *_] if is_shape(shape):
            dtype = dtype_named_by(symbol)
        case _:
            raise Refusal(_DAMAGED)

    def load() -> HostArray:
        if math.prod(shape):
            raise Refusal("it is a meta tensor, which has no values")
        with shaping(shape):
            return HostArray(np.empty(shape, held_as(dtype)), dtype)

    return LazyTensor(shape, 0, load)
