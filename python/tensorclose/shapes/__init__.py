"""The output shapes of torch's operators, without torch and without running them.

>>> conv2d((8, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3)
(8, 64, 112, 112)

Each function takes its operator's arguments, with a shape or anything that has `.shape` in place of a
tensor, and raises `ShapeError` where the operator would refuse them.
"""

from tensorclose.shapes._convolutions import (
    _convolution,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose2d,
    convolution,
    convolution_backward,
)
from tensorclose.shapes._creation import NumToTensor, _shape_as_tensor, arange, zeros
from tensorclose.shapes._elementwise import (
    add_,
    broadcast,
    contiguous,
    dequantize,
    dropout,
    lerp,
    quantize_per_tensor,
    quantized_add,
    rsub,
    softmax,
    to,
    where,
)
from tensorclose.shapes._errors import ShapeError
from tensorclose.shapes._indexing import (
    _no_grad_embedding_renorm_,
    embedding,
    embedding_renorm_,
    index_select,
    select,
    slice,
)
from tensorclose.shapes._joining import cat, stack
from tensorclose.shapes._losses import cross_entropy_loss, nll_loss_forward
from tensorclose.shapes._norms import (
    _batch_norm_with_update,
    _native_batch_norm_legit,
    batch_norm,
    layer_norm,
    native_batch_norm,
    native_layer_norm,
)
from tensorclose.shapes._products import addmm, bmm, dot, linear, matmul, mm, mv
from tensorclose.shapes._reductions import argmax, max, mean, sum, topk
from tensorclose.shapes._registry import bounds, infer, operators, register
from tensorclose.shapes._resampling import (
    adaptive_avg_pool2d,
    max_pool2d,
    max_pool2d_with_indices,
    upsample_nearest2d,
)
from tensorclose.shapes._views import (
    expand,
    expand_as,
    flatten,
    movedim,
    permute,
    squeeze,
    t,
    transpose,
    unsqueeze,
    view,
)

__all__ = [
    "NumToTensor",
    "ShapeError",
    "_batch_norm_with_update",
    "_convolution",
    "_native_batch_norm_legit",
    "_no_grad_embedding_renorm_",
    "_shape_as_tensor",
    "adaptive_avg_pool2d",
    "add_",
    "addmm",
    "arange",
    "argmax",
    "batch_norm",
    "bmm",
    "bounds",
    "broadcast",
    "cat",
    "contiguous",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "convolution",
    "convolution_backward",
    "cross_entropy_loss",
    "dequantize",
    "dot",
    "dropout",
    "embedding",
    "embedding_renorm_",
    "expand",
    "expand_as",
    "flatten",
    "index_select",
    "infer",
    "layer_norm",
    "lerp",
    "linear",
    "matmul",
    "max",
    "max_pool2d",
    "max_pool2d_with_indices",
    "mean",
    "mm",
    "movedim",
    "mv",
    "native_batch_norm",
    "native_layer_norm",
    "nll_loss_forward",
    "operators",
    "permute",
    "quantize_per_tensor",
    "quantized_add",
    "register",
    "rsub",
    "select",
    "slice",
    "softmax",
    "squeeze",
    "stack",
    "sum",
    "t",
    "to",
    "topk",
    "transpose",
    "unsqueeze",
    "upsample_nearest2d",
    "view",
    "where",
    "zeros",
]
