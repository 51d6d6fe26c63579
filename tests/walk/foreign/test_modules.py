import copy
import dataclasses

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
    assert "the class of 2 is Tanh in actual, and ReLU in expected" in ours(model(nn.Tanh), model())[1]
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
