"""Bugs that are planted in a port of a small transformer are blamed on their own module."""

import copy

import pytest
import torch

from tensorclose import compare_modules
from tests.models.building import names
from tests.models.transformer import BUGS, TOKENS, plant, port_of, reference

REFERENCE = reference()
IN_BFLOAT16 = {"baseline": copy.deepcopy(REFERENCE).bfloat16()}
FORWARD_BUGS = [bug for bug in BUGS if bug != "backward"]


def compared(port, **options):
    return compare_modules(port, REFERENCE, TOKENS, **options)


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize(("dtype", "options"), [(torch.float32, {}), (torch.bfloat16, IN_BFLOAT16)])
def test_a_right_port_by_other_kernels_passes(dtype, options, isolate):
    report = compared(port_of(REFERENCE, dtype), isolate=isolate, gradients=True, **options)
    assert report.ok, report
    assert {f"(gradient).{name}" for name, _ in REFERENCE.named_parameters()} < set(names(report.items))
    assert any(item.stats.rel_l2 for item in report.items)


@pytest.mark.parametrize("bug", FORWARD_BUGS)
def test_a_bug_in_float32(bug):
    culprit = plant(bug, port := port_of(REFERENCE))
    travelling = names(compared(port).failures)
    assert (travelling[0], travelling[-1]) == (culprit, "(output)")
    assert names(compared(port, isolate=True).failures) == [culprit]


# The other two are smaller than bfloat16's rounding.
@pytest.mark.parametrize("bug", ["large epsilon", "scale", "rotary layout"])
def test_a_bug_in_bfloat16(bug):
    culprit = plant(bug, port := port_of(REFERENCE, torch.bfloat16))
    assert names(compared(port, isolate=True, **IN_BFLOAT16).failures) == [culprit]


@pytest.mark.parametrize(("dtype", "options"), [(torch.float32, {}), (torch.bfloat16, IN_BFLOAT16)])
def test_a_wrong_backward_pass(dtype, options):
    culprit = plant("backward", port := port_of(REFERENCE, dtype))
    assert compared(port, **options).ok
    report = compared(port, gradients=True, **options)
    assert report.failures[0].path == ("(gradient)", culprit)
    assert str(report).startswith(f"The outputs are close, and the backward passes part at {culprit}: ")
    assert all(weight.grad is None for model in (port, REFERENCE) for weight in model.parameters())


def test_three_bugs_show_as_three_and_the_forward_ones_come_first():
    port = port_of(REFERENCE)
    culprits = [plant("rotary layout", port, 2), plant("large epsilon", port, 9)]
    report = compared(port, isolate=True)
    assert names(report.failures) == culprits
    assert str(report).count("Worst: ") == 2

    backward = f"(gradient).{plant('backward', port, 5)}"
    failures = names(compared(port, isolate=True, gradients=True).failures)
    assert failures[:2] == culprits
    assert [name for name in failures if not {"2", "9"} & set(name.split("."))] == [backward]


def test_a_failure_near_the_baseline_suggests_isolation():
    plant("large epsilon", port := port_of(REFERENCE, torch.bfloat16))
    assert "isolate=True" in str(compared(port, **IN_BFLOAT16))
    assert "isolate=True" not in str(compared(port, isolate=True, **IN_BFLOAT16))


def test_the_text_gives_the_baselines_error_beside_the_ports():
    plant("scale", port := port_of(REFERENCE, torch.bfloat16))
    _, _, columns, *rows = str(compared(port, **IN_BFLOAT16)).splitlines()
    assert "isolate=True" not in rows[-1]
    assert columns.split()[-5:-2] == ["rel", "L2", "baseline"]
    error, baseline = next(row.split()[-3:-1] for row in rows if row.startswith("blocks.7.attn.out "))
    assert 1e-3 < float(baseline) < 2e-2 < 0.2 < float(error)
