"""The comparison that returns."""

from typing import Any, Unpack

from tensorclose._api.extra_options import ExtraOptions
from tensorclose._base.errors import Message
from tensorclose._collective.groups import process_group
from tensorclose._engine.plans import keywords_of, plan_for
from tensorclose._engine.report import report_of
from tensorclose._reports.report import Report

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
    torch_options = (
        allow_subclasses,
        rtol,
        atol,
        equal_nan,
        check_device,
        check_dtype,
        check_layout,
        check_stride,
    )
    extra.setdefault("strict", False)
    if collective := extra.pop("collective", None):
        group = process_group(collective)
        from tensorclose._collective.collective import findings_of_all_ranks

        return Report(findings_of_all_ranks(actual, expected, keywords_of(torch_options, extra), group))
    plan = plan_for(torch_options, extra)
    return report_of(plan.measure(actual, expected), plan.options)
