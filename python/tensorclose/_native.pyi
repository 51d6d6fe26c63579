from typing import Any, Self, final

__all__ = [
    "DEBUG_BUILD",
    "DTYPES",
    "Array",
    "FastPath",
    "__version__",
    "fits",
    "measure",
    "promote",
    "safetensors_header",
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
    def value_at(self, index: int, other: str) -> complex: ...
    def values(self, start: int, step: int, count: int) -> list[complex]: ...

@final
class FastPath:
    def __new__(cls, defaults: dict[str, tuple[float, float]]) -> Self: ...
    def is_close(
        self, actual: object, expected: object, rtol: object, atol: object, flags: object
    ) -> bool: ...

def fits(
    actual: Array, expected: Array, hypothesis: tuple[float, float, tuple[int, int] | None, float, float]
) -> bool: ...
def promote(one: str, other: str) -> str: ...
def safetensors_header(
    json: bytes,
) -> tuple[list[tuple[str, str, list[int], tuple[int, int]]], list[tuple[str, str]]]: ...
def summarize(
    actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool
) -> tuple[int, int | None, tuple[float, int], tuple[float, int]]: ...
def measure(
    actual: Array,
    expected: Array,
    mask: Array | None,
    rule: tuple[float, float, bool, bool, int | None, bool],
    frame: tuple[tuple[int, ...], tuple[int, ...]],
) -> tuple[Any, ...]: ...
def thread_count() -> int: ...
