"""The two rules behind every convolution: the ordinary one, and the transposed one that undoes it.

Both take shapes that have been read, with the input batched or not: (batch?, channels, *spatial).
"""

from tensorclose.shapes._arguments import Shape, as_int, as_ints_per_dim
from tensorclose.shapes._dims import check_optional, require_nonempty
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._window import as_windows, slide, spatial_dims


def convolve(
    shape: Shape,
    weight: Shape,
    bias: object,
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
) -> Shape:
    """`weight` is (output channels, input channels per group, *kernel)."""
    channel_dim = _check_channels(shape, weight, weight[1] * _as_groups(groups, weight))
    check_optional(bias, "bias", weight[:1])
    if isinstance(padding, str):
        sizes = _slide_with_named_padding(shape, weight[2:], stride, padding, dilation)
    else:
        sizes = slide(shape, as_windows(weight[2:], stride, padding, dilation))
    # Where no channels go in, torch lets none come out.
    return (*shape[:channel_dim], weight[0] if weight[1] else 0, *sizes)


def convolve_transposed(
    shape: Shape,
    weight: Shape,
    bias: object,
    stride: object,
    padding: object,
    dilation: object,
    output_padding: object,
    groups: object,
) -> Shape:
    """`weight` is (input channels, output channels per group, *kernel)."""
    channels = weight[1] * _as_groups(groups, weight)
    channel_dim = _check_channels(shape, weight, weight[0])
    require_nonempty(weight, "weight")
    check_optional(bias, "bias", (channels,))
    windows = as_windows(weight[2:], stride, padding, dilation)
    extras = as_ints_per_dim(output_padding, "output_padding", len(windows), 0)
    sizes = []
    for (dim, window), extra in zip(spatial_dims(shape, windows), extras, strict=True):
        if extra >= max(window.stride, window.dilation):
            raise ShapeError(f"output_padding {extra} in dim {dim} must be below the stride or the dilation")
        size = window.covered(shape[dim]) + extra
        if size < 0 or (size == 0 and 0 not in shape[:channel_dim]):
            raise ShapeError(f"padding {window.padding} leaves dim {dim} with size {size}")
        sizes.append(size)
    return (*shape[:channel_dim], channels, *sizes)


def _as_groups(value: object, weight: Shape) -> int:
    groups = as_int(value, "groups", 1)
    if weight[0] % groups:
        raise ShapeError(f"weight has size {weight[0]} in dim 0, which does not divide into {groups} groups")
    return groups


def _check_channels(shape: Shape, weight: Shape, expected: int) -> int:
    """Check that the input suits the weight, and return the dim of its channels."""
    require_nonempty(weight[:1], "weight")
    require_nonempty(weight, "weight", first_dim=2)
    dim = len(shape) - len(weight) + 1
    if shape[dim] != expected:
        raise ShapeError(f"input has {shape[dim]} channels in dim {dim}, but weight expects {expected}")
    if 0 not in shape[: dim + 1]:  # With no samples or no channels, the images may be empty too.
        require_nonempty(shape, "input")
    return dim


def _slide_with_named_padding(
    shape: Shape, kernel: Shape, stride: object, padding: str, dilation: object
) -> Shape:
    windows = as_windows(kernel, stride, 0, dilation)
    if padding == "valid":
        return slide(shape, windows)
    if padding != "same":
        raise ShapeError("padding must be 'valid', 'same' or ints")
    for dim, window in spatial_dims(shape, windows):
        if window.stride != 1:
            raise ShapeError(f"padding 'same' needs a stride of 1, not {window.stride} in dim {dim}")
    require_nonempty(shape, "input", first_dim=len(shape) - len(kernel))
    return shape[-len(kernel) :]
