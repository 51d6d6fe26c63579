"""Every schema against eager CPU torch, on seeded random arguments.

TENSORCLOSE_SHAPE_CASES sets the number of cases for each schema.
"""

import inspect
import os
from pathlib import Path

import pytest
import torch

from tensorclose import shapes
from tests.outcomes import TORCH_VERSION
from tests.shapes.cases import ALWAYS_VALID, CASES, real
from tests.shapes.draw import Draw, Tensor
from tests.shapes.eager import find_operator, run_eager
from tests.shapes.faults import FAULTS, fault_in
from tests.shapes.layer_cases import conv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's, of deprecations and copies.

CASE_COUNT = int(os.environ.get("TENSORCLOSE_SHAPE_CASES", "500"))
FAIR_SHARE = 0.1
HAS_OLDER_ARANGE = TORCH_VERSION < (2, 16)
OLDER_ARANGE = "torch 2.11 counts otherwise with an infinite step, or with floats for an integer dtype"
# What torch 2.6 does, and 2.11 no longer.
CHANGED_SINCE = {
    "aten::batch_norm": "accepts one running statistic without the other in training",
    "aten::cross_entropy_loss": "refuses a target of shape (1,) for a 1-D input",
    "aten::linear": "refuses some biases that broadcast to the result of a 3-D input",
    "aten::nll_loss_forward": "wants a 1-D target to be as long as a 1-D input",
}
EXACT = sorted(CASES.keys() - {"aten::nonzero"})


def cases_of(name, count=CASE_COUNT):
    draw = Draw(name)
    return (CASES[name](draw) for _ in range(count))


def inferred(name, args, **kwargs):
    try:
        return shapes.infer(name, *args, **kwargs)
    except shapes.ShapeError:
        return None


def test_every_schema_has_cases():
    assert shapes.operators() == tuple(sorted(CASES))
    assert len(CASES) == 74


@pytest.mark.parametrize("name", EXACT)
def test_rule_agrees_with_eager(name):
    if name == "aten::arange.start_step" and HAS_OLDER_ARANGE:
        pytest.skip(OLDER_ARANGE)
    if name in CHANGED_SINCE and TORCH_VERSION < (2, 11):
        pytest.skip(f"torch 2.6 {CHANGED_SINCE[name]}")
    valid = invalid = 0
    for args in cases_of(name):
        fault = fault_in(name, args)
        expected = fault.expected(name, args) if fault else run_eager(name, args)
        assert inferred(name, args) == expected, f"{name}{args}"
        valid += expected is not None
        invalid += expected is None
    assert valid >= FAIR_SHARE * CASE_COUNT
    assert invalid == 0 if name in ALWAYS_VALID else invalid >= FAIR_SHARE * CASE_COUNT


def test_nonzero_reaches_both_bounds():
    for (shape,) in cases_of("aten::nonzero"):
        reached = torch.zeros(shape).nonzero().shape, torch.ones(shape).nonzero().shape
        assert shapes.bounds("aten::nonzero", shape) == reached


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding(rank, padding):
    draw, name, outcomes = Draw(padding), f"aten::conv{rank}d", set()
    for _ in range(CASE_COUNT // 3):
        x, weight, bias, stride, _, dilation, groups = conv(rank)(draw)
        args = x, weight, bias, stride if draw.chance(0.3) else [1], padding, dilation, groups
        expected = None if fault_in(name, args) else run_eager(f"{name}.padding", args)
        assert inferred(name, args) == expected, args
        outcomes.add(expected is None)
    assert outcomes == {True, False}


@pytest.mark.skipif(HAS_OLDER_ARANGE, reason=OLDER_ARANGE)
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.float64])
def test_arange_with_dtype(dtype):
    draw = Draw("arange")
    for args in [(2**53, 2**53 + 3, 1), *((real(draw), real(draw), 1.5) for _ in range(100))]:
        assert inferred("arange", args, dtype=dtype) == run_eager(
            "aten::arange.start_step", args, dtype=dtype
        )


@pytest.mark.parametrize(
    "memory_format", [torch.contiguous_format, torch.channels_last, torch.channels_last_3d]
)
@pytest.mark.parametrize("rank", range(7))
def test_contiguous_with_memory_format(memory_format, rank):
    args, kwargs = (Tensor((2,) * rank),), {"memory_format": memory_format}
    assert inferred("contiguous", args, **kwargs) == run_eager("aten::contiguous", args, **kwargs)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("aten::max", [Tensor((2, 3))]),
        ("aten::max", [Tensor((2, 0))]),
        ("aten::movedim.int", [Tensor((2, 3, 4)), 0, -1]),
        ("aten::rsub.Scalar", [Tensor((2, 3)), 1.5, 2]),
        ("aten::add_.Scalar", [Tensor((2, 3)), 1.5, 2]),
        ("aten::lerp.Scalar", [Tensor((2, 1)), Tensor((3,)), 0.5]),
    ],
)
def test_sibling_overloads(name, args):
    assert inferred(name.partition(".")[0], args) == run_eager(name, args)


def test_broadcast():
    draw = Draw("broadcast")
    for _ in range(CASE_COUNT):
        target = draw.tensor()
        operands = [draw.broadcastable(target) for _ in range(draw.randint(0, 4))]
        try:
            expected = torch.broadcast_shapes(*operands)
        except RuntimeError:
            with pytest.raises(shapes.ShapeError, match="do not broadcast"):
                shapes.broadcast(*operands)
        else:
            assert shapes.broadcast(*operands) == expected


@pytest.mark.parametrize("name", EXACT)
def test_arguments_have_the_names_and_defaults_of_the_schema(name):
    arguments = find_operator(name)._schema.arguments
    keywords = ["input" if each.name == "self" else each.name for each in arguments]
    function = getattr(shapes, name.replace("quantized::", "quantized_").split("::")[-1].partition(".")[0])
    assert set(keywords) <= inspect.signature(function).parameters.keys()
    for args in cases_of(name, 40):
        assert inferred(name, (), **dict(zip(keywords, args, strict=False))) == inferred(name, args)
        required = [
            value for value, each in zip(args, arguments, strict=False) if not each.has_default_value()
        ]
        defaults = {
            keyword: each.default_value
            for keyword, each in zip(keywords, arguments, strict=True)
            if each.has_default_value()
        }
        assert inferred(name, required) == inferred(name, required, **defaults)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.title)
def test_fault_is_met_and_documented(fault):
    assert any(fault_in(name, args) is fault for name in fault.operators for args in cases_of(name, 2000))
    assert f"| {fault.title} |" in (Path(__file__).parents[2] / "docs/shapes.md").read_text(encoding="utf-8")
