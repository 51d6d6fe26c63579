"""`compare_modules`, `record` and `compare_functions`. They need torch only once they run something."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tensorclose._base.errors import ErrorMeta
from tensorclose._base.torch_release import require_supported_torch
from tensorclose._models.layers.sides import checked_model, compare_sides
from tensorclose._reports.report import Report

if TYPE_CHECKING:
    import torch

__tracebackhide__ = True


def compare_modules(
    actual: torch.nn.Module | Mapping[str, Any],
    expected: torch.nn.Module | Mapping[str, Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    isolate: bool = False,
    gradients: bool = False,
    **options: Any,
) -> Report:
    """Run two models on the same input, and compare the outputs of submodules that have the same name.

    The items are in running order, so the first failure is where the models part. The last outputs are the
    models' own, under the name "(output)". Both start from the same random state, on their own copy of the
    input. The wrappers of `torch.compile`, DDP, DataParallel and activation checkpointing are seen through.

    Args:
        actual: The model to check, or a mapping of its outputs: from `record`, from `load`, or your own.
        expected: The reference, or such a mapping.
        args: The positional arguments, as a plain tuple. Anything else is the only argument. Between two
            mappings nothing runs, and `()` will do.
        kwargs: The keyword arguments.
        isolate: Whether a model goes on with its twin's output once its own is compared. Errors then do not
            travel, and only the submodules that are wrong fail.
        gradients: Whether to compare the backward passes too. Those items follow the outputs, last layer
            first, and their paths start with "(gradient)". `.grad` is left alone.
        **options: Those of `compare`, except `collective`. `check_dtype` and `check_device` default to False.
            A `baseline` is a third model or mapping, in the precision of `actual`.

    Raises:
        TypeError: If a side is neither a model nor a mapping.
        ValueError: If an option is invalid, an output cannot be read, or there is nothing to compare.
    """
    inputs = _as_inputs(args, kwargs)
    # As in `compare`, `msg` is accepted so that one set of options suits every function.
    options.pop("msg", None)
    try:
        return compare_sides(actual, expected, inputs, options, bool(isolate), bool(gradients))
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


def record(module: torch.nn.Module, args: Any, kwargs: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Run a model, and return copies of its submodules' outputs by name, in the order in which they finish.

    The last is the model's own, under "(output)". The result can stand for the model in `compare_modules`,
    and `save` writes it. So a dataclass or an object in an output becomes a dict.

    Args:
        module: The model. It runs as in `compare_modules`.
        args: The positional arguments, as a plain tuple. Anything else is the only argument.
        kwargs: The keyword arguments.
    """
    try:
        model, inputs = checked_model("module", module), _as_inputs(args, kwargs)
        from tensorclose._models.layers.record import recorded

        return recorded(model, inputs)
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
    options.pop("msg", None)
    try:
        import torch  # noqa: F401

        require_supported_torch()
        from tensorclose._models.functions import compare_calls

        return compare_calls(actual, expected, inputs, bool(gradients), {"strict": False} | options)
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None


def _as_inputs(args: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a mapping, but got {type(kwargs)}.")
    return args if type(args) is tuple else (args,), dict(kwargs or {})
