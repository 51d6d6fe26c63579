"""What every format is read into, and how a reader refuses a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tensorclose._arrays.kinds import Array
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.text import printable

# The limit of the safetensors format, which holds here for an index too.
MAX_HEADER_BYTES = 100_000_000
# The name of a tensor that is the whole file.
UNNAMED = "(array)"


class Trouble(Exception):
    """One line that names a file, and why it cannot be compared."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"{printable(str(path), longest=1000)}: {printable(cause, longest=400)}")


@dataclass
class Checkpoint:
    """
    Attributes:
        values: By dotted name. A tensor is `LazyTensor`, and anything else is metadata.
        ties: For a name whose tensor is the very one of other names, all of them. The first is stored.
        files: All that was read: the first is the one that was named or chosen.
        holds_metadata: Whether the format has room for such values beside its tensors.
    """

    files: list[Path]
    holds_metadata: bool = False
    holds_ties: bool = True
    values: dict[str, object] = field(default_factory=dict)
    ties: dict[str, list[str]] = field(default_factory=dict)

    def add(self, name: str, value: object) -> None:
        if name in self.values:
            raise Trouble(self.files[0], f"two entries have the name {name}")
        self.values[name] = _with_bytes_as_text(value)

    def add_tensor(self, name: str, shape: tuple[int, ...], nbytes: int, load: Callable[[], Array]) -> None:
        path = self.files[0]

        def guarded() -> Array:
            try:
                with reading(path, f"cannot read {name}: "):
                    return load()
            except Trouble as trouble:
                # In this form it passes through the walk.
                raise ErrorMeta(ValueError, str(trouble)) from None

        self.add(name, LazyTensor(shape, nbytes, guarded))

    def tensor_names(self) -> list[str]:
        return [name for name, value in self.values.items() if isinstance(value, LazyTensor)]


def _with_bytes_as_text(value: object) -> object:
    """As a sequence of numbers, bytes would be held to the tolerance."""
    if isinstance(value, dict):
        return {key: _with_bytes_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_bytes_as_text, value))
    return repr(bytes(value)) if isinstance(value, bytes | bytearray) else value


@contextmanager
def reading(path: Path, doing: str = "") -> Iterator[None]:
    """Whatever a library raises for a damaged file becomes trouble with that file."""
    try:
        yield
    except Trouble:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise Trouble(path, doing + (cause or type(error).__name__)) from None


def check_room(needed: int, held: int) -> None:
    """Nothing is allocated or mapped before this has held a header's claim against the real size."""
    if needed > held:
        raise ValueError(f"truncated: the header describes {needed:,} bytes, and there are {held:,}")


def check_length(needed: int, held: int) -> None:
    check_room(needed, held)
    if needed < held:
        raise ValueError(f"{held - needed:,} bytes follow the data that the header describes")
