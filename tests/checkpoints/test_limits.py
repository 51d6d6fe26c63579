"""Each limit of docs/formats.md refuses a small file that stands for much, under caps on time and memory."""

import json
import pickle
import struct
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file

from tests.checkpoints import writers
from tests.checkpoints.test_damage import npy, zipped
from tests.processes import WITHOUT_TORCH, run_python

MANY = 30_000
DEEP, REPEATED = "deeper than the limit of 100", "more entries than the limit of 1,000,000"
NAMES, DENSE = "the limit of 100,000,000 characters", "67,108,864"
CORRUPT, COPIED = "its data cannot be unpacked", "copy more entries than the limit"


def raw(data, size=0):
    """A file of these bytes, and then a hole up to the size."""

    def write(path):
        with open(path, "wb") as file:
            file.write(data)
            file.truncate(max(size, len(data)))

    return write


def pickled(*opcodes):
    return raw(zipped_as(zipfile.ZIP_STORED, "a/data.pkl", b"".join([b"\x80\x04", *opcodes, b"."])))


def zipped_as(compression, name, content):
    return zipped(name, content, compression=compression)


def pushed(value):
    """The opcodes that push a value."""
    return pickle.dumps(value, 3)[2:-1]


def shared(value, use):
    """A pickle of a list with many times `use`, in which @ stands for one and the same value."""
    return pickled(value, b"r\0\1\0\0", b"0(", use.replace(b"@", b"j\0\1\0\0") * MANY, b"l")


def text(length):
    return b"X" + struct.pack("<I", length) + b"a" * length


def numbered(count):
    """The opcodes that push a dict."""
    return b"(" + b"".join(b"M%sN" % struct.pack("<H", key) for key in range(count)) + b"d"


def with_structure(node):
    metadata = {"tensorclose.version": "1", "tensorclose.structure": node}
    return lambda path: save_file({}, path, metadata)


def saved_dict(keys, node=None):
    return {"dict": [[key, node] for key in keys]}


def torch_tensor(make):
    return lambda path: torch.save(make(), path)


def gguf(tensors, keys, rest):
    return raw(b"GGUF" + struct.pack("<IQQQ", 3, tensors, keys, 0) + rest)


def onnx_model(nodes=(), **tensors):
    graph = helper.make_graph(nodes, "graph", [], [], **tensors)
    return raw(helper.make_model(graph).SerializeToString())


def onnx_with_long_names(path):
    tensors = [TensorProto(name=str(number)) for number in range(MANY)]
    branch = helper.make_graph([], "branch", [], [], tensors)
    onnx_model([helper.make_node("If", [], ["y" * 100_000], then_branch=branch)])(path)


def sparse_onnx(path):
    parts = (numpy_helper.from_array(np.zeros(1, dtype), "w") for dtype in ("f4", "i8"))
    onnx_model(sparse_initializer=[helper.make_sparse_tensor(*parts, [2**40])])(path)


def hdf5(fill):
    def write(path):
        with h5py.File(path, "w") as file:
            fill(file)

    return write


def doubling_groups(file):
    for level in range(40):
        below = file.get(str(level - 1)) or np.ones(1)
        file.create_group(str(level)).update(a=below, b=below)


def unwritten_strings(file):
    for number in range(20):
        file.create_dataset(str(number), (2**25,), "S1")


def cut_along_many_dimensions(path):
    Path(path).mkdir()
    for rank in 1, 2:
        places = json.dumps({"w": {"saved_offsets": [rank - 1] * 30}})
        file = Path(path, f"shard-0000{rank}-model-00001-of-00001.safetensors")
        save_file({"w": torch.ones([1] * 30)}, file, {"DCP_SHARDING_INFO": places})


def one_range_for_many_values(path):
    file = Path(writers.distributed({"w": bytes(10**6)}, path), ".metadata")
    listing = pickle.loads(file.read_bytes())
    [(index, place)], [entry] = listing.storage_data.items(), listing.state_dict_metadata.values()
    listing.state_dict_metadata = dict.fromkeys(map(str, range(1000)), entry)
    listing.storage_data = {type(index)(name): place for name in listing.state_dict_metadata}
    file.write_bytes(pickle.dumps(listing))


def understated(compression):
    """A pickle of which the archive admits only the start."""

    def write(path):
        with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
            with archive.open("a/data.pkl", "w") as member:
                for _ in range(40):
                    member.write(bytes(1 << 22))
            archive.infolist()[0].file_size = 100

    return write


LONG_TUPLE = b"(" + b"N" * MANY + b"t"
NUMPY_ARRAY = b"cnumpy.core.numeric\n_frombuffer\n(@%s%s\x8c\1CtR" % (
    pushed(np.dtype("u1")),
    pushed((10**5,)),
)
LONG_KEY = {"int": hex(2**400_000)}
CASES = {
    "safetensors header": (raw((10**8 + 1).to_bytes(8, "little") + b"{"), "the limit is 100,000,000"),
    "index": (raw(b"{" + b" " * 300, size=10**8 + 1), "the limit is 100,000,000"),
    "npy header": (raw(b"\x93NUMPY\x01\x00\x11\x27" + b" " * 10_001), "the limit is 10,000"),
    "compressed array": (raw(zipped("w.npy", npy((2**40,)), 2**42 + 128)), "over 1032 times"),
    "compressed pickle": (raw(zipped("a/data.pkl", b"]" * 2**21)), "over 50 times"),
    "understated deflate": (understated(zipfile.ZIP_DEFLATED), CORRUPT),
    "understated bzip2": (understated(zipfile.ZIP_BZIP2), CORRUPT),
    "rows of no strings": (raw(npy((2**40, 0), descr="<U1")), REPEATED),
    "memo slot": (pickled(b"Nr\0\0\0\x08"), "memo slot 134,217,728"),
    "claimed length": (pickled(b"\x8e", struct.pack("<Q", 2**50)), "its pickle is invalid"),
    "long global": (pickled(b"ca\n", b"b" * 1000, b"\n"), "the limit of 1,000 characters"),
    "deep pickle": (pickled(b"N", b"\x85" * MANY), DEEP),
    "doubling tuples": (pickled(b"N", b"2\x86" * 90), REPEATED),
    "shared arguments": (shared(LONG_TUPLE, b"ca\nb\n@}\x92"), REPEATED),
    "shared arguments of a known class": (shared(LONG_TUPLE, b"cbuiltins\ncomplex\n@R"), COPIED),
    "shared state": (shared(numbered(900), b"ca\nb\n)R@b"), COPIED),
    "shared set": (shared(b"(" + numbered(MANY)[1:-1] + b"\x91", b"@"), REPEATED),
    "shared text": (shared(text(10**6), b"@"), REPEATED),
    "shared integer": (shared(pushed(2**10**6), b"@"), REPEATED),
    "shared data of arrays": (shared(text(10**5), NUMPY_ARRAY), COPIED),
    "long key": (pickled(b"(", text(10**5), numbered(MANY), b"d"), NAMES),
    "long key at every depth": (pickled(text(5 * 10**6), b"q\0", b"0", b"}h\0" * 98, b"N", b"s" * 98), NAMES),
    "long symbol as a key": (
        pickled(b"(ctorch\ndevice\n", text(10**5), b"\x85R", numbered(MANY), b"d"),
        NAMES,
    ),
    "expanded tensor": (torch_tensor(lambda: torch.ones(1).expand(2**50)), "overlap"),
    "sliding windows": (torch_tensor(lambda: torch.ones(900).as_strided([100] * 8, [1] * 8)), "overlap"),
    "torch dimensions": (torch_tensor(lambda: torch.ones([1] * 33)), "dimensions than the limit of 32"),
    "sparse torch": (torch_tensor(lambda: torch.sparse_coo_tensor([[0]], [1.0], [2**40])), DENSE),
    "deep structure": (with_structure('{"list": [' * MANY + "]}" * MANY), DEEP),
    "long integer as a key": (
        with_structure(json.dumps(saved_dict([LONG_KEY], saved_dict(range(MANY))))),
        NAMES,
    ),
    "colliding keys": (
        with_structure(json.dumps(saved_dict(number * (2**61 - 1) for number in range(MANY)))),
        "the limit of 1,000 keys",
    ),
    "deep GGUF": (gguf(0, 1, struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * MANY), DEEP),
    "GGUF dimensions": (gguf(1, 0, struct.pack("<I", 2**32 - 1)), "dimensions than the limit"),
    "ONNX file": (raw(b"\x08\x09\x12", size=2**31), "2,147,483,648 bytes"),
    "ONNX names": (onnx_with_long_names, NAMES),
    "sparse ONNX": (sparse_onnx, DENSE),
    "HDF5 dataset": (hdf5(lambda file: file.create_dataset("w", (2**26 + 1,), "u1")), "over 1032 times"),
    "HDF5 strings": (hdf5(unwritten_strings), REPEATED),
    "HDF5 rows of no strings": (hdf5(lambda file: file.create_dataset("w", (2**40, 0), "S1")), REPEATED),
    "HDF5 rows of no objects": (
        hdf5(lambda file: file.create_dataset("w", (2**40, 0), h5py.string_dtype())),
        REPEATED,
    ),
    "deep HDF5": (hdf5(lambda file: file.create_group("a/" * 200)), DEEP),
    "doubling HDF5": (hdf5(doubling_groups), REPEATED),
    "chunks": (cut_along_many_dimensions, "more dimensions than the limit of 8"),
    "shared range": (one_range_for_many_values, "overlap"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory")
@pytest.mark.parametrize("name", CASES)
def test_a_file_past_a_limit_is_refused_under_caps(name):
    write, cause = CASES[name]
    write("file")
    printed = run_python(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        sys.stderr = sys.stdout
        from tensorclose._command.main import main
        assert main(["file", "file", "--quiet"]) == 2
        """,
        prefix=WITHOUT_TORCH,
    )
    [line] = printed.splitlines()
    assert cause in line
