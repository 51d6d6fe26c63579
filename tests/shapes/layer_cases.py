"""Generators for the operators behind a network's layers, whose arguments depend on each other."""

import math

from tests.shapes.draw import Indices, Tensor
from tests.shapes.eager import run_eager


def linear(d):
    leading, (features, outputs) = d.sizes(d.randint(0, 3)), d.sizes(2)
    outputs = [] if d.chance(0.15) else [outputs]
    bias = d.broadcastable(leading + outputs) if d.chance(0.3) else d.optional(outputs)
    return d.near([*leading, features], risk=0.1), d.near([*outputs, features], risk=0.1), bias


def image(d, channels, spatial_rank, batched):
    spatial = [0 if d.chance(0.03) else d.randint(1, 9) for _ in range(spatial_rank)]
    return d.near([*d.sizes(batched), channels, *spatial], risk=0.06)


def convolution_parts(d, rank, transposed, batched):
    """The arguments of `convolution`, in its order."""
    groups, inputs, outputs = (0 if d.chance(0.02) else d.choice((1, 1, 2, 3)) for _ in range(3))
    channels = [inputs * groups, outputs] if transposed else [outputs * groups, inputs]
    kernel = [0 if d.chance(0.01) else d.randint(1, 3) for _ in range(rank)]
    return (
        image(d, inputs * groups, rank, batched),
        d.near(channels + kernel, risk=0.06),
        d.optional([outputs * groups], risk=0.06),
        d.per_dim(rank, 1, 3),
        d.per_dim(rank, 0, 2),
        d.per_dim(rank, 1, 2),
        transposed,
        d.per_dim(rank, 0, d.choice((0, 1, 2))),
        d.number(groups, groups),
    )


def conv(rank):
    def draw(d):
        *leading, _, _, groups = convolution_parts(d, rank, transposed=False, batched=d.chance(0.7))
        return *leading, groups

    return draw


def conv_transpose2d(d):
    *leading, dilation, _, output_padding, groups = convolution_parts(d, 2, True, batched=d.chance(0.7))
    return *leading, output_padding, groups, dilation


def convolution(d):
    return convolution_parts(d, d.randint(1, 3), transposed=d.flag(), batched=True)


def convolution_backward(d):
    x, weight, bias, *options, transposed, output_padding, groups = convolution(d)
    options += [transposed, output_padding if transposed or d.chance(0.1) else [0], groups]
    # The gradient's shape comes from eager, so that the rules have no say in their own test.
    output = run_eager("aten::convolution", (x, weight, None, *options)) or d.sizes(len(x))
    mask = [d.chance(0.7) for _ in range(3)]
    return d.near(output, risk=0.1), x, weight, None if bias is None else list(bias), *options, mask


def max_pool2d(d):
    stride = [] if d.chance(0.2) else d.per_dim(2, 1, 4)
    padding = d.per_dim(2, 0, d.choice((0, 1, 1, 2)))
    return image(d, d.size(), 2, d.flag()), d.per_dim(2, 1, 4), stride, padding, d.per_dim(2, 1, 2), d.flag()


def adaptive_avg_pool2d(d):
    output_size = [1, 1] if d.chance(0.2) else [d.number(0, 4) for _ in d.near([1, 1], risk=0.1)]
    return d.near(d.sizes(d.choice((3, 4))), risk=0.3), output_size


def upsample_nearest2d(d):
    def pair(draw_one):
        return [draw_one() for _ in d.near([1, 1], risk=0.1)]

    size = pair(lambda: d.number(1, 9))
    scales = pair(lambda: d.choice((0.0, -1.0, math.nan)) if d.chance(0.05) else d.randint(1, 30) / 10)
    choices = ((size, None), (None, scales), (size, scales), (None, None))
    return image(d, d.size(), 2, batched=True), *d.choices(choices, weights=(9, 9, 1, 1))[0]


def layer_norm(d):
    normalized = d.sizes(d.choice((0, 1, 1, 1, 2, 2, 3)))
    x = d.near(d.sizes(d.randint(0, 2)) + normalized)
    return x, list(d.near(normalized, risk=0.1)), d.optional(normalized), d.optional(normalized), 1e-5


def batch_norm_tensors(d, needs_statistics=False):
    """Input, weight, bias, running mean and running variance."""
    x = Tensor(d.sizes(d.choice((0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5))))
    channels = x[1:2] or [1]
    statistics = [d.near(channels, risk=0.08) for _ in range(2)]
    if not needs_statistics and d.chance(0.3):
        statistics = d.choices(([None, None], [statistics[0], None], [None, statistics[1]]), (8, 1, 1))[0]
    return x, d.optional(channels, risk=0.08), d.optional(channels, risk=0.08), *statistics


def nll_loss_forward(d):
    batch, classes = d.sizes(d.chance(0.7)), d.size()
    return d.near([*batch, classes]), d.near(batch, Indices), d.optional([classes]), d.number(0, 2), -100


def cross_entropy_loss(d):
    x = d.tensor()
    class_dim = len(x) > 1
    target = d.near(x if d.chance(0.4) else x[:class_dim] + x[class_dim + 1 :])
    # A shape has no dtype, so the target gets the one that its shape calls for.
    target = target if target == x else Indices(target)
    ignore_index = d.choice((-100, -100, -100, -1, 1))
    weight = d.optional(x[class_dim : class_dim + 1])
    return (
        x,
        target,
        weight,
        d.number(0, 2),
        ignore_index,
        d.choice((0.0, 0.0, 0.0, 0.1, 0.1, 1.0, -0.5, 1.5)),
    )


LAYER_CASES = {
    "aten::linear": linear,
    "aten::conv1d": conv(1),
    "aten::conv2d": conv(2),
    "aten::conv3d": conv(3),
    "aten::conv_transpose2d.input": conv_transpose2d,
    "aten::convolution": convolution,
    "aten::_convolution": lambda d: (*convolution(d), False, d.flag(), d.flag(), d.flag()),
    "aten::convolution_backward": convolution_backward,
    "aten::max_pool2d": max_pool2d,
    "aten::max_pool2d_with_indices": max_pool2d,
    "aten::adaptive_avg_pool2d": adaptive_avg_pool2d,
    "aten::upsample_nearest2d.vec": upsample_nearest2d,
    "aten::layer_norm": layer_norm,
    "aten::native_layer_norm": layer_norm,
    "aten::batch_norm": lambda d: (*batch_norm_tensors(d), d.flag(), 0.1, 1e-5, False),
    "aten::native_batch_norm": lambda d: (*batch_norm_tensors(d), d.flag(), 0.1, 1e-5),
    "aten::_native_batch_norm_legit": lambda d: (*batch_norm_tensors(d, True), d.flag(), 0.1, 1e-5),
    "aten::_native_batch_norm_legit.no_stats": lambda d: (
        *batch_norm_tensors(d)[:3],
        d.chance(0.8),
        0.1,
        1e-5,
    ),
    "aten::_batch_norm_with_update": lambda d: (*batch_norm_tensors(d, True), 0.1, 1e-5),
    "aten::nll_loss_forward": nll_loss_forward,
    "aten::cross_entropy_loss": cross_entropy_loss,
}
