"""Tensors whose export is wrong or unreadable. Those that could crash run in a child process."""

import pytest
import torch

from tensorclose import assert_close
from tensorclose._backends import kernel
from tests.outcomes import agree, message, ours
from tests.processes import run_python


def made_in_inference_mode():
    with torch.inference_mode():
        return torch.arange(6.0)


READABLE = {
    "expanded": lambda: torch.arange(3.0).expand(4, 3),
    "channels_last": lambda: torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
    "offset": lambda: torch.arange(6.0)[2:],
    "0-d": lambda: torch.arange(6.0)[2],
    "inference": made_in_inference_mode,
    "requires grad": lambda: torch.rand(3, requires_grad=True) * 2,
    "parameter": lambda: torch.nn.Parameter(torch.rand(3)),
    "any stride on a size-1 dimension": lambda: torch.arange(6.0).as_strided((1, 3), (2**62, 2)),
    "overlapping": lambda: torch.arange(6.0).unfold(0, 3, 1),
    "unaligned": lambda: torch.frombuffer(bytearray(range(25)), dtype=torch.float32, offset=1),
}
REFUSED = {
    "conjugate bit": lambda: torch.tensor([1 + 2j, 3j]).conj(),
    "negative bit": lambda: torch.tensor([1 + 2j, 3j]).conj().imag,
    "zero tensor": lambda: torch._efficientzerotensor(4),
    "zero tensor with an offset": lambda: torch._efficientzerotensor(4)[1:],
    "functional": lambda: torch._to_functional_tensor(torch.ones(3)),
}


@pytest.mark.parametrize("name", [*READABLE, *REFUSED])
def test_the_values_are_the_tensors_own(name):
    tensor = (READABLE | REFUSED)[name]()
    assert (kernel.readable(tensor) is not None) == (name in READABLE)
    if name == "functional":
        return
    values = torch.tensor(tensor.tolist() if "zero" not in name else [0.0] * len(tensor))
    assert agree(tensor, values, rtol=0, atol=0) is None
    assert agree(values + 1, tensor) is not None


def test_the_stored_values_of_a_lazy_view_do_not_pass():
    stored = torch.tensor([1 + 2j, 3j])
    message(stored.conj(), stored)
    message(stored.conj().imag, stored.imag)


def test_tensors_without_values():
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(4)[1:]
    assert ours(fake, fake) == (ValueError, "A fake tensor has no values to compare.")
    assert ours(*[torch.nn.LazyLinear(2).weight] * 2)[0] is ValueError
    with pytest.raises(RuntimeError, match="vmap"):
        torch.vmap(lambda row: assert_close(row, row))(torch.ones(2, 2))


def test_freed_and_shrunk_storage():
    code = """
        import contextlib, dataclasses, types, torch, tensorclose
        from torch.testing._internal.two_tensor import TwoTensor

        class Tagged(torch.Tensor):
            pass

        @dataclasses.dataclass
        class Holder:
            held: object

        def itself(tensor):
            return tensor, tensor

        def holding(make, part):
            tensor = make()
            return tensor, part(tensor)

        def nested(layout):
            return torch.nested.nested_tensor([torch.ones(N)], layout=layout)

        N = 1 << 18
        kinds = {
            "plain": lambda: itself(torch.ones(N)),
            "offset": lambda: itself(torch.ones(N)[N - 1 :]),
            "0-d": lambda: itself(torch.ones(N)[N - 1]),
            "parameter": lambda: itself(torch.nn.Parameter(torch.ones(N))),
            "conjugate": lambda: itself(torch.ones(N, dtype=torch.cfloat).conj()),
            "subclass": lambda: itself(torch.ones(N).as_subclass(Tagged)),
            "quantized": lambda: itself(torch.quantize_per_tensor(torch.ones(N), 1, 0, torch.qint8)),
            "wrapper": lambda: holding(lambda: TwoTensor(torch.ones(N), torch.ones(N)), lambda t: t.b),
            "coo": lambda: holding(torch.ones(N).to_sparse, lambda t: t._indices()),
            "csr": lambda: holding(torch.ones(2, N).to_sparse_csr, lambda t: t.values()),
            "nested": lambda: holding(lambda: nested(torch.strided), lambda t: t.values()),
            "jagged": lambda: holding(lambda: nested(torch.jagged), lambda t: t.values()),
        }
        for name, make in kinds.items():
            for size, word in [(0, "freed"), (64, "shrunk")]:
                (sound, _), (broken, part) = make(), make()
                part.untyped_storage().resize_(size)
                held = [(None, [broken]), (Holder(broken), Holder(sound))]
                for sides in [(broken, sound), (sound, broken), *held]:
                    for context in (contextlib.nullcontext(), torch.device("cpu")):
                        try:
                            with context:
                                tensorclose.assert_close(*sides, check_layout=False)
                        except ValueError as error:
                            assert f"has been {word}" in str(error), (name, error)
                        else:
                            raise SystemExit(f"{name} passed")
        @dataclasses.dataclass
        class OwnEq:
            held: object

            def __eq__(self, other):
                return bool((self.held == other.held).all())

        class Dispatching(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
                return super().__torch_dispatch__(function, types, args, kwargs or {})

        freed, scalar, sound = torch.ones(N), torch.ones(()), torch.ones(N)
        dispatching = torch.Tensor._make_subclass(Dispatching, freed)
        dispatching.scale, dispatching.itself = sound, dispatching
        freed.untyped_storage().resize_(0)
        scalar.untyped_storage().resize_(0)
        for *sides, rtol in [
            (OwnEq(freed), OwnEq(sound), 0),
            (dispatching, sound, 0),
            (None, types.SimpleNamespace(a={1: freed}.values()), 0),
            ({freed: 1}, {}, 0),
            (1.0, 1.0, scalar),
        ]:
            try:
                tensorclose.assert_close(*sides, rtol=rtol, atol=0)
            except ValueError as error:
                assert "has been freed" in str(error)
            else:
                raise SystemExit("it passed")

        empty = torch.ones(4)[:0]
        empty.untyped_storage().resize_(0)
        tensorclose.assert_close(empty, torch.ones(0))

        wild = [
            torch.sparse_coo_tensor([[1 << 40], [0]], [1.0], (2, 2), check_invariants=False),
            torch.sparse_csr_tensor([0, 1, 1], [-(1 << 40)], [1.0], (2, 2), check_invariants=False),
            torch.sparse_csc_tensor([0, 1 << 40, 1], [0], [1.0], (2, 2), check_invariants=False),
        ]
        for sparse in wild:
            try:
                tensorclose.assert_close(sparse, torch.ones(2, 2), check_layout=False)
            except ValueError as error:
                print("outside its shape" in str(error))
    """
    assert run_python(code).split() == ["True"] * 3


@pytest.mark.parametrize(
    ("removal", "readable"),
    [
        ("torch.Tensor.__dlpack_c_exchange_api__ = None", True),
        ("del torch._C._len_torch_dispatch_stack", False),
    ],
)
def test_a_torch_that_lacks_what_the_storage_check_prefers(removal, readable):
    code = f"""
        import torch
        {removal}
        from tensorclose import _native, assert_close

        values = torch.nn.Parameter(torch.arange(6.0))
        assert_close(values[1:], torch.arange(1.0, 6.0))
        try:
            assert_close(values, values + 1)
        except AssertionError:
            print(_native.Array.from_tensor(values, "float32") is not None)
    """
    assert run_python(code).strip() == str(readable)


def test_quantized_tensors_that_would_kill_torch():
    code = """
        import pytest, torch, tensorclose as tc

        def fatal(*_):
            integers = torch.ones(4, 6, dtype=torch.int32)
            return torch._make_per_channel_quantized_tensor(integers, torch.ones(4), torch.ones(4), 0)

        class Model(torch.nn.Module):
            forward = fatal

        for call in (
            lambda: tc.assert_close(fatal(), fatal()),
            lambda: tc.compare_modules(Model(), Model(), ()),
            lambda: tc.compare_functions(fatal, fatal, torch.ones(1)),
            lambda: tc.record(Model(), ()),
        ):
            with pytest.raises(ValueError, match="cannot dequantize qint32"):
                call()
        assert not tc.compare({"a": fatal()}, {"b": fatal()}, match="values")
    """
    run_python(code)
