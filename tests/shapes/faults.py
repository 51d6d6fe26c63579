"""Where eager torch is no oracle. Such cases never reach it: some would crash the process.

Each fault has a row in docs/shapes.md, and says what the rules must answer instead.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from tests.shapes.draw import Tensor
from tests.shapes.eager import find_operator, run_eager


def refusal(name, args):
    return None


class Fault(NamedTuple):
    title: str
    operators: tuple[str, ...]
    applies: Callable[..., bool]  # Takes the arguments that it needs, by their names in the schema.
    expected: Callable = refusal


def is_reversed_only_as_ints(start, end, step, **_):
    ints = type(start) is type(end) is type(step) is int
    return ints and (end - start) * step < 0 and float(start) == float(end)


def expands_to_negative_size(self, size, **_):
    new_dims = max(len(size) - len(self), 0)
    return 0 in (*self, *size) and (min(size, default=0) < -1 or -1 in size[:new_dims])


def slice_with_modest_step(name, args):
    """Any step beyond the size picks the same elements."""
    return run_eager(name, (*args[:-1], 1000))


def bias_takes_fused_path(input, weight, bias, **_):
    if bias is None:
        return False
    like_a_vector = len(bias) == 1 or sum(size != 1 for size in bias) == 1
    if len(weight) == 1:
        return like_a_vector or len(input) == 2
    return like_a_vector and len(bias) > 1 and len(input) != 2


def linear_then_add(name, args):
    input, weight, bias = args
    product = run_eager(name, (input, weight))
    return None if product is None else run_eager("aten::add_.Tensor", (Tensor(product), bias))


def per_dim(values):
    return values * 3 if len(values) == 1 else values


def is_malformed_convolution_of_nothing(input, weight, stride, dilation, **others):
    if 0 not in input[:2]:
        return False
    extras = others.get("output_padding", []) if others.get("transposed", True) else []
    steps = zip(per_dim(extras), per_dim(stride), per_dim(dilation), strict=False)
    return 0 in dilation or 0 in weight[2:] or any(extra >= max(step) for extra, *step in steps)


def is_gradient_of_no_convolution(grad_output, input, weight, bias_sizes, output_mask, **options):
    """Each backward kernel checks something else, so eager's forward call is the judge."""
    return run_eager("aten::convolution", (input, weight, None, *options.values())) != grad_output


def bias_sizes_of(weight, transposed, groups, **_):
    return [weight[1] * groups if transposed else weight[0]] if len(weight) > 1 else None


def trusts_wrong_bias_sizes(input, bias_sizes, output_mask, **others):
    return 0 in input[:2] and output_mask[2] and bias_sizes != bias_sizes_of(**others)


def with_right_bias_sizes(name, args):
    arguments = by_name(name, args)
    return run_eager(name, (arguments | {"bias_sizes": bias_sizes_of(**arguments)}).values())


def is_malformed_batch_norm(input, weight, bias, running_mean=None, running_var=None, training=True, **_):
    statistics = [each for each in (running_mean, running_var) if each is not None]
    return (
        len(input) < 2
        or any(each is not None and prod(each) != input[1] for each in (weight, bias))
        or any(each != input[1:2] for each in statistics)
        or len(statistics) not in ((0, 2) if training else (2,))
    )


def is_malformed_batch_norm_of_nothing(input, **others):
    return 0 in input and is_malformed_batch_norm(input, **others)


def scales_nothing_by_odd_parameters(input, weight, bias, **_):
    return 0 in input and any(each is not None and (len(each) != 1 or 0 in each) for each in (weight, bias))


def weight_is_no_vector(self, target, weight, **_):
    return len(self) > 2 and target != self and weight is not None and len(weight) != 1


BACKWARD = ("aten::convolution_backward",)
CONVOLUTIONS = (
    "aten::conv1d",
    "aten::conv2d",
    "aten::conv3d",
    "aten::conv_transpose2d.input",
    "aten::convolution",
    "aten::_convolution",
    *BACKWARD,
)
BATCH_NORM = ("aten::batch_norm",)
NATIVE_BATCH_NORMS = (
    "aten::native_batch_norm",
    "aten::_native_batch_norm_legit",
    "aten::_native_batch_norm_legit.no_stats",
    "aten::_batch_norm_with_update",
)
LOSSES = ("aten::nll_loss_forward", "aten::cross_entropy_loss")

FAULTS = (
    Fault("Reversed range beyond 2**53", ("aten::arange.start_step",), is_reversed_only_as_ints),
    Fault("Negative size beside a 0", ("aten::expand",), expands_to_negative_size),
    Fault("Step near 2**63", ("aten::slice.Tensor",), lambda step, **_: step > 2**62, slice_with_modest_step),
    Fault("Bias on the fused path", ("aten::linear",), bias_takes_fused_path, linear_then_add),
    Fault("Malformed convolution of an empty input", CONVOLUTIONS, is_malformed_convolution_of_nothing),
    Fault("Gradient of no convolution", BACKWARD, is_gradient_of_no_convolution),
    Fault("Bias gradient of an empty input", BACKWARD, trusts_wrong_bias_sizes, with_right_bias_sizes),
    Fault("Malformed native batch norm", NATIVE_BATCH_NORMS, is_malformed_batch_norm),
    Fault("Malformed batch norm of an empty input", BATCH_NORM, is_malformed_batch_norm_of_nothing),
    Fault(
        "Odd parameters for an empty input",
        BATCH_NORM,
        scales_nothing_by_odd_parameters,
        lambda _, args: args[0],
    ),
    Fault("Unknown reduction", LOSSES, lambda reduction, **_: reduction not in (0, 1, 2)),
    Fault("Class weights that are no vector", ("aten::cross_entropy_loss",), weight_is_no_vector),
)


def by_name(name, args):
    names = [argument.name for argument in find_operator(name)._schema.arguments]
    return dict(zip(names, args, strict=False))


def fault_in(name, args):
    """The first fault that these arguments would meet, or None."""
    return next((f for f in FAULTS if name in f.operators and f.applies(**by_name(name, args))), None)
