"""The functions that raise."""

import warnings
from typing import Any, Unpack

from tensorclose._api.extra_options import ExtraOptions
from tensorclose._base.errors import Message
from tensorclose._base.libraries import is_ndarray
from tensorclose._collective.groups import process_group
from tensorclose._engine.plans import keywords_of, plan_for

__tracebackhide__ = True


def assert_close(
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
) -> None:
    """Raise unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    A drop-in for `torch.testing.assert_close`. Infinities are close only to themselves.
    A failure has torch's message, and an explanation in its notes.

    Args:
        actual: A tensor, an array, a number, a bool or None; or sequences, mappings and dataclasses of them.
        expected: The reference, of the same structure.
        allow_subclasses: Whether one array's type may be a subclass of the other's.
        rtol: The relative tolerance. Give both tolerances, or neither for the dtype's defaults.
        atol: The absolute tolerance.
        equal_nan: Whether NaN matches NaN.
        check_device: If false, arrays on different devices are compared on the CPU.
        check_dtype: If false, different dtypes are promoted to a common one.
        check_layout: If false, different layouts are compared as dense tensors.
        check_stride: Whether strides must match.
        msg: Replaces the message of a mismatch, or as a callable rewrites it.

    Keyword Args:
        strict: If false, lifts torch's refusals: arrays of different libraries, a number against a 0-d
            array, strings and plain objects, sparse tensors by value, and one tolerance alone.
        max_ulps: Each float must be within so many representable values.
        max_rel_l2: The limit on `‖actual - expected‖ / ‖expected‖`, for each tensor.
        max_kl: For logits along the last dimension: the limit on KL(expected ‖ actual) of each row.
        min_top1: For logits: the least share of rows whose greatest element is greatest in expected too.
        baseline: What a trusted implementation gives in actual's precision. Expected is then a more precise
            reference, and actual may err about as much as the baseline does.
        bitwise: The bits must be the same. This and the five above replace the default tolerances.
        baseline_factor: How many times the baseline's error is allowed: 2 by default.
        max_mismatches: So many elements of a tensor may fail, unless they are NaN or infinite.
        max_mismatch_ratio: The same, as a share of the elements.
        outlier_atol: How far off an element that such a budget lets through may still be.
        outlier_ulps: The same, in representable values.
        mask: A boolean array, broadcast to each tensor. Only true positions count.
        tolerances: `{dtype or path glob: (rtol, atol)}`. A path beats a dtype, which beats `rtol` and `atol`.
        ignore: Globs of paths to skip, such as `"layers.*.bias"`.
        rename: `{pattern: replacement}`, applied in order with `re.sub` to the dotted paths of actual.
        match: With "values", leaves without a partner by name are paired by what they hold.
        collective: True or a process group: all its ranks call, and get one verdict on their DTensors.

    Raises:
        AssertionError: If structures, attributes or values differ.
        TypeError: If two leaves cannot be compared.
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
    if extra and (collective := extra.pop("collective", None)):
        group = process_group(collective)
        from tensorclose._collective.collective import first_failure_of_all_ranks

        failure, msg = first_failure_of_all_ranks(
            actual, expected, keywords_of(torch_options, extra), group, msg
        )
    else:
        plan = plan_for(torch_options, extra)
        if (walked := plan.screen(actual, expected)) is None:
            return
        # Imported late, since pytest imports the package in every run and most calls end above.
        from tensorclose._engine.assertion import first_failure

        failure, msg = first_failure(walked, plan.options, msg)
        del walked, plan
    if failure is not None:
        # The traceback keeps this frame for as long as anyone keeps the exception.
        del actual, expected, extra
        raise failure.to_error(msg)


def assert_equal(actual: Any, expected: Any, **options: Any) -> None:
    """`assert_close` with `rtol=0, atol=0`. It takes every other option of that function."""
    if "rtol" in options or "atol" in options:
        raise TypeError("assert_equal() takes no tolerance: use assert_close().")
    try:
        assert_close(actual, expected, rtol=0, atol=0, **options)
    finally:
        del actual, expected


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """torch's deprecated assertion: looser defaults, no dtype check, and inputs made into tensors."""
    warnings.warn(
        "`tensorclose.assert_allclose()` is deprecated, like `torch.testing.assert_allclose()`. "
        "Please use `tensorclose.assert_close()` instead.",
        FutureWarning,
        stacklevel=2,
    )
    from tensorclose._objects.labels import units_in

    given = actual, expected
    if is_ndarray(actual) and is_ndarray(expected):
        expected = expected.astype(actual.dtype, copy=False)
    else:
        import torch

        # Under a default device of "meta", the values would be lost and anything would pass.
        device = "cpu" if torch.get_default_device().type == "meta" else None
        if not isinstance(actual, torch.Tensor):
            actual = torch.tensor(actual, device=device)
        if not isinstance(expected, torch.Tensor):
            expected = torch.tensor(expected, dtype=actual.dtype, device=device)
    our_units = units_in(given[0])
    their_units = units_in(given[1]) if our_units else set()
    if rtol is None and atol is None:
        from tensorclose._base.dtypes import ALLCLOSE_TOLERANCES, as_dtype
        from tensorclose._options.tolerances import loosest

        rtol, atol = loosest(map(as_dtype, (actual, expected)), ALLCLOSE_TOLERANCES)
        # In the coarser of two units, a default atol could swallow all of the values.
        atol = 0 if their_units and len(our_units | their_units) > 1 else atol
    if their_units:
        # As tensors they have lost their labels.
        actual, expected = given
    assert_close(
        actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None
    )
