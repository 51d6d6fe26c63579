"""Values that a writer has flattened, in their dicts and lists again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tensorclose._base.paths import KeyPath
from tensorclose._checkpoints.flattening import MAX_FILE_DEPTH, too_deep
from tensorclose._checkpoints.trouble import Refusal


def nested(values: Sequence[tuple[KeyPath, object]], depth: int = 0) -> object:
    """The container that has each value at its path. Keys that count from 0 make a list."""
    if depth > MAX_FILE_DEPTH:
        raise too_deep()
    by_key = defaultdict(list)
    for path, value in values:
        if len(path) == depth:
            if len(values) > 1:
                raise Refusal("damaged: one of its entries lies inside another")
            return value
        by_key[path[depth]].append((path, value))
    items = {key: nested(inner, depth + 1) for key, inner in by_key.items()}
    indices = range(len(items))
    return [items[index] for index in indices] if items and items.keys() == set(indices) else items
