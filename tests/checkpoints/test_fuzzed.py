"""Files with which the fuzzer got something other than a right answer or a foreseen line of trouble."""

import zipfile
import zlib
from pathlib import Path

import gguf
import h5py
import numpy as np
import pytest
import torch
from onnx import AttributeProto, helper

from tensorclose import load
from tests.checkpoints.test_damage import with_header
from tests.checkpoints.test_torch_files import rezipped
from tests.checkpoints.writers import gguf_file, torch_file
from tests.processes import WITHOUT_TORCH, run_python


def onnx_with_a_mistyped_constant(path):
    node = helper.make_node("Constant", [], ["sizes"], value_ints=[1, 2])
    node.attribute[0].type = AttributeProto.UNDEFINED
    Path(path).write_bytes(helper.make_model(helper.make_graph([node], "graph", [], [])).SerializeToString())


def zero_point_out_of_range(path):
    torch_file(torch._make_per_tensor_quantized_tensor(torch.ones(2, dtype=torch.uint8), 1.0, 256), path)


def float_zero_points_beside_32_bits(path):
    integers = torch.ones(2, dtype=torch.int32)
    torch_file(torch._make_per_channel_quantized_tensor(integers, torch.ones(2), torch.ones(2), 0), path)


def nameless_member(path):
    with zipfile.ZipFile(torch_file({}, path), "a") as archive:
        # `zipfile` ends a name at a null character as it reads, and as it makes a ZipInfo.
        (member := zipfile.ZipInfo("?")).filename = "\0"
        archive.writestr(member, b"")


def characters_past_unicode(path):
    with open(path, "wb") as file:
        np.save(file, np.array([65, 0x110000], ">u4").view(">U2"))


CAUSES = {
    nameless_member: "a member of the zip archive has no name",
    characters_past_unicode: "its strings or times are invalid",
    onnx_with_a_mistyped_constant: "the constant sizes is not of the type that it names",
    zero_point_out_of_range: "zero points do not fit its dtype",
    float_zero_points_beside_32_bits: "zero points do not fit its dtype",
}


@pytest.mark.parametrize("write", CAUSES, ids=lambda write: write.__name__)
def test_the_cause_is_named(write, trouble):
    write("bad")
    assert CAUSES[write] in trouble("bad", "bad")


def empty_torch_tensor(device):
    def write(size, path):
        sound = torch_file({"w": torch.empty(0, 77777, device=device)}, "sound")
        old, new = b"J" + (77777).to_bytes(4, "little"), b"\x8a\x08" + size.to_bytes(8, "little")
        rezipped(sound, path, lambda _, data: data.replace(old, new))

    return write


def empty_quantized_gguf(size, path):
    blocks = np.empty((0, 34), "u1")
    sound = Path(gguf_file({"w": (blocks, gguf.GGMLQuantizationType.Q8_0)}, "sound")).read_bytes()
    rank = (2).to_bytes(4, "little")
    Path(path).write_bytes(
        sound.replace(rank + (32).to_bytes(8, "little"), rank + size.to_bytes(8, "little"))
    )


def empty_float4_safetensors(size, path):
    Path(path).write_bytes(with_header(dtype="F4", shape=[0, size, 4], data_offsets=[0, 0]))


EMPTY_TENSORS = {
    "torch": empty_torch_tensor("cpu"),
    "meta": empty_torch_tensor("meta"),
    "quantized GGUF": empty_quantized_gguf,
    "float4 safetensors": empty_float4_safetensors,
}


@pytest.mark.parametrize("name", EMPTY_TENSORS)
def test_an_empty_tensor_whose_shape_no_array_can_have(name, command, trouble):
    EMPTY_TENSORS[name](2**40, "wide")
    assert command("wide", "wide").status == 0
    EMPTY_TENSORS[name](2**62, "bad")
    assert f"damaged: the data cannot have the shape (0, {2**62}" in trouble("bad", "bad")


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [(torch.tensor([1j]).conj(), b"\x88s", b"\x89s"), (torch.Size([1, 7]), b"K\1K\7", b"\x88K\7")],
    ids=["a flag that is there but false", "a bool as a size"],
)
def test_a_pickle_that_torch_never_writes_means_what_it_does_to_torch(value, old, new):
    with zipfile.ZipFile(torch_file({"w": value}, "sound")) as sound:
        assert sound.read("sound/data.pkl").count(old) == 1
    rezipped("sound", "odd", lambda name, data: data.replace(old, new) if name.endswith(".pkl") else data)
    assert str(np.asarray(load("odd")["w"], object).tolist()) == str(
        torch.as_tensor(torch.load("odd")["w"]).tolist()
    )


def hdf5_texts(old, new):
    def write(path):
        with h5py.File(path, "w") as file:
            file["texts"] = ["first", "other"]
        content = Path(path).read_bytes()
        assert content.count(old) == 1
        Path(path).write_bytes(content.replace(old, new))

    return write


def hdf5_chunk(data, filter_mask):
    def write(path):
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("w", (8,), "u1", chunks=(8,), compression="gzip")
            dataset.id.write_direct_chunk((0,), data, filter_mask)

    return write


FATAL_TO_HDF5 = {
    "an unknown kind of variable length": hdf5_texts(b"\x19\1\1\0\x10", b"\x19\4\0\0\x10"),
    "free space without a size": hdf5_texts((4096 - 64).to_bytes(8, "little"), bytes(8)),
    "a short chunk": hdf5_chunk(b"1234", 1),
    "a short deflated chunk": hdf5_chunk(zlib.compress(b"1234"), 0),
}


@pytest.mark.parametrize("name", FATAL_TO_HDF5)
def test_damage_that_the_hdf5_library_does_not_notice(name):
    FATAL_TO_HDF5[name]("bad")
    code = """
        sys.stderr = sys.stdout
        from tensorclose._command.main import main
        assert main(["bad", "bad"]) == 2
    """
    assert run_python(code, prefix=WITHOUT_TORCH, timeout=60).endswith("a truncated or damaged HDF5 file\n")


@pytest.mark.parametrize("filters", [{}, {"compression": "gzip", "shuffle": True, "fletcher32": True}])
@pytest.mark.parametrize("size_bytes", [4, 8])
def test_sound_hdf5_files_get_past_those_checks(filters, size_bytes, command):
    (settings := h5py.h5p.create(h5py.h5p.FILE_CREATE)).set_sizes(size_bytes, size_bytes)
    with h5py.File(h5py.h5f.create(b"sound", fcpl=settings)) as file:
        file.create_dataset("w", data=np.arange(10.0), chunks=(4,), **filters)
        file.create_dataset("texts", data=["a" * length for length in range(0, 6000, 77)], chunks=(5,))
        file.create_dataset("café".encode("latin-1"), data=[1.0]).attrs[b"\xe9"] = 1
        file.create_dataset("rows", (2,), h5py.vlen_dtype("i4"))[0] = [1, 2]
    assert command("sound", "sound").status == 0
