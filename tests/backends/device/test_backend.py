"""A device gives the CPU's answers, whatever it lacks."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from tensorclose import assert_close, compare
from tensorclose._backends import staged
from tests.outcomes import agree, ours
from tests.parity import data
from tests.standin_device import DEVICE, metered

OPTIONS = [
    {},
    {"max_ulps": 4},
    {"bitwise": True},
    {"max_rel_l2": 1e-3},
    {"max_mismatches": 3},
    {"max_mismatch_ratio": 1.0, "outlier_atol": 1e-3},
    {"mask": torch.arange(48) % 3 > 0},
    {"max_kl": 1e-3},
]


def outcome_with_notes(actual, expected, **options):
    try:
        assert_close(actual, expected, **options)
    except AssertionError as error:
        return str(error), getattr(error, "__notes__", None)
    return None


def answers(actual, expected, **options):
    return outcome_with_notes(actual, expected, **options), compare(actual, expected, **options).to_dict()


def cases(shape=(32, 48)):
    expected = torch.randn(shape, generator=data.generator(0))
    return [(actual, expected) for actual in (expected.clone(), expected * 1.5, expected.roll(1, 0))]


@pytest.mark.parametrize(
    "limits", [{}, {"float64": False}, {"free_memory": 0}, {"free_memory": 8192}], ids=str
)
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
def test_notes_and_reports_are_those_of_the_cpu(options, limits, device):
    if limits and device != DEVICE:
        pytest.skip("only the stand-in can be given limits")
    for actual, expected in cases():
        moved = actual.to(device), expected.to(device)
        with metered(**limits):
            found = answers(*moved, **options)
        assert found == answers(actual, expected, **options)


@pytest.mark.parametrize("limits", [{}, {"float64": False}, {"free_memory": 0}], ids=str)
def test_a_baseline_and_integers_need_neither_doubles_nor_memory(limits):
    for actual, expected in cases():
        sides = actual.bfloat16(), expected, expected.bfloat16()
        integers = (actual * 2**25).int() + 1, (expected * 2**25).int()
        *moved, baseline = (side.to(DEVICE) for side in sides)
        moved_integers = [side.to(DEVICE) for side in integers]
        with metered(**limits):
            found = answers(*moved, baseline=baseline), answers(*moved_integers, rtol=0.1, atol=0)
        assert found == (answers(*sides[:2], baseline=sides[2]), answers(*integers, rtol=0.1, atol=0))


@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.T, lambda x: x[:, ::2]], ids=["dense", "T", "gaps"]
)
def test_large_tensors_with_little_memory(view):
    for actual, expected in cases((2048, 2048))[:2]:
        moved = view(actual.to(DEVICE)), view(expected.to(DEVICE))
        with metered(free_memory=(8 << 20) - 1):
            found = outcome_with_notes(*moved)
        assert found == outcome_with_notes(view(actual), view(expected))


def test_what_is_too_large_to_copy_whole_crosses_in_chunks(monkeypatch, device):
    monkeypatch.setattr(staged, "_MOST_COPIED_BYTES", 0)
    monkeypatch.setattr(staged, "_MOVED_ELEMENTS", 500)
    for actual, expected in cases():
        assert outcome_with_notes(actual.to(device), expected.to(device)) == outcome_with_notes(
            actual, expected
        )


def test_each_failure_among_joined_leaves_is_found(device):
    expected = {f"{number:02}": torch.full((number % 5, 3), float(number)) for number in range(40)}
    expected["01"][0, 0] = torch.inf
    actual = {name: tensor.clone() for name, tensor in expected.items()}
    actual["39"][-1, -1] += 1
    actual["11"][0, 0] = torch.nan
    actual["12"] += 0.5
    moved = [{name: tensor.to(device) for name, tensor in side.items()} for side in (actual, expected)]
    for options in ({}, {"tolerances": {"12": (0, 1)}}, {"max_ulps": 2}, {"max_mismatches": 1}):
        assert outcome_with_notes(*moved, **options) == outcome_with_notes(actual, expected, **options)


def test_a_subclass_or_a_mode_keeps_its_say(device):
    def contrary(function, result):
        return ~result if function is torch.isclose else result

    class Contrary(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return contrary(function, super().__torch_function__(function, types, args, kwargs))

    class ContraryMode(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return contrary(function, function(*args, **(kwargs or {})))

    ones = torch.ones(3, device=device)
    for actual, is_close in ((ones, False), (ones + 1, True)):
        pair = [actual.as_subclass(Contrary)] * 2, [ones.as_subclass(Contrary)] * 2
        assert (agree(*pair) is None, ours(*pair, max_mismatches=1) is None) == (is_close, is_close)
        assert bool(compare(*pair)) == is_close
        with ContraryMode():
            assert (agree([actual] * 2, [ones] * 2) is None, bool(compare(actual, ones))) == (
                is_close,
                is_close,
            )


def test_under_a_default_device_and_with_gradients(device):
    with torch.device(device):
        weight = torch.nn.Parameter(torch.arange(40.0))
        assert agree(weight * 1, weight * 1) is None
        assert "scaled by 2" in "".join(outcome_with_notes(weight * 2, weight * 1)[1])


@pytest.mark.parametrize("check_device", [False, True])
def test_against_the_cpu(check_device, device):
    agree(torch.ones(3, device=device), torch.ones(3), check_device=check_device)
    agree(torch.ones(3), torch.zeros(3, device=device), check_device=check_device)


def test_a_mask_on_the_device_for_tensors_on_the_cpu(device):
    mask = torch.tensor([True, False], device=device)
    assert_close(torch.tensor([1.0, 2.0]), torch.ones(2), mask=mask)
    assert ours(torch.tensor([2.0, 1.0]), torch.ones(2), mask=mask)


def test_another_error_of_the_device_is_not_retried(change_operators):
    def capturing(*arguments):
        waits.append(arguments)
        raise RuntimeError("operation not permitted when stream is capturing")

    ones, waits = torch.ones(3, device=DEVICE), []
    change_operators({"_local_scalar_dense": capturing}.get)
    with pytest.raises(RuntimeError, match="capturing"):
        assert_close(ones, ones)
    assert len(waits) == 1


@pytest.mark.parametrize(
    "options", [{}, {"max_mismatches": 0}, {"max_rel_l2": 1.0}, {"mask": torch.tensor(True)}], ids=str
)
def test_another_criterion_does_not_lift_a_failure_on_the_device(options, change_operators):
    actual, expected = (torch.full((3,), value, device=DEVICE) for value in (1.5, 1.0))
    change_operators({"le": lambda run, *sides: run(*sides).fill_(False)}.get)
    assert "Mismatched elements: 3 / 3" in outcome_with_notes(actual, expected, rtol=0, atol=1, **options)[0]
    assert not compare(actual, expected, rtol=0, atol=1, **options)


def test_a_plain_error_about_memory_is_no_verdict(change_operators):
    def full(*_):
        raise RuntimeError("CUDA error: out of memory")

    ones, twos = torch.ones(3, device=DEVICE), torch.full((3,), 2.0, device=DEVICE)
    change_operators({"sub": full, "eq": full}.get)
    assert (bool(compare(ones, ones)), bool(compare(ones, twos)), ours(ones, ones)) == (True, False, None)
