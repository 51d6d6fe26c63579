"""The JSON file that says in which shard each tensor lies."""

from __future__ import annotations

import json
from pathlib import Path

from tensorclose._checkpoints.formats.safetensors_files import MAX_HEADER_BYTES
from tensorclose._checkpoints.formats.siblings import FILE_NAME
from tensorclose._checkpoints.trouble import Refusal, Unreadable, check_holds_data, parsing

_INVALID_JSON = "damaged: truncated or invalid JSON"


def looks_like_json(start: bytes) -> bool:
    # The length of a safetensors header can begin with a brace too, but it ends in zeros.
    return start.decode("utf-8-sig", "ignore").lstrip().startswith("{") and b"\0" not in start


def listing_of(index: Path) -> dict[str, list[str]]:
    """The names that an index lists in each shard, by the shard's file name."""
    check_holds_data(index)
    if (size := index.stat().st_size) > MAX_HEADER_BYTES:
        raise Refusal(f"the index has {size:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    with parsing(_INVALID_JSON):
        try:
            shards_of = json.loads(index.read_bytes()).get("weight_map")
        except json.JSONDecodeError as error:
            raise Refusal(f"{_INVALID_JSON} in line {error.lineno}") from None
    foreign = Unreadable("JSON, but not an index of shards: it has no weight_map of file names")
    if not isinstance(shards_of, dict):
        raise foreign
    listing: dict[str, list[str]] = {}
    for name, shards in shards_of.items():
        # Keras lists a layer, whose variables may lie in several shards.
        for shard in shards if isinstance(shards, list) and shards else [shards]:
            if not (isinstance(shard, str) and FILE_NAME.fullmatch(shard)):
                raise foreign
            listing.setdefault(shard, []).append(name)
    return listing
