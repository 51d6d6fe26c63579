"""The listing and the data of a distributed checkpoint, and the files that ranks write for Hugging Face."""

import dataclasses
import json
import pickle
from io import BytesIO
from pathlib import Path

import torch
from safetensors.torch import save
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex

from fuzz.files.forms import Form, opcodes_of, tokens_of, written
from fuzz.files.targets.safetensors_files import parts_of, with_metadata
from fuzz.files.torch_reference import RestrictedUnpickler, read_by_torch
from tests.checkpoints.writers import distributed

_ROWS = torch.arange(12.0).reshape(4, 3)
_STATE = {
    "top": _ROWS[:2].clone(),
    "bottom": _ROWS[2:].clone(),
    "more": {"step": 3, "list": [torch.tensor(1)]},
}
_OFFSETS = "DCP_SHARDING_INFO"


def forms():
    for serialization in SerializationFormat:
        folder = Path(distributed(_STATE, serialization.name, serialization_format=serialization))
        yield _hole(folder / ".metadata", [(folder / ".metadata").read_bytes(), _in_chunks(folder)])
        folder = Path(distributed(_STATE, f"data of {folder}", serialization_format=serialization))
        [data] = folder.glob("*.distcp")
        yield Form(
            [data.read_bytes()],
            lambda content, data=data: written(content, data).with_name(".metadata"),
            _read_by_the_listing,
        )
    # Without collectives, each rank has a listing of its own.
    listing = Path(distributed(_STATE, "ranks"), ".metadata")
    content = listing.rename(listing.with_name("__0.metadata")).read_bytes()
    yield _hole(listing.with_name("__1.metadata"), [content])
    yield _rank_files()


def _hole(listing, seeds):
    reference = _read_by_the_listing if listing.name == ".metadata" else None
    return Form(seeds, lambda data: written(data, listing), reference, opcodes_of)


def _in_chunks(folder):
    """The listing with `top` and `bottom` as the two chunks of one tensor, as two ranks would save it."""
    listing = pickle.loads((folder / ".metadata").read_bytes())
    top, below = listing.state_dict_metadata["top"], torch.Size([2, 0])
    chunks = [*top.chunks, ChunkStorageMetadata(below, top.size)]
    listing.state_dict_metadata["top"] = dataclasses.replace(top, size=_ROWS.shape, chunks=chunks)
    del listing.state_dict_metadata["bottom"]
    listing.storage_data[MetadataIndex("top", below)] = listing.storage_data.pop(
        MetadataIndex("bottom", (0, 0))
    )
    return pickle.dumps(listing)


def _rank_files():
    Path("for a hub").mkdir()
    for rank, row in (1, 0), (2, 2):
        offsets = json.dumps({"w": {"saved_offsets": [row, 0]}})
        file = save({"w": _ROWS[row : row + 2]}, {_OFFSETS: offsets})
        path = written(file, f"for a hub/shard-0000{rank}-model-00001-of-00001.safetensors")
    write = with_metadata(_OFFSETS, *parts_of(file), path)
    return Form([offsets.encode()], lambda data: write(data).parent, words_of=tokens_of)


class _ListingUnpickler(RestrictedUnpickler):
    def find_class(self, module, name):
        if module.startswith("torch.distributed.") or module == "pathlib":
            return type(name, (_Inert,), {})
        return super().find_class(module, name)


class _Inert:
    def __init__(self, *arguments):
        pass

    def __setstate__(self, state):
        vars(self).update(state if isinstance(state, dict) else {})


def _read_by_the_listing(path):
    """The tensors, of chunks that `torch.load` reads. torch's own reader would run what the listing says."""
    with open(path, "rb") as file:
        listing = _ListingUnpickler(file).load()
    places = {(index.fqn, getattr(index, "offset", None)): at for index, at in listing.storage_data.items()}
    tensors = {}
    for name, entry in listing.state_dict_metadata.items():
        for chunk in getattr(entry, "chunks", ()):
            place = places[name, chunk.offsets]
            data = path.with_name(place.relative_path).read_bytes()[place.offset :][: place.length]
            [piece] = read_by_torch(BytesIO(data)).values()
            box = tuple(slice(at, at + size) for at, size in zip(chunk.offsets, chunk.sizes, strict=True))
            tensors.setdefault(name, piece.new_zeros(entry.size))[box] = piece
    return tensors
