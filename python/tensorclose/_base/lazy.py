"""An array that is not read until it is compared."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any


class LazyTensor:
    """A tensor in a file, with its shape and size.

    `load` returns a tensor or a host array, or raises an `ErrorMeta`. Nothing keeps what it returns.
    `memory` is the same for two that are tied, and otherwise differs or is None.
    """

    __slots__ = ("load", "memory", "nbytes", "shape")

    def __init__(
        self, shape: tuple[int, ...], nbytes: int, load: Callable[[], Any], memory: Hashable = None
    ) -> None:
        self.shape, self.nbytes, self.load, self.memory = shape, nbytes, load, memory

    def __repr__(self) -> str:
        return f"a tensor of shape {self.shape}"
