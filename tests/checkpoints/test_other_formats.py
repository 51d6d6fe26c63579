"""GGUF, ONNX, HDF5 and Keras files, as their makers' libraries write them."""

import sys
from pathlib import Path

import gguf
import h5py
import numpy as np
import onnx
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from onnx import helper, numpy_helper

from tensorclose import assert_equal, compare, load
from tests.checkpoints.test_formats import statuses
from tests.checkpoints.writers import gguf_file, hdf5_file, legacy_torch, onnx_file, safetensors, saved
from tests.processes import run_python
from tests.systems import link_or_skip


def tensors(shift=0):
    generator = torch.Generator().manual_seed(0)
    found = {f"blk.{n}.weight": torch.randn(4 + n, 64, generator=generator) for n in range(3)}
    found["blk.2.weight"][3, 5] += shift
    return found


EACH_WRITER = pytest.mark.parametrize(
    "write", [gguf_file, onnx_file, hdf5_file, legacy_torch, saved], ids=lambda write: write.__name__
)


@EACH_WRITER
def test_equal_changed_and_cut(write, command):
    whole = Path(write(tensors(), "whole")).read_bytes()
    assert command("whole", write(tensors(), "same")).status == 0
    assert command("whole", safetensors(tensors(), "other")).status == 0
    assert "Worst: [3, 5]" in command("whole", write(tensors(1), "changed")).out
    for length in [*range(40), *range(40, len(whole), 97), *range(len(whole) - 12, len(whole))]:
        Path("cut").write_bytes(whole[:length])
        assert command("cut", "whole").status == 2, length
    Path("twice").write_bytes(whole * 2)
    assert command("twice", "whole").status == 2


@pytest.mark.parametrize(
    ("write", "module", "extra"),
    [(gguf_file, "gguf", "gguf"), (onnx_file, "onnx", "onnx"), (hdf5_file, "h5py", "hdf5")],
)
def test_a_missing_extra_is_named(write, module, extra, trouble, monkeypatch):
    write(tensors(), "file")
    monkeypatch.setitem(sys.modules, module, None)
    assert trouble("file", "file").endswith(f"pip install 'tensorclose[{extra}]'")


@pytest.mark.parametrize(
    "kind", [Type.Q8_0, Type.Q4_0, Type.Q5_1, Type.Q4_K, Type.BF16], ids=lambda kind: kind.name
)
def test_quantized_gguf_has_the_values_that_its_library_gives(kind):
    elements, nbytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 100, (3, 512 // elements * nbytes), np.uint8)
    loaded = load(gguf_file({"w": (blocks, kind)}, "file"))
    assert_equal(loaded, {"w": gguf.dequantize(blocks, kind)}, check_dtype=kind != Type.BF16)


def test_big_endian_gguf():
    assert_equal(tensors(), load(gguf_file(tensors(), "file", endianess=gguf.GGUFEndian.BIG)))


def test_gguf_splits(command, trouble):
    Path("splits").mkdir()
    gguf_file(tensors(), Path("splits/model.gguf"), split=1)
    first, _, last = sorted(Path("splits").iterdir())
    for path in first, last, "splits":
        assert statuses(command, path, safetensors(tensors(1), "other")) == {
            "blk.0.weight": "close",
            "blk.1.weight": "close",
            "blk.2.weight": "values",
        }
    last.unlink()
    assert "cannot read this split" in trouble(first, "other")


def test_the_keys_of_gguf_count_between_two_such_files(command):
    def written(name, base):
        return gguf_file(tensors(), name, prepare=lambda writer: base and writer.add_rope_freq_base(base))

    assert statuses(command, written("a", 1e4), written("b", 1e6))["llama.rope.freq_base"] == "values"
    assert statuses(command, written("c", None), "b")["llama.rope.freq_base"] == "missing"
    assert not compare(load("c"), load("b"))
    assert list(load("a")) == list(tensors())
    assert "llama.rope.freq_base" in command("a", safetensors(tensors(), "plain")).out.splitlines()[-1]


def test_onnx_constants_and_subgraphs(command):
    def written(name, shift):
        values = np.arange(12, dtype="f4") + shift
        branch = helper.make_graph([], "branch", [], [], [numpy_helper.from_array(values, "inner")])
        half = helper.make_tensor("", onnx.TensorProto.FLOAT16, [12], values)
        nodes = [
            helper.make_node("Constant", [], ["table"], value=half),
            helper.make_node("Constant", [], ["epsilon"], value_float=float(shift)),
            helper.make_node("If", ["x"], ["y"], then_branch=branch),
        ]
        return onnx_file({}, name, nodes)

    found = statuses(command, written("a", 0), written("b", 1))
    assert found == dict.fromkeys(["table", "epsilon", "y.then_branch.inner"], "values")
    assert "its graph is not compared" in command("a", "a").out


def test_external_data_of_onnx(command, trouble):
    for folder in "model", "elsewhere":
        Path(folder).mkdir()
    onnx_file(tensors(), "model/model.onnx", save_as_external_data=True, location="weights.bin")
    assert command("model/model.onnx", safetensors(tensors(), "same")).status == 0
    assert command("model/model.onnx", safetensors(tensors(1), "other")).status == 1

    model = onnx.load("model/model.onnx", load_external_data=False)
    for location in "../model/weights.bin", str(Path("model/weights.bin").absolute()):
        model.graph.initializer[0].external_data[0].value = location
        Path("elsewhere/model.onnx").write_bytes(model.SerializeToString())
        assert "outside its folder" in trouble("elsewhere/model.onnx", "same")


def test_external_data_of_onnx_behind_links(command, trouble):
    for folder in "blobs", "snapshot", "elsewhere":
        Path(folder).mkdir()
    onnx_file(tensors(), "blobs/model.onnx", save_as_external_data=True, location="weights.bin")
    for name in "model.onnx", "weights.bin":
        link_or_skip(Path("snapshot", name), Path("blobs", name).rename(f"blobs/{len(name)}").absolute())
    assert command("snapshot/model.onnx", safetensors(tensors(), "same")).status == 0
    assert command("snapshot/model.onnx", safetensors(tensors(1), "other")).status == 1

    model = onnx.load("snapshot/model.onnx", load_external_data=False)
    link_or_skip("elsewhere/link", Path("blobs/11").absolute())
    for location in "../blobs/11", str(Path("blobs/11").absolute()), "link":
        model.graph.initializer[0].external_data[0].value = location
        Path("elsewhere/model.onnx").write_bytes(model.SerializeToString())
        assert "outside its folder" in trouble("elsewhere/model.onnx", "same")


def test_hdf5_links_attributes_and_chunks(command):
    def written(name, shift):
        with h5py.File(name, "w", userblock_size=1024) as file:
            file["a"], file["b"] = np.zeros(3), np.ones(3)
            file["soft"], file["hard"], file["loop"] = (
                h5py.SoftLink("/" + "ab"[shift]),
                file["ab"[shift]],
                file,
            )
            file.attrs["table"] = np.arange(3) + shift
            file.create_dataset("packed", data=np.arange(99.0) + shift, compression="gzip")
            file["text"] = f"run {shift}"
        return name

    found = statuses(command, written("one", 0), written("other", 1))
    assert {name for name, status in found.items() if status != "close"} == {
        "soft",
        "hard",
        "@table",
        "packed",
        "text",
    }


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda file: file.update(w=h5py.ExternalLink("other", "/blk")), "a link into another file"),
        (
            lambda file: file.create_dataset("w", (4,), "u1", external=[("other", 0, 4)]),
            "data in other files",
        ),
        (lambda file: file.create_dataset("w", (2**40,), "f4", chunks=(1024,)), "over 1032 times"),
    ],
    ids=["link", "storage", "size"],
)
def test_hdf5_is_held_to_its_own_file(add, cause, trouble):
    hdf5_file(tensors(), "other")
    with h5py.File("file", "w") as file:
        add(file)
    assert cause in trouble("file", "file")


@pytest.mark.skipif(np.__version__.startswith("1."), reason="Keras cannot save a model with NumPy 1")
def test_keras(command):
    code = """
        import keras, numpy
        from keras.layers import Dense
        model = keras.Sequential([keras.Input([40]), Dense(50), Dense(60, dtype="bfloat16")])
        model.save("a.keras")
        model.save_weights("a.weights.h5")
        model.save_weights("sharded.weights.json", max_shard_size=1e-5)
        model.layers[1].bias.assign(numpy.arange(60) == 7)
        model.save("b.keras")
    """
    run_python(code, KERAS_BACKEND="jax", KERAS_HOME=".")
    assert command("a.keras", "a.weights.h5").status == command("a.keras", "sharded.weights.json").status == 0
    assert [item.path for item in compare(load("a.keras"), load("b.keras")).failures] == [
        ("layers.dense_1.vars.1",)
    ]
    assert_equal(load("b.keras")["layers.dense_1.vars.1"], (torch.arange(60) == 7).bfloat16())


def test_hdf5_references_are_compared_by_their_targets(command):
    def written(name, shift):
        with h5py.File(name, "w") as file:
            file["a"], file["b"], file["c"] = np.zeros((3, 3))
            file.attrs["object"], file.attrs["region"] = file["ab"[shift]].ref, file["a"].regionref[shift:2]
            file.create_dataset("list", (2,), h5py.ref_dtype)[0] = file["ab"[shift]].ref
            file["a"].make_scale()
            file["c"].dims[0].attach_scale(file["a"])
        return name

    assert command(written("one", 0), written("same", 0)).status == 0
    found = statuses(command, "one", written("other", 1))
    assert {name for name, status in found.items() if status != "close"} == {"@object", "@region", "list.0"}


def test_no_tolerance_applies_to_a_key_of_gguf(command):
    for name, epsilon in ("a", 1e-5), ("b", 1e-6):
        gguf_file(tensors(), name, prepare=lambda writer, e=epsilon: writer.add_layer_norm_rms_eps(e))
    assert command("a", "b", "--atol", "1e-3").status == 1


def test_an_hdf5_dataset_of_arrays():
    with h5py.File("file", "w") as file:
        file.create_dataset("w", (2,), np.dtype(("f4", (3,))))[1] = np.ones(3)
    assert_equal(load("file"), {"w": np.array([[0, 0, 0], [1, 1, 1]], "f4")})


@pytest.mark.parametrize(
    "fill",
    [
        lambda file, labels, _: file.create_dataset("w", data=[0, 1], dtype=labels),
        lambda file, labels, _: file.create_dataset("w", data=np.zeros(2, [("kind", labels, (2,))])),
        lambda file, labels, _: file.create_dataset("w", data=[0]).attrs.create("kind", 1, dtype=labels),
        lambda file, _, number: file.create_dataset("x/vars", data=[0]).attrs.create("name", [1.0, number]),
    ],
    ids=["labels", "labels of a field", "labels of an attribute", "numbers under Keras' key"],
)
def test_what_stands_beside_hdf5_values(fill, command):
    for number in range(2):
        with h5py.File(f"{number}.h5", "w") as file:
            fill(file, h5py.enum_dtype({"cat": number, "dog": 1 - number}), number)
    assert (command("0.h5", "0.h5").status, command("0.h5", "1.h5").status) == (0, 1)
