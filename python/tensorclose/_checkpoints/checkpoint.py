"""What every format is read into."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tensorclose._arrays.kinds import Array
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.text import printable
from tensorclose._checkpoints.flattening import MAX_CHARACTERS_IN_NAMES, flattened, names_too_long
from tensorclose._checkpoints.trouble import Trouble, cause_of, named_twice
from tensorclose._reports.wording import listed


@dataclass
class Checkpoint:
    """The named values of one file, or of several that belong together.

    Attributes:
        files: All files that were read. The first is the one that was named or chosen.
        format: The name of their format.
        holds_metadata: Whether the format has room for any value that is not a tensor.
        records_ties: Whether the format can store one tensor under several names.
        values: By dotted name. A tensor is a `LazyTensor`, and anything else is metadata.
        ties: For each name that may share its tensor, the first name of that tensor.
        asides: The entries that only describe the others, and whether a file of the same format needs each.
        remarks: What a reader must know about what was read.
    """

    files: list[Path]
    format: str
    holds_metadata: bool = False
    records_ties: bool = False
    values: dict[str, object] = field(default_factory=dict)
    ties: dict[str, str] = field(default_factory=dict)
    asides: dict[str, bool] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._stamps = {file: _stamp_of(file) for file in self.files}
        self._characters_in_names = 0

    def add_file(self, file: Path) -> None:
        self.files.append(file)
        self._stamps[file] = _stamp_of(file)

    def add(self, name: str, value: object) -> None:
        if name in self.values:
            raise Trouble(self.files[0], str(named_twice(name)))
        self._characters_in_names += len(name)
        if self._characters_in_names > MAX_CHARACTERS_IN_NAMES:
            raise Trouble(self.files[0], str(names_too_long()))
        self.values[name] = value

    def add_tensor(
        self,
        name: str,
        shape: tuple[int, ...],
        nbytes: int,
        load: Callable[[], Array],
        memory: Hashable = None,
    ) -> None:
        path = self.files[0]

        def load_or_fail() -> Array:
            try:
                # A file that was saved anew would be read at the old one's offsets.
                for file, stamp in self._stamps.items():
                    if _stamp_of(file) != stamp:
                        raise Trouble(file, "it has changed since it was opened")
                return load()
            except Exception as error:
                trouble = (
                    error
                    if isinstance(error, Trouble)
                    else Trouble(path, f"cannot read {name}: {cause_of(error)}")
                )
                # The walk passes an `ErrorMeta` on, and would call any other exception unexpected.
                raise ErrorMeta(ValueError, str(trouble)) from None

        self.add(name, LazyTensor(shape, nbytes, load_or_fail, memory and (path, memory)))

    def add_content(self, content: object, are_asides_required: bool = False) -> None:
        """Add all that nested containers hold."""
        first_names: dict[Hashable, str] = {}
        for name, value, is_aside in flattened(content):
            if isinstance(value, LazyTensor):
                self.add_tensor(name, value.shape, value.nbytes, value.load, value.memory)
                if value.memory:
                    self.ties[name] = first_names.setdefault(value.memory, name)
            else:
                self.add(name, value)
                if is_aside:
                    self.asides[name] = are_asides_required

    def add_asides(self, content: object) -> None:
        """Add entries, tensors too, that are compared only where the other side has them."""
        count = len(self.values)
        self.add_content(content)
        self.asides |= dict.fromkeys(list(self.values)[count:], False)

    def add_shard(self, shard: Checkpoint) -> None:
        """Add all of another file. Each shard may repeat what describes the whole."""
        for name, value in shard.values.items():
            is_repeated = name in self.asides and name in shard.asides and not isinstance(value, LazyTensor)
            if not (is_repeated and repr(self.values[name]) == repr(value)):
                self.add(name, value)
        self.files += [file for file in shard.files if file != self.files[0]]
        self.ties |= shard.ties
        self.asides |= shard.asides
        self.remarks += shard.remarks

    @classmethod
    def of_shards(cls, path: Path, shards: Sequence[Checkpoint]) -> Checkpoint:
        whole = cls([path], shards[0].format if shards else "index")
        whole.holds_metadata = any(shard.holds_metadata for shard in shards)
        whole.records_ties = all(shard.records_ties for shard in shards)
        for shard in shards:
            whole.add_shard(shard)
        return whole

    def remark(self, predicate: str) -> None:
        """Add a sentence whose subject is this file."""
        self.remarks.append(f"{printable(self.files[0].name)} {predicate}")

    def leave_out(self, reason: str, names: Sequence[str]) -> None:
        if names:
            self.remarks.append(
                f"Left out of {printable(self.files[0].name)}, since {reason}: {listed(names)}"
            )

    def tensor_names(self) -> list[str]:
        return [name for name, value in self.values.items() if isinstance(value, LazyTensor)]


def _stamp_of(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
