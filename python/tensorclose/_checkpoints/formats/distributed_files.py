"""What `torch.distributed.checkpoint` writes, read without torch or a process group.

`.metadata` is a pickle that lists each value, the chunks of each tensor, and a range of a `.distcp` file for
each. A range is a whole torch file. In the other form only plain values are stored so, and the rest of a
`.distcp` file is one safetensors file with that rank's chunks.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from tensorclose._arrays.kinds import Array
from tensorclose._base.indices import Index
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.paths import KeyPath, dotted
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.formats.archives import ZIP_MAGICS, Archive
from tensorclose._checkpoints.formats.chunks import Chunk, assembled, check_tiling
from tensorclose._checkpoints.formats.nesting import nested
from tensorclose._checkpoints.formats.pickled.opcodes import Record, unpickled
from tensorclose._checkpoints.formats.pickled.plain_values import PLAIN_MAKERS, is_count, is_shape
from tensorclose._checkpoints.formats.pickled.rebuilding import Rebuilder, nodes_by_name
from tensorclose._checkpoints.formats.regions import Region
from tensorclose._checkpoints.formats.safetensors_files import Contents, contents_of_safetensors
from tensorclose._checkpoints.formats.siblings import confined_sibling
from tensorclose._checkpoints.formats.torch_files import content_of_torch
from tensorclose._checkpoints.listing import entries_of
from tensorclose._checkpoints.trouble import Refusal, blaming, check_holds_data, parsing

_DAMAGED = "damaged or too new: it is not the metadata of a distributed checkpoint"
_OFFSETS = "DCP_SHARDING_INFO"


class _Range(NamedTuple):
    file: str
    start: int
    size: int
    is_tensor: bool


class _Copy(NamedTuple):
    """A chunk or a plain value that an earlier rank has saved too."""

    name: str
    label: str
    shape: Index
    where: _Range


class _Listing(NamedTuple):
    """What the metadata lists. A tensor has a shape, and a plain value has None and one range."""

    shapes: dict[str, Index | None]
    # By name and offsets: a chunk's shape and range.
    pieces: dict[str, dict[Index | None, tuple[Index, _Range]]]
    # Without collectives every rank saves what is replicated, and nothing makes their copies the same.
    copies: list[_Copy]
    # The keys and indices that torch has joined to each name.
    paths: dict[str, KeyPath]


def read_distributed(path: Path) -> Checkpoint:
    """The checkpoint of a `.metadata`, or of all `__RANK.metadata` of which this is one."""
    listings = [path] if path.name == ".metadata" else sorted(path.parent.glob("__*.metadata")) or [path]
    listing = _Listing({}, defaultdict(dict), [], {})
    for file in listings:
        with blaming(file):
            check_holds_data(file)
            _add_listing(listing, file)
    ranges: dict[str, list[_Range]] = defaultdict(list)
    firsts = [where for pieces in listing.pieces.values() for _, where in pieces.values()]
    for where in *firsts, *(copy.where for copy in listing.copies):
        ranges[where.file].append(where)
    files = {name: Region.of(confined_sibling(path, name)) for name in ranges}
    stored = {name: _safetensors_in(file, ranges[name]) for name, file in files.items()}
    checkpoint = Checkpoint(
        [*listings, *(file.path for file in files.values())], "torch", holds_metadata=True
    )

    def content(where: _Range) -> Any:
        with blaming(files[where.file].path):
            return content_of_torch(Archive(files[where.file].part(where.start, where.size)), checkpoint)

    def load(name: str, where: _Range) -> Array:
        safetensors = stored[where.file]
        tensor = safetensors.tensors.get(name) if safetensors else content(where)
        if not isinstance(tensor, LazyTensor):
            raise Refusal(f"damaged: {where.file} lacks its chunk")
        loaded: Array = tensor.load()
        return loaded

    values: dict[str, object] = {}
    for name, shape in listing.shapes.items():
        pieces = listing.pieces[name]
        if shape is None:
            values[name] = content(pieces[None][1])
        else:
            chunks = [
                Chunk(at or (), size, partial(load, name, where)) for at, (size, where) in pieces.items()
            ]
            values[name] = _tensor(name, shape, chunks)
    # torch takes a list of dicts apart, where every other format has it as one value.
    checkpoint.add_content(
        nested([(listing.paths.get(name, (name,)), each) for name, each in values.items()])
    )
    copies = {
        f"{name}.{label}": (
            _tensor(name, size, [Chunk((0,) * len(size), size, partial(load, name, where))])
            if where.is_tensor
            else content(where)
        )
        for name, label, size, where in listing.copies
    }
    checkpoint.add_asides(copies)
    unlisted = [
        file.name
        for file in entries_of(path.parent)
        if file.suffix == ".distcp" and file.name not in files and file.stat().st_size
    ]
    checkpoint.leave_out("it lists nothing in them", unlisted)
    return checkpoint


def _tensor(name: str, shape: Index, chunks: Sequence[Chunk]) -> LazyTensor:
    check_tiling(name, shape, chunks)
    # The size is only for a progress bar.
    return LazyTensor(shape, 4 * math.prod(shape), partial(assembled, shape, chunks))


def _safetensors_in(file: Region, ranges: Sequence[_Range]) -> Contents | None:
    """The safetensors after a file's plain values. None if it has the other form, and all its ranges."""
    start = max((each.start + each.size for each in ranges if not each.is_tensor), default=0)
    first_tensor = min((each.start for each in ranges if each.is_tensor), default=None)
    with blaming(file.path):
        if sum(each.size for each in ranges if not each.is_tensor) > start:
            raise Refusal("damaged: the values that are listed in it overlap")
        if first_tensor is not None and file.part(first_tensor, len(ZIP_MAGICS[0])).data() != ZIP_MAGICS[0]:
            return contents_of_safetensors(file.part(start, file.size - start))
        for each in ranges:
            file.part(each.start, each.size)
    return None


def _add_listing(listing: _Listing, file: Path) -> None:
    def add(name: str, offsets: Index | None, shape: Index, where: _Range) -> None:
        pieces = listing.pieces[name]
        if offsets not in pieces or not math.prod(pieces[offsets][0]):
            pieces[offsets] = shape, where
        elif math.prod(shape):
            place = f" at {offsets}" * any(offsets or ())
            listing.copies.append(_Copy(name, f"(copy of rank {file.stem.strip('_')}{place})", shape, where))

    pickled = unpickled(BytesIO(file.read_bytes()))
    rebuilder = Rebuilder(pickled, PLAIN_MAKERS, repr)
    with parsing(_DAMAGED):
        nodes = nodes_by_name(pickled.content)
        places = dict(_places(nodes["storage_data"], rebuilder))
        # Another planner than the default may keep anything there.
        if type(paths := rebuilder.value(nodes.get("planner_data"))) is dict:
            listing.paths.update({name: path for name, path in paths.items() if _is_path_of(name, path)})
        for name, entry in rebuilder.value(nodes["state_dict_metadata"]).items():
            shape = entry.get("size")
            if type(name) is not str or listing.shapes.setdefault(name, shape) != shape:
                raise ValueError
            if shape is None:
                add(name, None, (), places[name, None])
            for chunk in entry.get("chunks", ()):
                offsets, sizes = chunk["offsets"], chunk["sizes"]
                if not all(map(is_shape, (shape, offsets, sizes))):
                    raise ValueError
                add(name, offsets, sizes, places[name, offsets])


def _is_path_of(name: object, path: object) -> bool:
    return type(path) is tuple and all(type(key) in (str, int) for key in path) and dotted(path) == name


def _places(table: Record, rebuilder: Rebuilder) -> Iterator[tuple[tuple[str, Index | None], _Range]]:
    nodes = rebuilder.values(table.keys_and_values)
    for index, place in zip(nodes[::2], nodes[1::2], strict=True):
        if place.get("transform_descriptors"):
            raise Refusal("its data is compressed or otherwise transformed, which is not supported")
        name, offsets = index["fqn"], index.get("offset")
        found = _Range(place["relative_path"], place["offset"], place["length"], offsets is not None)
        are_texts = type(name) is str and type(found.file) is str
        if not (are_texts and is_count(found.start) and is_count(found.size) and is_shape(offsets or ())):
            raise ValueError
        yield (name, offsets), found


def read_rank_files(files: Sequence[Path]) -> Checkpoint:
    """The files that `HuggingFaceStorageWriter` leaves, in which each rank's chunk has the same name."""
    chunks: dict[str, list[Chunk]] = defaultdict(list)
    for file in files:
        with blaming(file):
            check_holds_data(file)
            contents = contents_of_safetensors(Region.of(file))
            with parsing(f"damaged: its {_OFFSETS} does not say where each tensor lies"):
                places = json.loads(contents.metadata[_OFFSETS])
                for name, tensor in contents.tensors.items():
                    if not is_shape(offsets := tuple(places[name]["saved_offsets"])):
                        raise ValueError
                    chunks[name].append(Chunk(offsets, tensor.shape, tensor.load))
    checkpoint = Checkpoint(list(files), "safetensors")
    for name, pieces in chunks.items():
        with parsing(f"damaged: the chunks of {name} differ in their dimensions"):
            # An empty chunk may stand past the end.
            filled = [chunk for chunk in pieces if math.prod(chunk.shape)] or pieces
            shape = tuple(map(max, zip(*(chunk.ends for chunk in filled), strict=True)))
        checkpoint.add_content({name: _tensor(name, shape, pieces)})
    return checkpoint
