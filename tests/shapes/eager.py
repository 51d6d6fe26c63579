"""The oracle: an operator, run on real CPU tensors."""

from contextlib import contextmanager

import torch

from tests.shapes.draw import Indices, Mask, Quantized, Tensor

DTYPES = {Tensor: torch.float32, Indices: torch.int64, Mask: torch.bool}


def find_operator(name):
    namespace, _, rest = name.partition("::")
    plain, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), plain), overload or "default")


def materialize(argument):
    if isinstance(argument, Quantized):
        return torch.quantize_per_tensor(torch.zeros(argument), 1.0, 0, torch.quint8)
    if isinstance(argument, Tensor):
        return torch.zeros(argument, dtype=DTYPES[type(argument)])
    if isinstance(argument, list):
        return [materialize(item) for item in argument]
    return argument


def shapes_of(result):
    if isinstance(result, tuple):
        return tuple(map(shapes_of, result))
    return None if result is None else tuple(result.shape)


@contextmanager
def without_onednn():
    """oneDNN checks less than torch's own kernels, and the machine decides which of them gets a case."""
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = enabled


def run_eager(name, args, **kwargs):
    """The shape or shapes that the operator returns, or None if it refuses the arguments."""
    operator, args = find_operator(name), [materialize(argument) for argument in args]
    try:
        with without_onednn():
            result = shapes_of(operator(*args, **kwargs))
    except (RuntimeError, IndexError, ValueError):
        return None
    if name == "aten::convolution_backward":  # Some kernels return gradients that nobody asked for.
        return tuple(shape if wanted else None for shape, wanted in zip(result, args[-1], strict=True))
    return result
