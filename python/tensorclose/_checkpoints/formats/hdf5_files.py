"""HDF5, whose groups become dotted names, and Keras's zip archive of it."""

from __future__ import annotations

import math
import os
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.flattening import (
    ITSELF,
    MAX_FILE_DEPTH,
    MAX_REPEATED_ENTRIES,
    Aside,
    too_deep,
    too_repeated,
)
from tensorclose._checkpoints.formats.archives import Archive
from tensorclose._checkpoints.formats.extras import library_of_extra
from tensorclose._checkpoints.formats.hdf5_guards import DAMAGED, GuardedFile, check_chunks, check_type
from tensorclose._checkpoints.formats.numpy_files import NUMBERS, content_of_array
from tensorclose._checkpoints.formats.regions import Region, mapped
from tensorclose._checkpoints.formats.sizes import MAX_EXPANSION, check_fills, entries_as_lists
from tensorclose._checkpoints.symbol import Symbol
from tensorclose._checkpoints.trouble import Refusal, parsing

_MAGIC = b"\x89HDF\r\n\x1a\n"
# The magic stands at 0, or after a user block of this size times a power of two.
_LEAST_USER_BLOCK = 512
# By the superblock's version: where it gives the size of an address, and where its addresses begin.
_SUPERBLOCKS = {0: (13, 24), 1: (13, 28), 2: (9, 12), 3: (9, 12)}
# A dataset of up to this size may be all fill value, which takes no room in the file.
_LARGEST_UNSTORED = 1 << 26


def start_of_hdf5(whole: Region) -> int | None:
    """Where the superblock is, if this is an HDF5 file."""
    start = 0
    while start + len(_MAGIC) <= whole.size:
        if whole.part(start, len(_MAGIC)).data() == _MAGIC:
            return start
        start = max(2 * start, _LEAST_USER_BLOCK)
    return None


def read_hdf5(whole: Region) -> Checkpoint:
    h5py = library_of_extra("h5py", "hdf5", "an HDF5 file")
    guarded = GuardedFile(whole, _checked_size_bytes(whole))
    with parsing(DAMAGED):
        # Given a file and not a path, HDF5 has no way to open another.
        file = h5py.File(guarded, "r")
        content = _Walk(h5py, file, whole).content(file, 0)
    checkpoint = Checkpoint([whole.path], "hdf5")
    checkpoint.add_content(content, are_asides_required=True)
    return checkpoint


def read_keras(archive: Archive) -> Checkpoint:
    weights = [member for member in archive.members if member.filename.endswith(".h5")]
    regions = [archive.region_of(member) for member in weights]
    if not all(regions):
        raise Refusal(
            "its weights were compressed after Keras saved them: unzip it, and compare the .h5 file"
        )
    checkpoint = Checkpoint.of_shards(archive.path, [read_hdf5(region) for region in filter(None, regions)])
    # The names in the configuration depend on what else the process had built, and the metadata has the date.
    others = [member.filename for member in archive.members if member not in weights and not member.is_dir()]
    checkpoint.leave_out(
        "only the weights are compared", [name for name in others if name != "metadata.json"]
    )
    return checkpoint


def _checked_size_bytes(whole: Region) -> int:
    """The width of sizes in the file. It must end where its superblock says, as HDF5 ignores what follows."""
    start = start_of_hdf5(whole)
    with parsing(DAMAGED), whole.open() as file:
        assert start is not None
        file.seek(start)
        block = file.read(_LEAST_USER_BLOCK)
        size_at, first = _SUPERBLOCKS[block[len(_MAGIC)]]
        width, size_bytes = block[size_at : size_at + 2]
        base, _, end = (int.from_bytes(block[first + at * width :][:width], "little") for at in range(3))
    # The base is out of date if the user block was put in front afterwards.
    check_fills(max(end + start - base, start + first + 3 * width), whole.size)
    return size_bytes


class _Walk:
    """Follows every name. h5py's `visit` would skip soft links, and the second name of a hard link."""

    def __init__(self, h5py: Any, file: Any, whole: Region) -> None:
        self._h5py, self._file, self._whole = h5py, file, whole
        self._done: dict[object, object] = {}
        self._unstored_entries = 0

    def content(self, item: Any, depth: int) -> object:
        if item.id not in self._done:
            if depth > MAX_FILE_DEPTH:
                raise too_deep()
            # This is what a group gets that leads back here.
            self._done[item.id] = Symbol(f"(the same as {item.name})")
            attributes = self._attributes(item)
            if isinstance(item, self._h5py.Group):
                children = {name: self.content(self._child(item, name), depth + 1) for name in item}
                self._done[item.id] = {
                    name: each for name, each in children.items() if each != {}
                } | attributes
            else:
                own = self._dataset(item) if isinstance(item, self._h5py.Dataset) else Symbol(str(item.dtype))
                self._done[item.id] = {ITSELF: own, **attributes} if attributes else own
        return self._done[item.id]

    def _child(self, group: Any, name: str | bytes) -> Any:
        # A name that is not UTF-8 comes as bytes, and `group.get` cannot find its link.
        encoded = name.encode() if isinstance(name, str) else name
        links, kinds = group.id.links, self._h5py.h5l
        kind = links.get_info(encoded).type
        if kind == kinds.TYPE_EXTERNAL:
            file = os.fsdecode(links.get_val(encoded)[0])
            raise Refusal(f"{name!s} is a link into another file, {file}, which is never followed")
        try:
            return group[name]
        except (KeyError, RuntimeError):
            if kind == kinds.TYPE_SOFT:
                raise Refusal(f"{name!s} is a link that leads nowhere in this file") from None
            raise

    def _attributes(self, item: Any) -> dict[object, object]:
        stored = {name: item.attrs.get_id(name) for name in item.attrs}
        for attribute in stored.values():
            check_type(self._h5py, attribute.get_type())
        values = {name: self._attribute(item.attrs[name]) for name in stored}
        # Keras notes a layer's generated name beside its variables.
        if str(item.name).endswith("/vars") and isinstance(values.get("name"), str):
            del values["name"]
        if _is_bfloat16(item):
            del values["dtype"]
        dtypes = {name: stored[name].dtype for name in values} | {"": getattr(item, "dtype", None)}
        for name, dtype in dtypes.items():
            if dtype is not None and (labels := self._labels_in(dtype)):
                values[f"{name}(labels)"] = Symbol(repr(labels))
        return {Aside(f"@{name}"): value for name, value in values.items()}

    def _labels_in(self, dtype: np.dtype[Any]) -> list[object]:
        """What the integers of each enumeration in a dtype stand for."""
        if fields := dtype.base.names:
            return [
                (name, labels) for name in sorted(fields) if (labels := self._labels_in(dtype.base[name]))
            ]
        return sorted((self._h5py.check_enum_dtype(dtype.base) or {}).items())

    def _attribute(self, value: Any) -> object:
        if isinstance(value, self._h5py.Empty):
            return Symbol("Empty")
        if isinstance(value, self._h5py.Reference):
            return self._target_of(value)
        if type(value) is tuple:
            return tuple(map(self._attribute, value))
        if not isinstance(value, np.ndarray | np.void):
            return value
        array = np.asarray(value)
        if array.dtype.hasobject or not array.size:
            # Each element is taken for one stored byte. `nbytes` would count pointers, which no file holds.
            self._count_unstored(array.shape, array.size)
            return [self._attribute(each) for each in array] if array.ndim else self._attribute(array.item())
        return content_of_array(array.shape, array.dtype, lambda: array)

    def _target_of(self, reference: Any) -> Symbol:
        if not reference:
            return Symbol("(a reference to nothing)")
        target = self._file[reference].name
        if isinstance(reference, self._h5py.RegionReference):
            target += f", region {self._h5py.h5r.get_region(reference, self._file.id).encode().hex()}"
        return Symbol(f"(a reference to {target})")

    def _dataset(self, dataset: Any) -> object:
        if dataset.external or dataset.is_virtual:
            raise Refusal(f"{dataset.name} keeps its data in other files, which are never read")
        if dataset.shape is None:
            return Symbol("Empty")
        nbytes, stored = math.prod(dataset.shape) * dataset.dtype.itemsize, dataset.id.get_storage_size()
        if nbytes > max(_LARGEST_UNSTORED, MAX_EXPANSION * min(stored, self._whole.size)):
            raise Refusal(
                f"{dataset.name} claims {nbytes:,} bytes, over {MAX_EXPANSION} times what is stored"
            )
        if dataset.dtype.base.kind not in NUMBERS and not _is_bfloat16(dataset):
            self._count_unstored(dataset.shape + dataset.dtype.shape, min(stored, self._whole.size))
        if dataset.dtype.hasobject:
            check_type(self._h5py, dataset.id.get_type())
            check_chunks(self._h5py, dataset, self._whole.size)
            return self._attribute(np.asarray(dataset[()], object if not dataset.dtype.names else None))
        name = "bfloat16" if _is_bfloat16(dataset) else None
        return content_of_array(dataset.shape, dataset.dtype, partial(self._values, dataset), name)

    def _count_unstored(self, shape: tuple[int, ...], stored_bytes: int) -> None:
        """Count the entries that take no room in the file, of an array that is read at once and as lists."""
        self._unstored_entries += max(0, entries_as_lists(shape) - MAX_EXPANSION * stored_bytes)
        if self._unstored_entries > MAX_REPEATED_ENTRIES:
            raise too_repeated()

    def _values(self, dataset: Any) -> NDArray[Any]:
        with parsing("damaged, or compressed by a filter that is not installed"):
            offset, dtype = dataset.id.get_offset(), dataset.dtype
            # Only then are the stored bytes those of NumPy's dtype.
            is_plain = dtype.kind in "iuf" and dataset.id.get_type() == self._h5py.h5t.py_create(dtype)
            if offset is None or not is_plain or dataset.id.get_storage_size() != dataset.nbytes:
                check_chunks(self._h5py, dataset, self._whole.size)
                return np.asarray(dataset[()])
        region = self._whole.part(offset, dataset.nbytes)
        return mapped(region.path, region.start, dtype, dataset.shape)


def _is_bfloat16(item: Any) -> bool:
    """Whether Keras has marked two opaque bytes so."""
    return getattr(item, "dtype", None) == np.dtype("V2") and str(item.attrs.get("dtype")) == "bfloat16"
