"""What every format is read into."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tensorclose._arrays.kinds import Array
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._checkpoints.trouble import Trouble, cause_of

# The name of a tensor that is the whole file.
UNNAMED = "(array)"


@dataclass
class Checkpoint:
    """The named values of one file, or of all shards of an index.

    Attributes:
        files: All files that were read. The first is the one that was named or chosen.
        holds_metadata: Whether the format has room for values that are not tensors.
        holds_ties: Whether the format can store one tensor under several names.
        values: By dotted name. A tensor is a `LazyTensor`, and anything else is metadata.
        ties: For each name that may share its tensor, the first name of that tensor.
    """

    files: list[Path]
    holds_metadata: bool = False
    holds_ties: bool = True
    values: dict[str, object] = field(default_factory=dict)
    ties: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, value: object) -> None:
        if name in self.values:
            raise Trouble(self.files[0], f"two entries have the name {name}")
        self.values[name] = value

    def add_tensor(self, name: str, shape: tuple[int, ...], nbytes: int, load: Callable[[], Array]) -> None:
        path = self.files[0]

        def load_or_fail() -> Array:
            try:
                return load()
            except Exception as error:
                trouble = Trouble(path, f"cannot read {name}: {cause_of(error)}")
                # The walk passes an `ErrorMeta` on, and would call any other exception unexpected.
                raise ErrorMeta(ValueError, str(trouble)) from None

        self.add(name, LazyTensor(shape, nbytes, load_or_fail))

    def tensor_names(self) -> list[str]:
        return [name for name, value in self.values.items() if isinstance(value, LazyTensor)]
