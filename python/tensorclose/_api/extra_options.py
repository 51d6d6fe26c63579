"""The options beyond torch's, as types for the signatures. A test holds them to the table of options."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict


class ExtraOptions(TypedDict, total=False):
    """The options beyond torch's."""

    strict: bool
    max_ulps: int | None
    max_rel_l2: float | None
    bitwise: bool
    max_mismatches: int | None
    max_mismatch_ratio: float | None
    outlier_atol: float | None
    outlier_ulps: int | None
    max_kl: float | None
    min_top1: float | None
    baseline: Any
    baseline_factor: float | None
    mask: Any
    tolerances: Mapping[Any, tuple[float, float]] | None
    ignore: str | Iterable[str] | None
    rename: Mapping[Any, Any] | None
    match: Literal["names", "values"]
    collective: Any
