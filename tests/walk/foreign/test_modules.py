import copy
import dataclasses
import functools
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import assert_close, compare, load, save
from tests.outcomes import message, ours
from tests.walk.foreign.verdicts import DIFFERENT, SAME, Result, failures, verdict


def model(activation=nn.ReLU):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), activation(), nn.Dropout(0.1))


def test_parameters_and_buffers():
    other = model().eval()
    other.register_forward_hook(print)
    assert verdict(other, model()) == SAME
    assert [item.path for item in compare(other, model()).items] == [(name,) for name in other.state_dict()]
    other[1].running_mean += 0.5
    assert verdict(other, model()) == DIFFERENT
    assert failures(other, model()) == [(("1.running_mean",), "values")]
    assert_close(other, model(), tolerances={"1.running_*": (0, 1)})
    assert_close(other, model(), ignore="1.*")
    assert "'shape'" in message(nn.Linear(2, 3), nn.Linear(2, 4))
    assert "Missing keys" in message(nn.Linear(2, 3, bias=False), nn.Linear(2, 3))
    assert ours(model(), model().state_dict())[0] is TypeError


def test_equal_states_do_not_pass_modules_that_are_built_differently():
    assert "2.(class) is Tanh in actual, and ReLU in expected" in ours(model(nn.Tanh), model())[1]
    other = model()
    other[3].p = 0.5
    assert failures(other, model()) == [(("(settings)",), "type")]
    assert_close(other, model(), ignore="3.p")
    assert_close(model(nn.Tanh), model(), ignore="(settings)")


def test_arrays_that_the_state_dict_lacks():
    def holder(buffer, attribute):
        module = nn.Module()
        module.register_buffer("buffer", torch.tensor([buffer]), persistent=False)
        module.table = [torch.tensor([attribute])]
        return module

    assert failures(holder(1.0, 1.0), holder(1.0, 1 + 1e-6)) == []
    assert failures(holder(2.0, 1.0), holder(1.0, 1.0)) == [(("buffer",), "values")]
    assert "the arrays in table are not close" in ours(holder(1.0, 2.0), holder(1.0, 1.0))[1]
    one, other = nn.Module(), nn.Module()
    one._cache, one._scale, other._scale = torch.ones(1), torch.ones(1), torch.ones(1)
    assert verdict(one, other) == SAME
    one._scale += 1
    assert failures(one, other) == [(("(settings)",), "type")]
    assert failures(holder(1.0, 1.0), nn.Module()) == [(("(settings)",), "type")]


def test_one_that_is_a_dataclass_too():
    @dataclasses.dataclass(unsafe_hash=True)
    class Block(nn.Module):
        width: int

        def __post_init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(self.width))

    assert verdict(Block(3), Block(3)) == DIFFERENT


def test_against_a_wrapper_and_a_file(tmp_path):
    assert_close(nn.ModuleDict({"module": model()}), model(), rename={r"^module\.": ""})
    save(model().state_dict(), tmp_path / "model.safetensors")
    assert_close(model(), load(tmp_path / "model.safetensors"))
    assert not compare(model().half(), load(tmp_path / "model.safetensors"))


def test_a_third_module_as_the_baseline():
    precise = nn.Linear(16, 16).double()
    nn.init.normal_(precise.weight), nn.init.normal_(precise.bias)
    rounded = copy.deepcopy(precise).float()
    assert_close(rounded, precise, baseline=rounded)
    assert not compare(copy.deepcopy(precise).half().float(), precise, baseline=rounded)


def test_one_that_has_not_run_yet():
    lazy = nn.LazyLinear(2)
    assert_close(Result(lazy), Result(lazy))
    with pytest.raises(ValueError, match="uninitialized"):
        assert_close(lazy, nn.LazyLinear(2))


def holding(**attributes):
    module = nn.Module()
    vars(module).update(attributes)
    return module


SETTINGS = {
    "partial": lambda n: functools.partial(torch.add, alpha=n),
    "closure": lambda n: lambda x: x * n,
    "functions": lambda n: [lambda x: x + 1, lambda x: x - 1, np.sin][n:],
    "class": lambda n: (nn.ReLU, nn.Tanh)[n],
    "set": lambda n: {n},
    "slice": slice,
    "bytes": bytes,
    "float": lambda n: 10.0 ** (-12 - n),
    "object": lambda n: SimpleNamespace(table=torch.ones(1), steps=n),
    "modules": lambda n: [model((nn.ReLU, nn.Tanh)[n])],
    "generator": lambda n: torch.Generator().manual_seed(n),
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("name", ["public", "_private"])
def test_any_attribute_must_be_shown_equal(setting, name):
    one, same, other = (holding(**{name: setting(n)}) for n in (0, 0, 1))
    assert failures(one, same) == failures(copy.deepcopy(one), one) == []
    assert failures(one, other) == [(("(settings)",), "type")]


def test_order_and_code():
    layers = [("a", nn.ReLU()), ("b", nn.Sigmoid())]
    assert not compare(nn.Sequential(OrderedDict(layers)), nn.Sequential(OrderedDict(layers[::-1])))

    def graph(factor):
        return torch.fx.symbolic_trace(lambda x: x * factor)

    for factor in (2.0, torch.tensor(2.0)):
        assert compare(graph(factor), graph(factor + 0))
        assert not compare(graph(factor), graph(factor + 1))
    assert verdict(nn.LayerNorm(2, eps=0.1 + 0.2), nn.LayerNorm(2, eps=0.3)) == SAME


def test_ignore_skips_one_submodule_and_no_other():
    def net(body, head):
        return nn.Sequential(OrderedDict(body=body, head=head))

    assert_close(net(nn.ReLU(), nn.Linear(1, 1)), net(nn.ReLU(), nn.Tanh()), ignore="head*")
    assert not compare(net(nn.GELU(), nn.Linear(1, 1)), net(nn.ReLU(), nn.Tanh()), ignore="head.*")


@pytest.mark.filterwarnings("ignore")
def test_packed_weights():
    one, other = (torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.LSTM(2, 2))) for _ in "ab")
    assert_close(copy.deepcopy(one), one)
    assert not compare(one, other)
