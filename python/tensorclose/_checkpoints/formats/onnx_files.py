"""ONNX: the tensors of a model, wherever in it they lie. The graph is not compared."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._arrays.host import HostArray
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.extras import library_of_extra
from tensorclose._checkpoints.formats.regions import Region, mapped
from tensorclose._checkpoints.formats.siblings import confined_sibling
from tensorclose._checkpoints.formats.sizes import MOST_DENSE_ELEMENTS
from tensorclose._checkpoints.trouble import Refusal, blaming, parsing

_DAMAGED = "truncated or damaged: it is not a whole ONNX model"
# Protobuf's own limit.
_MAX_BYTES = 2**31
# A constant of up to so many elements is taken for a part of the graph, such as a shape or an exponent.
_LARGEST_OPERAND = 8
# By a constant's attribute: its type, the field that holds its numbers, and their dtype.
_NUMBERS_OF_CONSTANTS = {
    "value_float": ("FLOAT", "f", "f4"),
    "value_floats": ("FLOATS", "floats", "f4"),
    "value_int": ("INT", "i", "i8"),
    "value_ints": ("INTS", "ints", "i8"),
}


def looks_like_onnx(start: bytes) -> bool:
    """Whether it starts with a small `ir_version` and another field of a model. It has no magic number."""
    return (
        len(start) > 2
        and start[0] == 0x08
        and 0 < start[1] < 0x40
        and start[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"
    )


def read_onnx(path: Path) -> Checkpoint:
    onnx = library_of_extra("onnx", "onnx", "an ONNX model")
    if path.stat().st_size >= _MAX_BYTES:
        raise Refusal(f"damaged: an ONNX file cannot have {_MAX_BYTES:,} bytes or more")
    with parsing(_DAMAGED):
        model = onnx.ModelProto.FromString(path.read_bytes())
    # A file that is cut between two fields still parses. These two are required, and follow each other.
    if not (model.HasField("graph") and model.opset_import):
        raise Refusal(_DAMAGED)
    reader = _Reader(onnx, path)
    reader.add_graph(model.graph, "")
    for function in model.functions:
        prefix = "".join(f"{part}." for part in (function.domain, function.name, function.overload) if part)
        reader.add_nodes(function.node, prefix)
        reader.add_attributes(function.attribute_proto, f"{prefix}(default)")
    for number, training in enumerate(model.training_info):
        for name in ("initialization", "algorithm"):
            reader.add_graph(getattr(training, name), f"(training {number} {name}).")
    reader.checkpoint.remark("is an ONNX model: its tensors were read, and its graph is not compared")
    return reader.checkpoint


class _Reader:
    def __init__(self, onnx: Any, path: Path) -> None:
        self._onnx, self._path = onnx, path
        self.checkpoint = Checkpoint([path], "onnx")
        self._external: dict[str, Region] = {}

    def add_graph(self, graph: Any, prefix: str) -> None:
        for tensor in graph.initializer:
            self._add(f"{prefix}{tensor.name}", tensor)
        for tensor in graph.sparse_initializer:
            self._add(f"{prefix}{tensor.values.name}", tensor)
        self.add_nodes(graph.node, prefix)

    def add_nodes(self, nodes: Any, prefix: str) -> None:
        for number, node in enumerate(nodes):
            # A node's own name is optional, but those of its outputs are unique.
            name = f"{prefix}{next(filter(None, node.output), f'(node {number})')}"
            if node.op_type == "Constant" and len(node.attribute) == 1:
                self._add_constant(name, node.attribute[0])
            else:
                self.add_attributes(node.attribute, name)

    def add_attributes(self, attributes: Any, owner: str) -> None:
        for attribute in attributes:
            for name, part in _parts_of(attribute, f"{owner}.{attribute.name}"):
                if isinstance(part, self._onnx.GraphProto):
                    self.add_graph(part, f"{name}.")
                else:
                    self._add(name, part)
                    self._mark_if_operand(name, tuple(part.dims))
            # Classical models keep their weights so. A short list is a setting, such as a kernel's shape.
            for numbers, dtype in (attribute.floats, "f4"), (attribute.ints, "i8"):
                if len(numbers) > (_LARGEST_OPERAND if dtype == "i8" else 0):
                    self._add_numbers(f"{owner}.{attribute.name}", np.array(numbers, dtype))

    def _add_constant(self, name: str, attribute: Any) -> None:
        if attribute.name in _NUMBERS_OF_CONSTANTS and not attribute.ref_attr_name:
            kind, field, dtype = _NUMBERS_OF_CONSTANTS[attribute.name]
            if attribute.type != getattr(attribute, kind):
                raise Refusal(f"damaged: the constant {name} is not of the type that it names")
            self._add_numbers(name, np.array(getattr(attribute, field), dtype))
        for own_name, tensor in _parts_of(attribute, name):
            self._add(own_name, tensor)
            self._mark_if_operand(own_name, tuple(tensor.dims))

    def _add_numbers(self, name: str, numbers: NDArray[Any]) -> None:
        self.checkpoint.add_tensor(
            name, numbers.shape, numbers.nbytes, partial(HostArray.from_numpy, numbers)
        )
        self._mark_if_operand(name, numbers.shape)

    def _add(self, name: str, tensor: Any) -> None:
        shape = tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise Refusal(f"damaged: {name} claims the shape {shape}")
        if isinstance(tensor, self._onnx.SparseTensorProto):
            load = partial(_densified, self._loader(tensor.values), self._loader(tensor.indices), shape)
        elif tensor.data_type == self._onnx.TensorProto.STRING:
            self.checkpoint.add(name, [list(shape), list(tensor.string_data)])
            self.checkpoint.asides[name] = True
            return
        else:
            load = self._loader(tensor)
        # The size is only for a progress bar.
        self.checkpoint.add_tensor(name, shape, 4 * math.prod(shape), lambda: HostArray.from_numpy(load()))

    def _mark_if_operand(self, name: str, shape: tuple[int, ...]) -> None:
        if math.prod(shape) <= _LARGEST_OPERAND:
            self.checkpoint.asides[name] = True

    def _loader(self, tensor: Any) -> partial[NDArray[Any]]:
        is_external = tensor.data_location == self._onnx.TensorProto.EXTERNAL
        return partial(_values, self._onnx, tensor, self._region_of(tensor) if is_external else None)

    def _region_of(self, tensor: Any) -> Region:
        """Where external data lies. onnx would refuse a file behind a link, as in a download cache."""
        fields = {entry.key: entry.value for entry in tensor.external_data}
        if (location := fields.get("location", "")) not in self._external:
            file = confined_sibling(self._path, location)
            self._external[location] = Region.of(file)
            self.checkpoint.add_file(file)
        whole = self._external[location]
        with parsing("damaged: the place of its external data is not a number"):
            start = int(fields.get("offset", 0))
            size = int(fields.get("length", whole.size - start))
        with blaming(whole.path):
            return whole.part(start, size)


def _parts_of(attribute: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors and graphs in an attribute."""
    for field in ("t", "sparse_tensor", "g"):
        if attribute.HasField(field):
            yield name, getattr(attribute, field)
    for number, part in enumerate([*attribute.tensors, *attribute.sparse_tensors, *attribute.graphs]):
        yield f"{name}.{number}", part


def _values(onnx: Any, tensor: Any, external: Region | None) -> NDArray[Any]:
    with parsing("damaged, or too new for the installed onnx: its data does not fit its shape and type"):
        shape, dtype = tuple(tensor.dims), onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if external and external.size == math.prod(shape) * dtype.itemsize and dtype.kind in "biufc":
            return mapped(external.path, external.start, dtype, shape)
        if external:
            tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=bytes(external.data()))
        return np.asarray(onnx.numpy_helper.to_array(tensor))


def _densified(values: Any, indices: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    if math.prod(shape) > MOST_DENSE_ELEMENTS:
        raise Refusal(f"it is sparse, and has more elements than the limit of {MOST_DENSE_ELEMENTS:,}")
    with parsing("damaged: its indices do not fit its values or its shape"):
        stored, places = values(), indices()
        flat = np.ravel_multi_index(places.T, shape) if places.ndim > 1 else places
        if flat.shape != stored.shape or len(np.unique(flat)) < len(flat) or (flat < 0).any():
            raise ValueError
        dense: NDArray[Any] = np.zeros(shape, stored.dtype)
        dense.reshape(-1)[flat] = stored
    return dense
