"""Sparse, quantized and jagged tensors, subclasses and modes, against the installed torch."""

import itertools

import jax.numpy as jnp
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import tensorclose
from tests.outcomes import TORCH_VERSION, agree, message, ours, outcome
from tests.parity.data import generator

pytestmark = pytest.mark.usefixtures("backend")

SPARSE = {
    "coo": lambda dense: dense.to_sparse(),
    "hybrid coo": lambda dense: dense.to_sparse(1),
    "csr": lambda dense: dense.to_sparse_csr(),
    "csc": lambda dense: dense.to_sparse_csc(),
    "bsr": lambda dense: dense.to_sparse_bsr((2, 3)),
    "bsc": lambda dense: dense.to_sparse_bsc((2, 3)),
}


def patterns():
    base = torch.tensor([[1.0, 0, 0], [0, 2, 0]]).repeat_interleave(2, 0).repeat_interleave(3, 1)
    return [base, base + base * 1e-7, base * 2, base.flip(0), base.flip(1), base + 1, base * 0, base.double()]


@pytest.mark.parametrize("sparse", SPARSE.values(), ids=SPARSE)
def test_sparse(sparse):
    for actual, expected in itertools.product(patterns(), patterns()):
        agree([sparse(actual)], [sparse(expected)])
        agree(sparse(actual), sparse(expected), check_dtype=False, rtol=0, atol=1)
        agree(sparse(actual), expected, check_layout=False)


def test_sparse_layouts_against_each_other():
    base, _, doubled, *_ = patterns()
    for one, other in itertools.product(SPARSE.values(), repeat=2):
        agree(one(base), other(base))
        agree(one(base), other(doubled), check_layout=False)


def test_sparse_tensors_compare_by_storage():
    def coo(indices, values):
        return torch.sparse_coo_tensor([indices], values, (2,))

    assert agree(coo([0, 0], [1.0, 2]), coo([0], [3.0])) is not None
    assert agree(coo([1, 0], [1.0, 2]), coo([0, 1], [2.0, 1])) is not None
    assert agree(coo([0, 0], [1.0, 2]), torch.tensor([3.0, 0]), check_layout=False) is None


@pytest.mark.parametrize("column", [0, 1])
def test_sparse_indices_of_either_width(column):
    def csr(column, dtype):
        indices = (torch.tensor(values, dtype=dtype) for values in ([0, 1], [column]))
        return torch.sparse_csr_tensor(*indices, torch.ones(1), (1, 2))

    assert (agree(csr(0, torch.int32), csr(column, torch.int64)) is None) == (column == 0)


def test_batched_sparse():
    dense = torch.stack([torch.eye(4), torch.eye(4).flip(0)])
    for name in ("csr", "csc"):
        agree(SPARSE[name](dense), SPARSE[name](dense.flip(0)))
        assert agree(SPARSE[name](dense), dense, check_layout=False) is None


@pytest.mark.parametrize("dtype", ["qint8", "quint8", "qint32", "quint4x2"])
def test_quantized(dtype):
    def quantized(values, scale=0.1):
        return torch.quantize_per_tensor(values, scale, 0, getattr(torch, dtype))

    values = torch.rand(3, 4, generator=generator(0))
    per_channel = torch.quantize_per_channel(
        values, torch.full((3,), 0.1), torch.zeros(3).long(), 0, torch.qint8
    )
    variants = [quantized(values), quantized(values, 0.2), quantized(values + 0.3), values, per_channel]
    for actual, expected in itertools.product(variants, variants):
        agree(actual, expected)
        agree(actual, expected, rtol=0, atol=0.15)
    agree(quantized(torch.tensor(0.5)), quantized(torch.tensor(0.7)))


@pytest.mark.skipif(TORCH_VERSION < (2, 13), reason="older versions crash on a mismatch of jagged tensors")
def test_jagged():
    def jagged(*lengths, width=2):
        return torch.nested.nested_tensor([torch.rand(n, width) for n in lengths], layout=torch.jagged)

    base = jagged(2, 0, 3)
    for other in (
        base,
        base + 1e-7,
        base * 2,
        base.double(),
        jagged(2, 1, 2),
        jagged(5),
        jagged(2, 0, 3, width=1),
    ):
        agree(base, other)
        agree(base.transpose(1, 2), other.transpose(1, 2), check_dtype=False)
    agree(base, torch.ones(3, 3, 2))


class Tagged(torch.Tensor):
    pass


class Lenient(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.isclose:
            kwargs = {**kwargs, "atol": 5.0}
        return super().__torch_function__(function, types, args, kwargs)


@pytest.mark.parametrize("allow_subclasses", [False, True])
def test_subclasses(allow_subclasses):
    wrappers = [
        torch.clone,
        torch.nn.Parameter,
        lambda t: t.as_subclass(Tagged),
        lambda t: t.as_subclass(Lenient),
    ]
    wrappers.append(lambda t: TwoTensor(t, t.clone()))
    for (one, other), offset in itertools.product(itertools.product(wrappers, wrappers), [0, 1, 9]):
        actual, expected = one(torch.arange(90.0) + offset), other(torch.arange(90.0))
        agree(actual, expected, allow_subclasses=allow_subclasses)


def test_a_function_mode_may_change_the_verdict():
    class Blind(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result & False if function is torch.isclose else result

    ones = torch.ones(3)
    with Blind():
        assert agree(ones, ones) is not None


def test_a_dispatch_mode_sees_the_operators():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    seen, ones = [], torch.ones(3)
    with Recorder():
        assert ours(ones, ones) is None
    assert torch.ops.aten.eq.Tensor in seen


@pytest.mark.parametrize(
    "context",
    [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu"), lambda: torch.device("meta")],
)
def test_contexts(context):
    actual, expected = torch.arange(99.0, requires_grad=True), torch.ones(99)
    with context():
        assert agree(actual, expected) is not None
        assert agree(actual, actual) is None


def test_inside_transforms():
    def checked(x):
        tensorclose.assert_close(x, x + 1e-7)
        with pytest.raises(AssertionError, match=r"3 / 3"):
            tensorclose.assert_close(x, x + 1)
        return x.sum()

    torch.func.grad(checked)(torch.ones(3))
    torch.func.jvp(checked, (torch.ones(3),), (torch.ones(3),))


@pytest.mark.parametrize(
    "dtype", ["float32", "bfloat16", "float16", "int32", "bool", "complex64", "float8_e5m2"]
)
def test_jax_arrays(dtype):
    actual = jnp.arange(6).reshape(2, 3).astype(dtype)
    if dtype == "float8_e5m2" and outcome(torch.from_dlpack, actual):
        assert ours(actual, actual + 0) is None
        assert "Mismatched elements: 6 / 6" in message(actual, actual[::-1])
        pytest.skip("this torch takes no float8 through DLPack, so it has no message to compare")
    for expected in (
        actual + 0 if dtype != "bool" else actual,
        actual[::-1],
        actual.T,
        actual.astype("int8"),
    ):
        agree(actual, expected)
    agree(actual[0, 0], actual[1, 1])


def test_whatever_torch_can_make_a_tensor_of():
    class Row:
        def __init__(self, *values):
            self.values = values

        def __len__(self):
            return len(self.values)

        def __getitem__(self, index):
            return self.values[index]

    assert agree(Row(1.0, 2.0), Row(1.0, 2.0)) is None
    assert agree(Row(1.0, 2.0), Row(1.0, 3.0)) is not None
