"""HDF5, alone and in a Keras archive. The seeds have the oldest layout, since that has no checksums."""

from pathlib import Path

import h5py
import numpy as np

from fuzz.files.forms import Form, written, zipped
from fuzz.files.targets.containers import leaves_of_array

_CONTENTS = [
    lambda file: file.update({"a/b": np.arange(6, dtype=">f4").reshape(2, 3), "c": 1, "d": np.ones(2, bool)}),
    lambda file: file.update(a=np.ones(2), soft=h5py.SoftLink("/a"), loop=file, type=np.dtype("i2")),
    lambda file: file.update(records=np.ones(2, [("a", "f2"), ("b", "S2")]), none=h5py.Empty("f4")),
    lambda file: file.create_dataset("w", data=np.arange(9), chunks=(4,), compression="gzip"),
    lambda file: file.create_dataset("w", data=np.ones(2, "V2")).attrs.update(dtype="bfloat16"),
    lambda file: file.attrs.update(table=np.arange(3), rate=0.5, target=file.ref),
    lambda file: file.update(text="a", texts=["b", "c"]),
]


def forms():
    seeds = [_file(fill) for fill in _CONTENTS]
    yield Form([*seeds, _file(_CONTENTS[0], userblock_size=512)], written, _read_by_h5py)
    yield Form(seeds[:1], _in_keras, lambda _: _read_by_h5py("weights"))


def _file(fill, **options):
    with h5py.File("seed", "w", **options) as file:
        fill(file)
    return Path("seed").read_bytes()


def _in_keras(data):
    written(data, "weights")
    return written(zipped({"config.json": b"{}", "model.weights.h5": data}))


def _read_by_h5py(path):
    """The datasets of numbers, which h5py copies where we map them."""
    values = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and item.shape is not None and item.dtype.kind in "biufc":
            values.update(leaves_of_array(name.replace("/", "."), np.asarray(item[()])))

    with open(path, "rb") as stream, h5py.File(stream) as file:
        file.visititems(add)
    return values
