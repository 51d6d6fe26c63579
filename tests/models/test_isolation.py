"""`compare_modules(isolate=True)`."""

import copy
import dataclasses
from collections import namedtuple
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch import nn

from tensorclose import compare_modules
from tests.models.building import Function, has_hooks, names


def failures(actual, expected, *inputs, **options):
    return names(compare_modules(actual, expected, *inputs, isolate=True, **options).failures)


def scaled(factor):
    return Function(lambda _, x: x * factor)


@dataclasses.dataclass(frozen=True)
class Frozen:
    values: torch.Tensor


Pair = namedtuple("Pair", "values nothing")
CONTAINERS = {
    "tuple": (lambda x: (None, (x,)), lambda y: y[1][0]),
    "named tuple": (lambda x: Pair(x, None), lambda y: y.values),
    "torch's named tuple": (lambda x: x[None].max(0), lambda y: y.values),
    "list": (lambda x: [x], lambda y: y[0]),
    "dict": (lambda x: {"a": {"b": x}}, lambda y: y["a"]["b"]),
    "frozen dataclass": (Frozen, lambda y: y.values),
}


@pytest.mark.parametrize(("pack", "unpack"), CONTAINERS.values(), ids=CONTAINERS)
def test_an_output_in_a_container_is_handed_on(pack, unpack):
    def model(factor):
        return nn.Sequential(Function(lambda _, x: pack(x * factor)), Function(lambda _, y: unpack(y) + 1))

    [failure] = failures(model(2), model(3), torch.randn(8))
    assert failure.startswith("0.")


def test_a_read_only_container():
    inner = Function(lambda _, x: MappingProxyType({"a": x * 2}))
    model = Function(lambda self, x: self.inner(x)["a"], inner=inner)
    assert failures(model, {"inner.a": torch.ones(2), "(output)": torch.ones(2)}, torch.ones(2)) == [
        "inner.a"
    ]


def test_a_bug_in_shared_memory_is_not_mended():
    """The port reuses one buffer for its output, so the parent subtracts that from itself."""

    def model(encode):
        return Function(lambda self, a, b: self.encode(a) - self.encode(b), encode=Function(encode))

    scratch = torch.zeros(4)
    actual, expected = model(lambda _, x: torch.tanh(x, out=scratch)), model(lambda _, x: x.tanh())
    assert failures(actual, expected, (torch.randn(4), torch.randn(4))) == ["(output)"]


def test_a_constant_that_a_module_returns_gets_its_values_back():
    def model(table):
        return Function(lambda self, x: x * self.table() + self.table(), table=Function(lambda _: table))

    for table in torch.ones(4), torch.from_numpy(np.ones(4, np.float32)), torch.ones(()).expand(4):
        assert failures(model(table), model(torch.full((4,), 2.0)), torch.randn(4))[-1].startswith("table")
        assert table.tolist() == [1] * 4


def test_so_does_a_weight_that_the_model_has_not_registered():
    def model(weight):
        return Function(lambda self, x: x * self.part(), part=Function(lambda _: weight[:4]))

    ours, theirs = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
    assert failures(model(ours), model(theirs), torch.randn(4), gradients=True) == ["part"]
    assert ours.tolist() == [1] * 8


def test_a_shift_that_the_criteria_for_logits_ignore_is_not_erased():
    actual, expected = (nn.Sequential(Function(lambda _, x, n=n: x + n), nn.Tanh()) for n in (3, 0))
    assert failures(actual, expected, torch.randn(4, 16), max_kl=1e-6) == ["1"]


def test_under_a_transform_of_torch_func():
    model = Function(lambda self, x: torch.vmap(self.inner)(x), inner=nn.Tanh())
    assert failures(model, model, torch.randn(4, 2), ignore="inner") == []


@pytest.mark.parametrize("gradients", [False, True])
def test_a_parent_that_relies_on_a_change_in_place(gradients):
    def forward(self, x):
        hidden = self.first(x)
        self.act(hidden)
        return self.last(hidden)

    expected = Function(forward, first=nn.Linear(8, 8), act=nn.ReLU(inplace=True), last=nn.Linear(8, 8))
    actual, x = copy.deepcopy(expected), torch.randn(4, 8)
    assert failures(actual, expected, x, gradients=gradients) == []
    actual.act = nn.LeakyReLU(0.1, inplace=True)
    assert failures(actual, expected, x, gradients=gradients) == ["act", *["(gradient).act"] * gradients]


def test_a_parent_that_writes_through_a_view():
    def forward(self, x):
        hidden = self.first(x)
        self.view(hidden * 1).add_(1)
        self.view(hidden := hidden * self.one).add_(1)
        return hidden

    expected = Function(forward, first=nn.Linear(8, 8), view=nn.Flatten(0))
    actual, expected.one = copy.deepcopy(expected), 1
    actual.one = 1 + 2**-22
    assert failures(actual, expected, torch.randn(4, 8)) == []


def test_a_parents_bug_is_not_passed_on_by_a_module_that_does_nothing():
    def model(gain):
        return Function(lambda self, x: self.last(self.drop(x * gain)), drop=nn.Identity(), last=nn.Tanh())

    assert failures(model(1.001), model(1), torch.randn(64)) == ["drop"]


def test_a_cache_in_the_arguments():
    def layer(factor):
        def forward(_, x, cache):
            cache.append(x * factor)
            return x + 1, cache

        return Function(forward)

    def model(*factors):
        def forward(self, x, cache):
            for each in self.children():
                x, _ = each(x, cache)
            return sum(cache)

        return Function(forward, **{f"layer{n}": layer(factor) for n, factor in enumerate(factors)})

    cache = []
    assert failures(model(1, 2, 1), model(1, 1, 1), (torch.randn(8), cache)) == ["layer1.1.1"]
    assert cache == []


class Remembering(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor, self.seen = factor, []

    def forward(self, x):
        self.seen.append(x * self.factor)
        return self.seen


@pytest.mark.parametrize("gradients", [False, True])
def test_a_model_keeps_its_own_values_in_its_own_cache(gradients):
    def model(factor):
        return nn.Sequential(Remembering(factor), Function(lambda _, seen: sum(seen)))

    actual, x = model(2), torch.ones(2)
    assert failures(actual, model(3), x, gradients=gradients)[:2] == ["0.0", *["(gradient).0"] * gradients]
    # Where a model runs twice, it is left as it was.
    assert [each.tolist() for each in actual[0].seen] == ([] if gradients else [[2, 2]])
    assert not has_hooks(actual)


def test_a_weight_that_a_module_returns_is_left_alone():
    def model():
        table = Function(lambda self: self.weight[:4])
        table.weight = nn.Parameter(torch.randn(8))
        return Function(lambda self, x: x + self.table(), table=table)

    actual = model()
    before = actual.table.weight.clone()
    assert failures(actual, model(), torch.ones(4)) == ["table"]
    assert torch.equal(actual.table.weight, before)


def test_dropout_draws_what_its_twin_drew():
    def model(first):
        return nn.Sequential(first, nn.Dropout(), nn.Linear(32, 32), nn.Dropout())

    expected = model(nn.Dropout())
    actual, x = copy.deepcopy(expected), torch.randn(4, 32)
    state = torch.get_rng_state()
    assert failures(actual, expected, x, gradients=True) == []
    actual[0] = nn.Identity()
    assert failures(actual, expected, x) == ["0"]
    assert torch.equal(state, torch.get_rng_state())


def test_strides_are_kept():
    first_half = Function(lambda _, x: (x + 1)[:, :4])
    ignores_strides = Function(lambda _, x: x.as_strided(x.shape, (4, 1)).clone())
    models = [nn.Sequential(first_half, last) for last in (ignores_strides, scaled(1))]
    assert failures(*models, torch.randn(4, 8)) == ["1"]


@pytest.mark.parametrize("options", [{}, {"atol": 1e-4}, {"tolerances": {torch.float16: (0, 0)}}], ids=str)
def test_an_error_that_atol_hides_is_not_erased(options):
    actual, expected = (nn.Sequential(scaled(factor * 1e-7), scaled(1e7)) for factor in (2, 1))
    assert failures(actual, expected, torch.randn(16), **options) == ["1"]


def test_what_is_not_compared_is_not_handed_on():
    def model(padding):
        pad = Function(lambda _, x: torch.cat([x[:1], x[1:] + padding]))
        return nn.Sequential(pad, Function(lambda _, x: x + x.sum(0)))

    x, real = torch.randn(2, 4), torch.tensor([[True], [False]])
    assert failures(model(1), model(2), x) == ["0"]
    assert failures(model(1), model(2), x, mask=real) == ["1"]
    assert failures(model(1), model(2), x, ignore="0") == ["1"]


def test_the_baseline_is_isolated_only_where_actual_is():
    """The port never calls the steps, so its error grows over all of them, and so must the baseline's."""
    steps = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in range(24))).bfloat16()
    for step in steps:
        nn.init.orthogonal_(weight := step.weight.float())
        step.weight.data = weight.detach().bfloat16()

    def fused(self, x):
        for step in self.steps:
            x = x @ step.weight.T
        return x

    baseline = Function(lambda self, x: self.steps(x), steps=steps)
    expected, x = copy.deepcopy(baseline).float(), torch.randn(32, 64).bfloat16()
    assert failures(Function(fused, steps=copy.deepcopy(steps)), expected, x, baseline=baseline) == []


def test_indices_are_handed_on_and_a_wrong_shape_is_not():
    def model(router):
        return nn.Sequential(Function(router), Function(lambda _, chosen: chosen.sum() * 1.0))

    expected, x = model(lambda _, x: x.topk(2).indices), torch.arange(8.0)
    assert failures(model(lambda _, x: x.topk(2, largest=False).indices), expected, x) == ["0"]
    assert failures(model(lambda _, x: x.topk(3).indices), expected, x) == ["0", "1"]


def test_under_inference_mode():
    actual, expected = (nn.Sequential(scaled(factor), nn.ReLU(inplace=True)) for factor in (2, 3))
    with torch.inference_mode():
        assert failures(actual, expected, torch.randn(8)) == ["0"]
        assert failures(actual, expected, torch.randn(8), gradients=True) == ["0", "(gradient).0"]
