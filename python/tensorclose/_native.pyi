from typing import Self, final

__all__ = [
    "DEBUG_BUILD",
    "DTYPES",
    "Array",
    "Shortcut",
    "__version__",
    "promote",
    "summarize",
    "thread_count",
]

__version__: str
DEBUG_BUILD: bool
DTYPES: frozenset[str]

@final
class Array:
    @staticmethod
    def from_buffer(source: object, dtype: str) -> Array: ...
    @staticmethod
    def from_dlpack(capsule: object) -> Array: ...
    @staticmethod
    def from_tensor(tensor: object, dtype: str | None = None) -> Array | None: ...
    @property
    def address(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    def first_value(self, other: str) -> complex: ...

@final
class Shortcut:
    def __new__(cls, defaults: dict[str, tuple[float, float]]) -> Self: ...
    def is_close(
        self, actual: object, expected: object, rtol: object, atol: object, flags: object
    ) -> bool: ...

def promote(one: str, other: str) -> str: ...
def summarize(
    actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool
) -> tuple[int, int | None, tuple[float, int], tuple[float, int]]: ...
def thread_count() -> int: ...
