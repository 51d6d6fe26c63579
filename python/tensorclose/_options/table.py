"""The list of options. The signatures and the command's flags are held to it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from tensorclose._base.errors import ErrorMeta
from tensorclose._options.baselines import as_factor
from tensorclose._options.globs import as_globs
from tensorclose._options.masks import as_mask
from tensorclose._options.names import as_renaming, as_way_to_match
from tensorclose._options.tolerances import as_limit, as_tolerance_table

_GREATEST_COUNT = 2**64 - 1


class Flag(NamedTuple):
    """The command's flag for a criterion: the option's name with dashes, and a number or nothing."""

    help: str
    number: type[int] | type[float] | None = None


class Role(Enum):
    """How an option says what is close enough."""

    # A rule for single elements, which a budget can excuse.
    ELEMENTWISE = auto()
    BUDGET = auto()
    OUTLIERS = auto()
    # A limit on a tensor as a whole. It replaces the default tolerances.
    WHOLE = auto()


class Option(NamedTuple):
    name: str
    default: object = None
    # Takes the name and a value other than None, and returns the value to use or raises an `ErrorMeta`.
    # Without it the value is used as it was passed.
    parse: Callable[[str, Any], object] | None = None
    flag: Flag | None = None
    role: Role | None = None


def _switch(name: str, value: Any) -> bool:
    return bool(value)


def _count(name: str, value: Any) -> int:
    if not as_limit(name, value).is_integer() and not isinstance(value, int):
        raise ErrorMeta(ValueError, f"{name} must be a whole number, but got {value}.")
    return min(int(value), _GREATEST_COUNT)


def _ratio(name: str, value: Any) -> float:
    ratio = as_limit(name, value)
    if ratio > 1:
        raise ErrorMeta(ValueError, f"{name} must be at most 1, but got {value}.")
    return ratio


TORCH_OPTIONS = (
    Option("allow_subclasses", True),
    # As in torch, these two are checked leaf by leaf, and a message shows them as they were passed.
    Option("rtol", flag=Flag("the relative tolerance (default: by dtype)", float), role=Role.ELEMENTWISE),
    Option("atol", flag=Flag("the absolute tolerance (default: by dtype)", float), role=Role.ELEMENTWISE),
    Option("equal_nan", False, flag=Flag("NaN matches NaN")),
    Option("check_device", True),
    Option("check_dtype", True),
    Option("check_layout", True),
    Option("check_stride", False),
)
OPTIONS = (
    *TORCH_OPTIONS,
    Option("strict", True),
    Option("bitwise", False, _switch, Flag("the bits must be the same"), role=Role.ELEMENTWISE),
    Option(
        "max_ulps", None, _count, Flag("each float within N representable values", int), role=Role.ELEMENTWISE
    ),
    Option(
        "max_rel_l2",
        None,
        as_limit,
        Flag("the limit on each tensor's relative L2 error", float),
        role=Role.WHOLE,
    ),
    Option(
        "max_mismatches", None, _count, Flag("N elements of a tensor may mismatch", int), role=Role.BUDGET
    ),
    Option(
        "max_mismatch_ratio",
        None,
        _ratio,
        Flag("this share of a tensor may mismatch", float),
        role=Role.BUDGET,
    ),
    Option(
        "outlier_atol", None, as_limit, Flag("how far off such a mismatch may be", float), role=Role.OUTLIERS
    ),
    Option("outlier_ulps", None, _count, Flag("the same, in representable values", int), role=Role.OUTLIERS),
    Option(
        "max_kl",
        None,
        as_limit,
        Flag("the limit on the KL divergence of each row of logits", float),
        role=Role.WHOLE,
    ),
    Option(
        "min_top1",
        None,
        _ratio,
        Flag("this share of the rows of logits must have the same top 1", float),
        role=Role.WHOLE,
    ),
    Option("baseline", None, role=Role.WHOLE),
    Option("baseline_factor", None, as_factor, Flag("times the baseline's error (default: 2)", float)),
    Option("mask", None, as_mask),
    Option("ignore", None, as_globs),
    Option("rename", None, as_renaming),
    Option("match", "names", as_way_to_match),
    Option("tolerances", None, as_tolerance_table, role=Role.ELEMENTWISE),
)
