"""What torch's operators must give: the kernel's summary, in bounded memory, with one wait for a pass."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tensorclose import assert_close, compare
from tensorclose._backends import torch_ops
from tensorclose._backends.interface import Operands
from tensorclose._backends.kernel import Kernel
from tensorclose._options.tolerances import Tolerance
from tests.outcomes import agree, message
from tests.parity import data

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", data.FLOATS + data.INTEGERS, ids=str)
def test_both_back_ends_give_one_summary(dtype, device, monkeypatch):
    monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 20_000)
    rng = data.generator(0)

    def random_bits(dtype):
        words = torch.randint(-(2**63), 2**63 - 1, (6, 50), generator=rng)
        words >>= torch.randint(64, (6, 50), generator=rng)
        return words.to(dtype).nan_to_num() if dtype.is_floating_point else words.to(dtype)

    for other in [dtype, torch.int64, torch.uint64, torch.float16]:
        actual, expected = random_bits(dtype), random_bits(other)
        for rtol, atol in [(0, 0), (0.5, 0), (0, 2.0**40), (1e-3, 1e19), (torch.inf, 0)]:
            tolerance = Tolerance(rtol, atol, equal_nan=False)
            wanted = Kernel().summarize(Operands(actual, expected), tolerance)
            moved = Operands(actual.to(device), expected.to(device))
            # As text, in which NaN equals NaN.
            assert str(torch_ops.TorchOps().summarize(moved, tolerance)) == str(wanted)


class Meter(TorchDispatchMode):
    """Follows the tensors that operators allocate on a device, and counts the waits for a value."""

    def __init__(self, *inputs):
        super().__init__()
        self.sizes = {tensor.untyped_storage().data_ptr(): 0 for tensor in inputs}
        self.device, self.peak, self.waits = inputs[0].device, 0, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.waits += function.overloadpacket in (
            torch.ops.aten._local_scalar_dense,
            torch.ops.aten.is_nonzero,
        )
        result = function(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if torch.is_tensor(leaf)):
            if storage.device == self.device and storage.data_ptr() not in self.sizes:
                self.sizes[storage.data_ptr()] = storage.nbytes()
                weakref.finalize(storage, self.sizes.pop, storage.data_ptr())
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            (dtype, dtype)
            for dtype in [*data.FLOATS, *data.COMPLEXES, torch.float8_e5m2, torch.bool, torch.int64]
        ),
        *((torch.int64, torch.float16), (torch.uint64, torch.int8), (torch.float32, torch.complex128)),
    ],
    ids=str,
)
def test_memory_is_bounded_and_a_pass_waits_once(one, other, device, monkeypatch):
    monkeypatch.setattr(torch_ops, "MEMORY_LIMIT", 1 << 20)
    actual = torch.ones(512, 512, device=device).to(one).t()
    close, far = (
        torch.full((1, 512), value, device=device).to(other).expand(512, 512) for value in (1.0, 0.0)
    )
    options = {"rtol": 1e-3, "atol": 1e-3, "check_dtype": False, "equal_nan": True}
    with Meter(actual, close) as passing:
        assert_close(actual, close, **options)
    with Meter(actual, far) as failing:
        assert "(100.0%)" in message(actual, far, **options)
    assert passing.waits == 1
    assert 0 < passing.peak <= torch_ops.MEMORY_LIMIT
    assert 0 < failing.peak <= torch_ops.MEMORY_LIMIT


@pytest.mark.gpu
class TestCuda:
    @pytest.mark.parametrize(("rtol", "atol"), data.TOLERANCES)
    @pytest.mark.parametrize("dtype", data.FLOATS, ids=str)
    def test_parity(self, dtype, rtol, atol):
        actual, expected = data.near_the_tolerance(dtype, 200_000, rtol, atol, seed=1)
        assert agree(actual.cuda(), expected.cuda(), rtol=rtol, atol=atol) is not None
        agree(actual[0].cuda(), expected[0].cuda(), rtol=rtol, atol=atol)

    def test_the_allocators_peak(self):
        actual = torch.ones(1 << 14, 1 << 14, device="cuda")
        expected = (actual + 1).t()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        message(actual, expected)
        assert torch.cuda.max_memory_allocated() - before <= 512 << 20


def test_a_zero_tensor_without_memory_is_measured():
    report = compare(torch._efficientzerotensor(4), torch.ones(4))
    assert report.failures[0].stats.mismatches == 4
