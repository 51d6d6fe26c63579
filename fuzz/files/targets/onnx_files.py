"""What we make of an ONNX model that protobuf has parsed: names, sparse tensors and external data."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from fuzz.files.forms import Form, bytes_of, written
from tests.checkpoints.writers import onnx_file

_VALUES = np.arange(3, dtype="f4")
_TYPES = ["FLOAT16", "BFLOAT16", "INT4", "FLOAT8E5M2", "BOOL", "UINT64", "COMPLEX64"]


def forms():
    tensors = [helper.make_tensor("w", getattr(TensorProto, name), [3], [1, 0, 1]) for name in _TYPES]
    tensors += [
        numpy_helper.from_array(_VALUES, "w"),
        helper.make_tensor("w", TensorProto.STRING, [1], [b"a"]),
    ]
    models = [_model(initializer=[tensor]) for tensor in tensors]
    for indices in [0, 2, 5], [[0, 0], [0, 2], [1, 2]]:
        parts = (numpy_helper.from_array(array, "w") for array in (_VALUES, np.array(indices)))
        models.append(_model(sparse_initializer=[helper.make_sparse_tensor(*parts, [2, 3])]))
    nodes = [
        helper.make_node("Constant", [], ["table"], value=tensors[0]),
        helper.make_node("Constant", [], ["sizes"], value_ints=[1, 2]),
        helper.make_node("If", [], ["y"], then_branch=models[0].graph),
        helper.make_node("Tree", [], [], floats=[0.5], ints=range(9), tensors=tensors[:2]),
    ]
    models += [_model([node]) for node in nodes]
    models.append(_model())
    models[-1].functions.append(helper.make_function("domain", "f", [], [], nodes[:1], []))
    models[-1].training_info.add().algorithm.CopyFrom(models[0].graph)
    seeds = [model.SerializeToString() for model in models]
    options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    seeds.append(bytes_of(onnx_file, {"a": torch.arange(6.0), "b": torch.arange(2)}, **options))
    yield Form(seeds, written, _read_by_onnx)
    # One part of a model, round which the lengths are written to fit.
    external = onnx.load_from_string(seeds[-1]).graph.initializer
    sparse = [each for model in models for each in model.graph.sparse_initializer]
    for field, parts in (
        ("initializer", [*tensors, *external]),
        ("sparse_initializer", sparse),
        ("node", nodes),
    ):
        yield Form([part.SerializeToString() for part in parts], _as_part(field), _read_by_onnx)


def _model(nodes=(), **tensors):
    return helper.make_model(helper.make_graph(nodes, "graph", [], [], **tensors))


def _as_part(field):
    def write(data):
        model = _model()
        try:
            getattr(model.graph, field).add().ParseFromString(data)
        except Exception:
            return written(data)
        return written(model.SerializeToString())

    return write


def _read_by_onnx(path):
    graph = onnx.load_from_string(Path(path).read_bytes()).graph
    return {
        f"{tensor.name}": numpy_helper.to_array(tensor, str(Path.cwd()))
        for tensor in graph.initializer
        if tensor.data_type != TensorProto.STRING
    }
