"""`compare_modules(gradients=True)`."""

import copy
from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tensorclose import compare_modules, record
from tests.models.building import Function, has_hooks, names


def compared(actual, expected, *inputs, **options):
    return compare_modules(actual, expected, *inputs, gradients=True, **options)


def with_gradient_times(x, factor):
    return x.detach() + (x - x.detach()) * factor


def leaky(factor):
    """The identity, with a wrong gradient."""
    return Function(lambda _, x: with_gradient_times(x, factor))


def twins(middle, right_middle):
    expected = nn.Sequential(nn.Linear(8, 8), right_middle, nn.Linear(8, 8), nn.Softmax(-1))
    actual = copy.deepcopy(expected)
    actual[1] = middle
    return actual, expected


X = torch.randn(4, 8, generator=torch.Generator().manual_seed(0))


def test_the_items_follow_the_outputs_last_layer_first():
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
    assert [item.path[1:] for item in compared(model, model, X).items[3:]] == [
        ("1", "(output)"),
        ("1",),
        ("0", "(output)"),
        ("0", "weight"),
        ("0", "bias"),
        ("0",),
        ("(input)",),
    ]


@pytest.mark.parametrize("middle", [leaky(1.001), leaky(0), Function(lambda _, x: x.detach())])
def test_the_module_is_blamed_and_grad_is_left_alone(middle):
    actual, expected = twins(middle, nn.Identity())
    x = X.clone().requires_grad_()
    actual[0].bias.grad = torch.ones(8)
    assert compared(actual, expected, x).failures[0].path == ("(gradient)", "1")
    assert (x.grad, actual[0].weight.grad, actual[0].bias.grad.tolist()) == (None, None, [1] * 8)
    assert not has_hooks(actual, expected)


def test_a_small_gradient_is_not_excused_by_atol():
    actual, expected = (model.append(leaky(1e-9)) for model in twins(leaky(2), nn.Identity()))
    assert compared(actual, expected, X).failures[0].path == ("(gradient)", "1")


def test_a_residual_connection_neither_hides_a_bug_nor_shares_the_blame():
    def model(factor):
        return Function(lambda self, x: 1e4 * x + self.branch(x), branch=leaky(factor))

    assert names(compared(model(1.01), model(1), X, isolate=True).failures) == ["(gradient).branch"]


def test_a_bug_in_a_parents_own_code():
    def model(factor):
        return Function(
            lambda self, x: self.b(with_gradient_times(self.a(x), factor)), a=nn.Tanh(), b=nn.Tanh()
        )

    assert "backward passes part in the code that follows a: " in str(compared(model(2), model(1), X))


def test_a_wrong_gradient_of_a_weight():
    def model(factor):
        scale = Function(lambda self, x: x * with_gradient_times(self.weight, factor))
        scale.weight = nn.Parameter(torch.ones(8))
        return nn.Sequential(scale)

    assert names(compared(model(2), model(1), X).failures) == ["(gradient).0.weight"]


def test_a_tied_weight_comes_after_all_its_uses():
    actual, expected = twins(leaky(2), nn.Identity())
    for model in (actual, expected):
        model[2].weight = model[0].weight
    assert compared(actual, expected, X).failures[0].path == ("(gradient)", "1")


def test_twins_may_take_their_arguments_in_another_way():
    def model(call, factor=1):
        mix = Function(lambda _, gate, value: gate * with_gradient_times(value, factor))
        return Function(lambda self, x: call(self.mix, x.sin(), x.exp()), mix=mix)

    expected = model(lambda mix, gate, value: mix(gate, value))
    assert compared(model(lambda mix, gate, value: mix(value=value, gate=gate)), expected, X).ok
    report = compared(model(lambda mix, gate, value: mix(value=value, gate=gate), 2), expected, X)
    assert report.failures[0].path == ("(gradient)", "mix", "(input)", 1)


def test_a_weight_in_another_layout_or_frozen_is_listed():
    expected = nn.Sequential(nn.Linear(8, 8))
    actual = nn.Sequential(Function(lambda self, x: x @ self.weight + self.bias))
    actual[0].weight = nn.Parameter(expected[0].weight.T.contiguous())
    actual[0].bias = nn.Parameter(expected[0].bias.clone(), requires_grad=False)
    report = compared(actual, expected, X)
    assert report.ok
    assert [line.split(", since ")[1] for line in str(report).splitlines()[-2:]] == [
        "only expected has a gradient for such a tensor: 0.weight, 0.bias",
        "only actual has a gradient for such a tensor: 0.weight",
    ]


@pytest.mark.parametrize("isolate", [False, True])
def test_in_place_on_one_side(isolate):
    assert compared(*twins(nn.ReLU(inplace=True), nn.ReLU()), X, isolate=isolate).ok
    assert compared(nn.Sequential(nn.ReLU(inplace=True)), nn.Sequential(nn.ReLU()), X, isolate=isolate).ok


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("isolate", [False, True])
def test_a_checkpoint(is_reentrant, isolate):
    def model(inner, call):
        return Function(lambda self, x: call(self.inner, x), inner=inner)

    def checkpointed(inner, x):
        return checkpoint(inner, x, use_reentrant=is_reentrant) if torch.is_grad_enabled() else inner(x)

    wrong, right = twins(leaky(2), nn.Identity())
    expected = model(right, lambda inner, x: inner(x))
    assert compared(model(right, checkpointed), expected, X, isolate=isolate).ok
    report = compared(model(wrong, checkpointed), expected, X, isolate=isolate)
    assert report.failures[0].path == ("(gradient)", "inner.1")
    assert "apply" not in vars(torch.utils.checkpoint.CheckpointFunction)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gradient_that_cancels_to_zero(dtype):
    """A softmax ignores what is added to all its scores, so that bias gets only rounding."""

    def model(softmax):
        torch.manual_seed(0)
        return Function(lambda self, x: softmax(self.keys(x)), keys=nn.Linear(8, 8)).bfloat16()

    expected = model(lambda scores: scores.softmax(0)).float()
    actual = model(lambda scores: scores.log_softmax(0).exp()).to(dtype)
    options = {"max_rel_l2": 1e-5} if dtype is torch.float32 else {"baseline": copy.deepcopy(actual)}
    report = compared(actual, expected, X.bfloat16().float(), **options)
    assert report.ok
    assert "(gradient).keys.bias" in names(report.items)


def test_a_checkpoint_is_isolated_too():
    """Its second run would see the port's own signs in ReLU, and not those that were handed on."""

    def model(shift):
        inner = nn.Sequential(Function(lambda _, x: x + shift), nn.ReLU())
        return Function(lambda self, x: checkpoint(self.inner, x, use_reentrant=False), inner=inner)

    assert names(compared(model(0.5), model(0), X, isolate=True).failures) == ["inner.0"]


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_a_checkpoint_that_draws_anew(is_reentrant):
    def model(**keywords):
        return Function(lambda self, x: checkpoint(self.inner, x, **keywords), inner=inner)

    inner = nn.Sequential(nn.Linear(8, 8), nn.Dropout())
    report = compared(
        model(use_reentrant=is_reentrant, preserve_rng_state=False), model(use_reentrant=False), X
    )
    assert "(gradient).inner.0.weight" in names(report.failures)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_write_into_what_the_backward_pass_needs(isolate):
    def spoiling(_, x):
        doubled = x * 2
        x.data.zero_()
        return doubled

    first = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
    actual, expected = (nn.Sequential(first, Function(last)) for last in (spoiling, lambda _, x: x * 2))
    report = compared(actual, expected, X, isolate=isolate)
    assert names(report.failures) == ["(gradient).0.0.weight", "(gradient).0.0.bias"]
    assert "This is actual against itself" in str(report)

    in_place = nn.Sequential(first, Function(lambda _, x: x.mul_(2)))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compared(in_place, expected, X, isolate=isolate)


def test_a_write_into_a_gradient_that_a_residual_branch_shares():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(lambda _, upstream: upstream.mul_(2))

    def model(double):
        return Function(
            lambda self, x: self.first(x) + self.twice(x), first=nn.Tanh(), twice=Function(double)
        )

    assert not compared(model(lambda _, x: Doubling.apply(x)), model(lambda _, x: x * 2), X, isolate=True).ok


def test_nothing_is_sent_back_through_what_the_mask_hides():
    def model(factors):
        return nn.Sequential(Function(lambda _, x: with_gradient_times(x, torch.tensor(factors)[:, None])))

    real = torch.tensor([True, True, True, False])[:, None]
    assert compared(model([1, 1, 1, 9]), model([1, 1, 1, 1]), X, mask=real).ok
    assert not compared(model([1, 1, 9, 1]), model([1, 1, 1, 1]), X, mask=real).ok


def test_ignore_and_rename():
    actual, expected = twins(nn.Identity(), nn.Identity())
    renamed = Function(lambda self, x: self.body(x), body=actual)
    items = names(compared(renamed, expected, X, rename={r"^body\.": ""}, ignore=["2", "*.bias"]).items)
    assert [name for name in items if "weight" in name or "bias" in name] == ["(gradient).0.weight"]


def test_submodules_that_are_paired_by_value():
    def model(*parts):
        return nn.Sequential(OrderedDict(parts))

    linear = nn.Linear(8, 8)
    expected = model(("a", linear), ("b", nn.GELU()), ("c", nn.Tanh()))
    actual = model(("x", copy.deepcopy(linear)), ("y", nn.GELU("tanh")), ("z", nn.Tanh()))
    for side in actual, record(actual, X):
        report = compare_modules(side, expected, X, match="values", isolate=True)
        assert [(item.path, item.actual_path) for item in report.failures] == [(("b",), ("y",))]
    actual.y = nn.GELU()
    actual.x.weight.register_hook(lambda gradient: gradient * 3)
    assert names(compared(actual, expected, X, match="values").failures) == ["(gradient).a.weight"]


def test_without_a_gradient_there_is_no_pass():
    frozen = nn.Embedding(4, 4).requires_grad_(False)
    with pytest.raises(ValueError, match="No gradient could be compared"):
        compared(frozen, frozen, torch.arange(4))
    with pytest.raises(ValueError, match="expected is a recording"):
        compared(frozen, record(frozen, torch.arange(4)), torch.arange(4))
