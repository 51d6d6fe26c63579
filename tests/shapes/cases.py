"""For each schema, a generator of positional arguments, valid and invalid."""

import math

import torch

from tests.shapes.draw import Indices, Mask, Quantized, Tensor
from tests.shapes.layer_cases import LAYER_CASES

INT64_MAX = 2**63 - 1


def one_tensor(d):
    return (d.tensor(),)


def tensor_and_dim(d):
    x = d.tensor()
    return x, d.dim(len(x))


def tensor_and_dims(d):
    x = d.tensor()
    return x, d.dims(len(x))


def tensor_and_two_dims(d):
    x = d.tensor()
    return x, d.dim(len(x)), d.dim(len(x))


def reduction(d):
    x = d.tensor()
    return x, None if d.chance(0.1) else d.dims(len(x)), d.flag()


def argmax(d):
    x = d.tensor()
    return x, None if d.chance(0.3) else d.dim(len(x)), d.flag()


def operands(d, *kinds):
    sizes = [d.choice((0, 1, 2, 2, 3, 3, 4, 5)) for _ in range(d.choice((0, 1, 2, 3, 3, 4, 4)))]
    return tuple(d.broadcastable(sizes, kind) for kind in kinds)


def where(d):
    condition, other = operands(d, Mask, Tensor)
    return condition, 1.5, other


def to(d):
    formats = (None, torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    x = Tensor(d.sizes(d.randint(0, 5)))
    return x, torch.float64, d.flag(), d.flag(), d.choice(formats)


def real(d):
    if d.chance(0.05):
        return d.choice((math.inf, -math.inf, math.nan))
    return d.choice((d.randint(-6, 9), d.randint(-60, 90) / 10, d.uniform(-6, 9)))


def arange_with_step(d):
    if d.chance(0.2):  # Beyond 2**53, ints and doubles count differently.
        start = d.choice((2**53, -(2**60))) + d.randint(0, 9)
        return start, start + d.randint(-3, d.choice((3, 600))), d.choice((1, 2, 7, 1.0, 2.5))
    return real(d), real(d), d.choice((0, 1, -1, 2, -3, 0.1, -0.3, 0.7, 2.5, math.inf, math.nan))


def slice_(d):
    def bound():
        return d.choice((None, INT64_MAX, -INT64_MAX - 1)) if d.chance(0.3) else d.randint(-7, 7)

    return *tensor_and_dim(d), bound(), bound(), INT64_MAX if d.chance(0.03) else d.number(1, 3)


def view(d):
    x = d.tensor()
    sizes = [1] * d.randint(math.prod(x) != 1, 4)
    for size in x if sizes else ():
        sizes[d.randrange(len(sizes))] *= size
    return x, [d.choice((-1, -1, -1, -2)) if d.chance(0.25) else size for size in d.near(sizes)]


def expand(d):
    target = d.tensor()
    return d.broadcastable(target), [d.choice((-1, -1, -2)) if d.chance(0.2) else size for size in target]


def onto(d):
    target = d.tensor()
    return target, d.broadcastable(target)


def permute(d):
    x = d.tensor()
    return x, d.dims(len(x), len(x) - (len(x) > 0 and d.chance(0.1)))


def movedim(d):
    x = d.tensor()
    count = d.randint(0, len(x))
    return x, d.dims(len(x), count), d.dims(len(x), count)


def cat(d):
    x, dim = tensor_and_dim(d)

    def part():
        if d.chance(0.15):
            return Tensor((0,))
        return d.near([d.size() if at == dim % len(x) else size for at, size in enumerate(x)], risk=0.1)

    return [part() for _ in range(d.choice((0, 1, 2, 2, 3, 3, 4)))], dim


def stack(d):
    x = d.tensor()
    return [d.near(x, risk=0.1) for _ in range(d.choice((0, 1, 2, 2, 3, 3, 4)))], d.dim(len(x) + 1)


def unsqueeze(d):
    x = d.tensor()
    return x, d.dim(len(x) + 1)


def lookup(d):
    return d.near(d.sizes(2), risk=0.3), d.tensor(Indices)


def product(left, right):
    """Operands whose sizes are spelt as in einsum."""

    def draw(d):
        size = dict(zip("bnkm", d.sizes(4), strict=True))
        return d.near([size[letter] for letter in left]), d.near([size[letter] for letter in right])

    return draw


def matmul(d):
    n, k, m = d.sizes(3)
    batches = operands(d, Tensor, Tensor)
    left = [k] if d.chance(0.2) else [*batches[0], n, k]
    right = [k] if d.chance(0.2) else [*batches[1], k, m]
    return d.near(left), d.near(right)


def addmm(d):
    n, k, m = d.sizes(3)
    return d.broadcastable([n, m]), d.near([n, k]), d.near([k, m])


CASES = {
    "aten::contiguous": one_tensor,
    "aten::to.dtype": to,
    "aten::dropout": lambda d: (d.tensor(), d.choice((0.0, 0.3, 0.5, 1.0, -0.1, 1.5, math.nan)), d.flag()),
    "aten::softmax.int": tensor_and_dim,
    "aten::rsub.Tensor": lambda d: operands(d, Tensor, Tensor),
    "aten::add_.Tensor": onto,
    "aten::lerp.Tensor": lambda d: operands(d, Tensor, Tensor, Tensor),
    "aten::where.ScalarSelf": where,
    "aten::quantize_per_tensor": lambda d: (d.tensor(), 0.5, d.randint(0, 9), torch.quint8),
    "aten::quantize_per_tensor.tensor_qparams": lambda d: (
        d.tensor(),
        d.near([], risk=0.3),
        d.near([], Indices, risk=0.3),
        torch.quint8,
    ),
    "aten::dequantize.self": lambda d: (d.tensor(Quantized),),
    "quantized::add": lambda d: (*operands(d, Quantized, Quantized), 0.5, 0),
    "prim::NumToTensor.Scalar": lambda d: (real(d),),
    "prim::NumToTensor.bool": lambda d: (d.flag(),),
    "aten::zeros": lambda d: ([d.randint(-1, 5) for _ in range(d.randint(0, 4))],),
    "aten::arange": lambda d: (real(d),),
    "aten::arange.start": lambda d: (real(d), real(d)),
    "aten::arange.start_step": arange_with_step,
    "aten::_shape_as_tensor": one_tensor,
    "aten::squeeze": one_tensor,
    "aten::squeeze.dim": tensor_and_dim,
    "aten::squeeze.dims": tensor_and_dims,
    "aten::unsqueeze": unsqueeze,
    "aten::t": one_tensor,
    "aten::transpose.int": tensor_and_two_dims,
    "aten::permute": permute,
    "aten::movedim.intlist": movedim,
    "aten::flatten.using_ints": tensor_and_two_dims,
    "aten::view": view,
    "aten::expand": expand,
    "aten::expand_as": lambda d: onto(d)[::-1],
    "aten::cat": cat,
    "aten::stack": stack,
    "aten::slice.Tensor": slice_,
    "aten::select.int": lambda d: (*tensor_and_dim(d), d.randint(-3, 3)),
    "aten::index_select": lambda d: (*tensor_and_dim(d), d.near(d.sizes(1), Indices, risk=0.3)),
    "aten::embedding": lambda d: (*lookup(d), d.randint(-2, 6)),
    "aten::embedding_renorm_": lambda d: (*lookup(d), 1.0, 2.0),
    "aten::_no_grad_embedding_renorm_": lambda d: (*lookup(d), 1.0, 2.0),
    "aten::nonzero": one_tensor,
    "aten::sum": one_tensor,
    "aten::sum.dim_IntList": reduction,
    "aten::mean": one_tensor,
    "aten::mean.dim": reduction,
    "aten::argmax": argmax,
    "aten::max.dim": lambda d: (*tensor_and_dim(d), d.flag()),
    "aten::topk": lambda d: (x := d.tensor(), d.randint(-1, 3), d.dim(len(x)), d.flag(), d.flag()),
    "aten::dot": product("k", "k"),
    "aten::mv": product("nk", "k"),
    "aten::mm": product("nk", "km"),
    "aten::bmm": product("bnk", "bkm"),
    "aten::matmul": matmul,
    "aten::addmm": addmm,
    **LAYER_CASES,
}

# No shape makes these positional arguments invalid.
ALWAYS_VALID = {
    "aten::contiguous",
    "aten::quantize_per_tensor",
    "aten::dequantize.self",
    "prim::NumToTensor.Scalar",
    "prim::NumToTensor.bool",
    "aten::_shape_as_tensor",
    "aten::squeeze",
    "aten::nonzero",
    "aten::sum",
    "aten::mean",
}
