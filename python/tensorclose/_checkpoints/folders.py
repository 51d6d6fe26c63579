"""Which file of a model's folder holds its weights."""

import re
from collections.abc import Collection
from pathlib import Path

from tensorclose._checkpoints.trouble import Trouble

_ANY = r".*\.(safetensors|bin|pt|pth|ckpt|npz|npy)"
# Names of weights, in order of preference. The first pattern that matches must match only one file.
_WEIGHTS = (
    r"model\.safetensors|.*\.safetensors\.index\.json",
    r"pytorch_model\.bin|.*\.index\.json",
    r".*\.safetensors",
    _ANY,
)
_ONE_OF_SEVERAL_SHARDS = r"-\d+-of-0*([2-9]|[1-9]\d+)\."
_NAMES_SHOWN = 5


def weights_in(folder: Path) -> Path:
    names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    for pattern in _WEIGHTS:
        found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if any(re.search(_ONE_OF_SEVERAL_SHARDS, name) for name in found):
            raise Trouble(folder, f"the folder has shards, such as {found[0]}, but no index of them")
        if len(found) > 1:
            shown = ", ".join(found[:_NAMES_SHOWN])
            raise Trouble(folder, f"the folder has several checkpoints, so name one: {shown}")
        if found:
            return folder / found[0]
    raise Trouble(folder, "the folder has no checkpoint")


def passed_over(folder: Path, read: Collection[Path]) -> list[str]:
    """The other files that look like checkpoints, in the folder and one level down."""
    files = sorted({*folder.glob("[!.]*"), *folder.glob("[!.]*/*")} - set(read))
    return [str(file.relative_to(folder)) for file in files if re.fullmatch(_ANY, file.name, re.IGNORECASE)]
