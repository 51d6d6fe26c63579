"""The words for a leaf's status and for a kind of cause. Each equals, and prints as, its plain string."""

from enum import StrEnum, auto

SIDES = ("actual", "expected")


class _Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class Status(_Word):
    """That a leaf is close, or what differs in it."""

    CLOSE = auto()
    VALUES = auto()
    SHAPE = auto()
    DTYPE = auto()
    DEVICE = auto()
    LAYOUT = auto()
    STRIDE = auto()
    TYPE = auto()
    LENGTH = auto()
    MISSING = auto()
    EXTRA = auto()
    KEYS = auto()
    PLACEMENTS = auto()
    MESH = auto()
    REPLICAS = auto()
    RANKS = auto()
    MUTATED = auto()
    UNSTABLE = auto()
    # The comparison could not be made. This is raised, and so never stands in a report.
    INVALID = auto()


class CauseKind(_Word):
    """The kind of an explanation."""

    TRANSPOSED = auto()
    RESHAPED = auto()
    SHIFTED = auto()
    SCALED = auto()
    OFFSET = auto()
    ROUNDED = auto()
    NOISE = auto()
    REGION = auto()
    ZEROS = auto()
    NONFINITE = auto()
    RENAMED = auto()
    PERMUTED = auto()
    CLAMPED = auto()
    WRAPPED = auto()
    TRUNCATED = auto()
    CONJUGATED = auto()
    PADDED = auto()
    SWAPPED = auto()
    PRECISION = auto()
