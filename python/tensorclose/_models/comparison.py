"""The public functions. They need torch only once they are called."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import loaded_types
from tensorclose._reports.report import Report

if TYPE_CHECKING:
    import torch

__tracebackhide__ = True

_DEFAULTS: dict[str, Any] = {"strict": False, "check_dtype": False, "check_device": False}


def compare_modules(
    actual: torch.nn.Module,
    expected: torch.nn.Module,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Report:
    """Run two models on the same input, and compare the outputs of submodules that have the same name.

    The items are in the order in which `actual` finishes them, so the first failure is where the models
    part. The last are the models' own outputs, under the name "(output)".

    Both models run without gradients, from the same random state, and on their own copy of the input.

    Args:
        actual: The model to check.
        expected: The reference.
        args: The positional arguments, as a plain tuple. Anything else is the only argument.
        kwargs: The keyword arguments.
        **options: Those of `compare`, except `collective`. `check_dtype` and `check_device` default to False.
            A `baseline` is a third model, in the precision of `actual`.

    Raises:
        ValueError: If an option is invalid, or an output cannot be read.
    """
    for side, model in (("actual", actual), ("expected", expected)):
        if not isinstance(model, loaded_types("torch.nn", "Module")):
            raise TypeError(f"{side} must be a torch.nn.Module, but got {type(model)}.")
        if any(weight.is_meta for weight in model.parameters()):
            raise ValueError(f"{side} has weights on the meta device, so its outputs have no values.")
    inputs = _as_inputs(args, kwargs)
    from tensorclose._models.recording import compare_runs
    from tensorclose._models.walk import ResultOptions

    options.pop("msg", None)
    try:
        settings = ResultOptions(**_DEFAULTS | options)
        return compare_runs(actual, expected, inputs, settings)
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


def compare_functions(
    actual: Callable[..., Any],
    expected: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    gradients: bool = True,
    **options: Any,
) -> Report:
    """Run a kernel and its plain reference on the same arguments, and compare outputs and gradients.

    It needs no tolerance. Unless an option names a criterion, the reference also runs on float64 copies of
    the arguments, and the kernel may err against that about as much as the reference's ordinary run does.

    The kernel runs three times, which shows runs that differ, and memory from `torch.empty` that is never
    written. Each run has its own copy of the arguments, and a change to one is found too.

    Args:
        actual: The function to check.
        expected: The reference.
        args: The positional arguments, as a plain tuple. Anything else is the only argument.
        kwargs: The keyword arguments.
        gradients: Whether to compare the gradient of each argument that requires one.
        **options: Those of `compare`, except `collective`. A `baseline` may be a third function.

    Raises:
        ValueError: If an option is invalid, or a result cannot be read.
    """
    for side, function in (("actual", actual), ("expected", expected)):
        if not callable(function):
            raise TypeError(f"{side} must be callable, but got {type(function)}.")
    inputs = _as_inputs(args, kwargs)
    from tensorclose._models.functions import compare_calls

    options.pop("msg", None)
    try:
        return compare_calls(actual, expected, inputs, bool(gradients), {"strict": False} | options)
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


def _as_inputs(args: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a mapping, but got {type(kwargs)}.")
    return args if type(args) is tuple else (args,), dict(kwargs or {})
