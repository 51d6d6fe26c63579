"""What all pairs have in common."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from tensorclose._arrays.storage import check_storages_in
from tensorclose._base.classes import compares_by_identity
from tensorclose._base.errors import ErrorMeta, UnsupportedInputs
from tensorclose._base.paths import KeyPath
from tensorclose._base.text import shown
from tensorclose._base.vocabulary import Status


class Pair(abc.ABC):
    """Two leaves that belong together.

    A subclass's constructor calls `_inputs_not_supported` for inputs that are not its kind, and its
    `compare` calls `_fail` if they differ. Every pair is given every option, and ignores those of others.
    """

    def __init__(self, actual: Any, expected: Any, *, id: KeyPath = (), **unknown_parameters: Any) -> None:
        self.actual = actual
        self.expected = expected
        self.id = id
        self._unknown_parameters = unknown_parameters

    @property
    def _location(self) -> KeyPath:
        """The leaf's path. It is `id`, except where torch leaves that out of a message."""
        return self.id

    @abc.abstractmethod
    def compare(self) -> None:
        """Raise an `ErrorMeta` if the two differ."""

    def extra_repr(self) -> Sequence[str | tuple[str, Any]]:
        """More lines for `repr`: names of attributes, or names with their values."""
        return []

    def __repr__(self) -> str:
        entries = ["id", "actual", "expected", *self.extra_repr()]
        named = ((entry, getattr(self, entry)) if isinstance(entry, str) else entry for entry in entries)
        return (
            f"{type(self).__name__}(\n" + "".join(f"    {name}={value!s},\n" for name, value in named) + ")"
        )

    @staticmethod
    def _inputs_not_supported() -> NoReturn:
        raise UnsupportedInputs

    @staticmethod
    def _check_inputs_isinstance(*inputs: Any, cls: type | tuple[type, ...]) -> None:
        for value in inputs:
            if not isinstance(value, cls):
                raise UnsupportedInputs

    def _fail(self, type: type[Exception], msg: str, *, id: KeyPath = ()) -> NoReturn:
        # A constructor may fail before it has set `id`.
        raise ErrorMeta(type, msg, id=id or getattr(self, "id", ()))


@contextmanager
def noting(notes: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Add notes to a pair's failure. They do not go through `_fail`, since a subclass may override that."""
    try:
        yield
    except ErrorMeta as failure:
        failure.notes += notes()
        raise


class ObjectPair(Pair):
    """Any two objects, compared with `==`."""

    def compare(self) -> None:
        if self.actual is self.expected and compares_by_identity(type(self.actual)):
            return
        check_storages_in((self.actual, self.expected), self.id)
        try:
            equal = bool(self.actual == self.expected)
        except Exception as error:
            problem = f"{shown(self.actual)} == {shown(self.expected)} failed with:\n{shown(error)}."
            raise ErrorMeta(ValueError, problem, id=self.id, status=Status.TYPE) from None
        if not equal:
            self._fail(AssertionError, f"{shown(self.actual)} != {shown(self.expected)}")
