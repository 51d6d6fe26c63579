"""The comparison that returns."""

from typing import Any, Unpack

from tensorclose._distributed.groups import process_group
from tensorclose._errors import ErrorMeta, Message
from tensorclose._keywords import ExtraOptions
from tensorclose._option_walk import ReportWalk
from tensorclose._options import Options
from tensorclose._reports.assembly import findings_of
from tensorclose._reports.findings import examine, examine_if_failing
from tensorclose._reports.model import Report

__tracebackhide__ = True


def compare(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: Message = None,
    **extra: Unpack[ExtraOptions],
) -> Report:
    """Compare as `assert_close` does, and return what differs and why. A mismatch never raises.

    It takes the options of `assert_close`, and with the same ones the report is true exactly when that
    function returns. Only the default of `strict` differs: here it is False. `msg` has no effect.

    Raises:
        ValueError: If an option is invalid, or a tensor cannot be read.
    """
    keywords: dict[str, Any] = {
        "allow_subclasses": allow_subclasses,
        "rtol": rtol,
        "atol": atol,
        "equal_nan": equal_nan,
        "check_device": check_device,
        "check_dtype": check_dtype,
        "check_layout": check_layout,
        "check_stride": check_stride,
        "strict": False,
        **extra,
    }
    if collective := keywords.pop("collective", None):
        group = process_group(collective)
        from tensorclose._distributed.collective import findings_of_all_ranks

        return Report(findings_of_all_ranks(actual, expected, keywords, group))
    return report_of(actual, expected, keywords, measures_all=True)


def report_of(actual: object, expected: object, keywords: dict[str, Any], measures_all: bool) -> Report:
    """Without `measures_all`, a leaf that is close has no figures."""
    try:
        options = Options(**keywords)
    except ErrorMeta as invalid:
        raise invalid.to_error() from None
    leaves = ReportWalk(options).leaves(actual, expected)
    return Report(findings_of(leaves, examine if measures_all else examine_if_failing))
