"""`compare_functions`."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tensorclose import compare_functions, compare_modules
from tests.objections.kernels import FAMILIES, attention, in_float32


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def failures(*arguments, **options):
    return [(item.path, item.status) for item in compare_functions(*arguments, **options).failures]


def square(x):
    return x * x


def square_with(backward):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, upstream):
            return backward(upstream, *context.saved_tensors)

    return Square.apply


def differentiable(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_correct_kernels_pass_forward_and_backward_and_bugs_fail(name, dtype):
    family = FAMILIES[name]
    arguments = tuple(each.requires_grad_() for each in family.arguments(dtype, seed=5))
    kernels = family.correct | family.bugs
    reports = {
        kernel: compare_functions(each, family.reference, arguments) for kernel, each in kernels.items()
    }
    # torch's own scan adds up in float64 on the CPU, so a kernel that does so in float32 is a false alarm.
    is_false_alarm = (name, dtype) == ("scan", torch.float32)
    passing = {kernel for kernel, report in reports.items() if report.ok}
    assert passing == (set() if is_false_alarm else set(family.correct))
    assert all(len(report.items) == 1 + len(arguments) for report in reports.values())


def test_torchs_fused_attention_in_bfloat16():
    def fused(query, key, value):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    arguments = tuple(differentiable(2, 2, 48, 32, dtype=torch.bfloat16) for _ in range(3))
    report = compare_functions(fused, attention, arguments)
    assert report.ok
    assert "default tolerances" not in str(report)


def test_paths_name_the_outputs_and_the_arguments():
    def function(x, pair, *, weight, count):
        return {"y": x * weight + pair[1], "n": count}

    arguments = (differentiable(3), [torch.ones(3), differentiable(3)])
    report = compare_functions(function, function, arguments, {"weight": differentiable(3), "count": 2})
    assert [item.path for item in report.items] == [
        ("(output)", "y"),
        ("(output)", "n"),
        ("(gradient)", 0),
        ("(gradient)", 1, 1),
        ("(gradient)", "weight"),
    ]
    assert len(compare_functions(square, square, differentiable(3), gradients=False).items) == 1
    assert "No gradient was compared" in str(compare_functions(square, square, torch.ones(3)))


@pytest.mark.parametrize(
    "kernel",
    [
        square_with(lambda upstream, x: 2 * x),
        square_with(lambda upstream, x: None),
        square_with(lambda upstream, x: 2.001 * x * upstream),
        lambda x: x.detach() ** 2,
    ],
    ids=["ignores upstream", "gives None", "off by a little", "has no backward"],
)
@pytest.mark.parametrize("shape", [(), (40,)])
def test_a_wrong_backward_pass(kernel, shape):
    assert failures(kernel, square, differentiable(*shape)) == [(("(gradient)", 0), "values")]


def test_the_upstream_gradient_is_not_the_tests_own_input():
    assert not compare_functions(square_with(lambda upstream, x: 2 * x * x), square, differentiable(40))


def test_a_glob_for_the_callers_names_drops_no_gradient():
    kernel = square_with(lambda upstream, x: None)
    assert not compare_functions(kernel, square, differentiable(3), ignore="*grad*")
    assert compare_functions(kernel, square, differentiable(3), ignore="(gradient).0")


def test_an_argument_is_as_misaligned_in_each_run():
    def needs_alignment(x):
        return x * x * (x.data_ptr() % 16 == 0)

    assert compare_functions(needs_alignment, square, torch.randn(20))
    assert not compare_functions(needs_alignment, square, torch.randn(20)[1:])


def test_an_exact_reference_in_a_half_type_is_still_a_baseline():
    assert not compare_functions(lambda x: x.relu() * 1.01, torch.relu, torch.randn(4000).bfloat16())


@pytest.mark.parametrize("cast", [torch.clone, torch.Tensor.float], ids=["exact", "casts to float32"])
def test_small_gradients_do_not_hide_under_atol(cast):
    def loss(x):
        return cast(x).mean() / 1024

    assert compare_functions(loss, loss, differentiable(32, 32))
    assert failures(lambda x: loss(x.detach()), loss, differentiable(32, 32)) == [
        (("(gradient)", 0), "values")
    ]


def test_a_forgotten_stop_of_the_gradient():
    x = differentiable(5)
    assert failures(lambda x: (x * 2, x * 3), lambda x: (x * 2, x.detach() * 3), x) == [
        (("(gradient)", 0), "values")
    ]
    assert not compare_functions(square, lambda x: square(x.detach()), x)


def test_a_gradient_that_is_zero_but_for_rounding():
    def reference(x, shift):
        return (x + shift).softmax(-1)

    arguments = differentiable(40, 30, dtype=torch.bfloat16), differentiable(40, 1, dtype=torch.bfloat16)
    assert compare_functions(in_float32(reference), reference, arguments)
    leaky = in_float32(lambda x, shift: reference(x, shift) + 0.1 * (shift - shift.detach()))
    assert failures(leaky, reference, arguments) == [(("(gradient)", 1), "values")]


def test_a_kernel_that_works_in_place_on_the_result_of_an_operator():
    x = differentiable(40) * 1
    assert len(compare_functions(torch.exp_, torch.exp_, x).items) == 3
    assert compare_functions(torch.exp_, torch.exp_, x)
    assert (("(argument)", 0), "mutated") in failures(torch.exp_, torch.exp, x)


def test_a_change_of_what_autograd_has_saved():
    arguments = differentiable(4), torch.randn(4)
    assert (("(argument)", 1), "mutated") in failures(
        lambda x, w: (x * w, w.zero_())[0], torch.mul, arguments
    )


def test_numpy_arguments_and_entries_of_containers_are_watched():
    def with_effect(effect):
        return lambda state: (effect(state), torch.ones(2))[1]

    for state, effect, other_effect in [
        (np.ones(3), lambda array: array.fill(2), lambda array: array.fill(3)),
        ([], lambda cache: cache.append(torch.ones(2)), lambda cache: cache.append(torch.zeros(2))),
        ([torch.ones(2)], list.pop, list.reverse),
        (
            {"k": torch.ones(2)},
            lambda cache: cache.update(k=[cache["k"]]),
            lambda cache: cache.update(k=torch.zeros(2)),
        ),
    ]:
        assert compare_functions(with_effect(effect), with_effect(effect), (state,))
        assert not compare_functions(with_effect(other_effect), with_effect(effect), (state,))
        assert {status for _, status in failures(with_effect(effect), with_effect(len), (state,))} == {
            "mutated"
        }


def test_an_optimisers_step_and_inference_mode():
    weight = differentiable(9)
    weight.grad = torch.randn(9)
    assert compare_functions(*[lambda weight: weight - 0.1 * weight.grad] * 2, weight)
    with torch.inference_mode():
        assert not compare_functions(square_with(lambda upstream, x: x), square, weight)


def test_a_backward_pass_may_write_into_its_upstream_gradient():
    assert compare_functions(square_with(lambda upstream, x: upstream.mul_(2 * x)), square, differentiable(9))


def test_a_changed_input():
    def careless(x, y):
        result = x * y
        y.data[1] = 0
        return result

    assert failures(careless, torch.mul, (torch.randn(4), differentiable(4)), gradients=False) == [
        (("(argument)", 1), "mutated")
    ]
    assert compare_functions(careless, torch.mul, (torch.randn(4), torch.randn(4)), ignore="(argument).1")


def test_an_input_that_the_reference_writes_to_is_a_result():
    def update(amount):
        return lambda cache, x: cache.add_(x * amount) is None

    arguments = torch.randn(30), torch.randn(30)
    assert compare_functions(update(0.3), update(0.3), arguments)
    for amount in (0, 0.31):
        assert failures(update(amount), update(0.3), arguments) == [(("(argument)", 0), "values")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_memory_that_is_never_written(dtype):
    def forgets_the_tail(x):
        result = torch.empty_like(x)
        result[:96] = x[:96] * 3
        return result

    report = compare_functions(forgets_the_tail, lambda x: x * 3, torch.arange(100).to(dtype))
    assert report.failures[0].stats.region == (slice(96, 100),)
    assert "never written" in str(report)


@pytest.mark.parametrize("options", [{}, {"rtol": 0, "atol": 0.15}], ids=str)
@pytest.mark.parametrize("errors", [(0, 0.2, 0), (0.1, -0.1, 0)])
def test_two_runs_that_differ(errors, options):
    of_each_run = itertools.cycle(errors)
    assert failures(lambda x: x * x + next(of_each_run), square, torch.randn(9), **options) == [
        (("(output)",), "unstable")
    ]


def test_runs_that_only_round_differently_are_stable():
    def in_any_order(factor):
        turns = itertools.count(1)
        return in_float32(lambda x: x.roll(7 * next(turns), 0).cumsum(0)[-1] * factor)

    x = torch.randn(60, 50)
    assert failures(in_any_order(1), lambda x: x.cumsum(0)[-1], x, baseline_factor=4) == []
    assert failures(in_any_order(1.1), lambda x: x.sum(0), x) == [(("(output)",), "values")]


def test_each_run_draws_the_same_random_numbers():
    def dropout(factor):
        return lambda x: factor * x * (torch.rand_like(x) > 0.05)

    assert compare_functions(dropout(1), dropout(1), differentiable(500))
    assert len(failures(dropout(1.1), dropout(1), differentiable(500))) == 2


@pytest.mark.parametrize(
    ("reference", "dtype", "reason"),
    [
        (lambda x: x.float().exp().to(x.dtype) * x, torch.float32, "computes in float32"),
        (nn.Linear(20, 20), torch.float32, "does not run in float64"),
        (torch.exp, torch.float64, "no dtype is more precise"),
        (lambda x: x + 0.002 * torch.randn_like(x), torch.float32, "other random numbers"),
    ],
)
def test_the_report_says_where_the_default_tolerances_decide(reference, dtype, reason):
    x = differentiable(20, dtype=dtype)
    for factor in (1, 1.01):
        report = compare_functions(lambda x: reference(x) * factor, reference, x)  # noqa: B023
        assert report.ok == (factor == 1)
        assert reason in str(report)


def test_a_reference_that_casts_to_float32_is_still_more_precise_than_a_half_type():
    x = torch.randn(900).bfloat16()
    assert "Norm test" in str(
        compare_functions(in_float32(lambda x: x.tanh() * 1.008), in_float32(torch.tanh), x)
    )


def test_a_named_criterion_needs_no_run_in_float64():
    dtypes = []
    reference = lambda x: (dtypes.append(x.dtype), x.exp())[1]  # noqa: E731
    assert compare_functions(lambda x: x.exp() * 1.001, reference, differentiable(5), max_rel_l2=0.01)
    assert dtypes == [torch.float32]


def test_a_baseline_of_ones_own():
    def off_by(share):
        return lambda x: x.exp() * (1 + share)

    x, exact = differentiable(50), lambda x: x.double().exp()
    assert compare_functions(off_by(1e-3), exact, x, baseline=off_by(1e-3))
    assert len(failures(off_by(1e-2), exact, x, baseline=off_by(1e-3))) == 2
    assert compare_functions(off_by(1e-3), exact, x, baseline=off_by(1e-3)(x), gradients=False)


def test_masked_and_ignored_outputs_give_no_gradient():
    x, mask = differentiable(3, 4), torch.tensor([True, True, True, False])
    assert compare_functions(lambda x: x * x * (1 + ~mask), square, x, mask=mask)
    assert compare_functions(lambda x: (x * x, x), lambda x: (x * x, -x), x, ignore="(output).1")


def test_nothing_of_the_callers_changes():
    def settings():
        return (
            torch.get_rng_state().tolist(),
            torch.get_default_dtype(),
            torch.are_deterministic_algorithms_enabled(),
            torch.is_grad_enabled(),
        )

    layer, x, y = nn.BatchNorm1d(4), differentiable(5, 4), torch.ones(4)
    before = settings()
    assert compare_functions(*[lambda x, y: functional.dropout(x) * y.add_(1)] * 2, (x, y))
    with torch.no_grad():
        assert len(compare_functions(layer, layer, x).items) == 2
    with pytest.raises(ZeroDivisionError):
        compare_functions(lambda x: 1 / (not torch.are_deterministic_algorithms_enabled()), square, x)
    assert settings() == before
    assert (x.grad, layer.weight.grad, y.tolist(), layer.num_batches_tracked) == (None, None, [1] * 4, 0)


def test_bad_input():
    for error, text, arguments, options in [
        (TypeError, "actual must be callable", (1, square, 1), {}),
        (TypeError, "kwargs must be a mapping", (square, square, 1, 1), {}),
        (TypeError, "'collective'", (square, square, 1), {"collective": True}),
        (ValueError, "no values to compare", (lambda _: None, lambda _: None, 1), {}),
        (ValueError, "leaves no values", (square, square, torch.ones(1)), {"ignore": "*"}),
    ]:
        with pytest.raises(error, match=text):
            compare_functions(*arguments, **options)


def test_a_third_model_as_the_baseline_of_two_modules():
    def model(dtype, activation=nn.GELU):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(32, 64), activation(), nn.Linear(64, 32)).bfloat16().to(dtype)

    x, expected, baseline = torch.randn(20, 32).bfloat16(), model(torch.float32), model(torch.bfloat16)
    assert compare_modules(model(torch.bfloat16), expected, x.float(), baseline=baseline)
    report = compare_modules(model(torch.bfloat16, nn.SiLU), expected, x.float(), baseline=baseline)
    assert report.failures[0].path == ("1",)
