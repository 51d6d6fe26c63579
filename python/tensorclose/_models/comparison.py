"""The public function. It needs torch only once it is given two modules."""

from __future__ import annotations

from collections.abc import Mapping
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

    Raises:
        ValueError: If an option is invalid, or an output cannot be read.
    """
    for side, model in (("actual", actual), ("expected", expected)):
        if not isinstance(model, loaded_types("torch.nn", "Module")):
            raise TypeError(f"{side} must be a torch.nn.Module, but got {type(model)}.")
        if any(weight.is_meta for weight in model.parameters()):
            raise ValueError(f"{side} has weights on the meta device, so its outputs have no values.")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a mapping, but got {type(kwargs)}.")
    from tensorclose._models.recording import compare_runs
    from tensorclose._models.walk import LayerOptions

    options.pop("msg", None)
    try:
        settings = LayerOptions(**_DEFAULTS | options)
        inputs = args if type(args) is tuple else (args,), dict(kwargs or {})
        return compare_runs(actual, expected, inputs, settings)
    except ErrorMeta as invalid:
        raise invalid.as_plain_text().to_error() from None
