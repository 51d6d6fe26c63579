"""What the rules take as arguments, and what they say of those that they refuse."""

import math
import pickle
import subprocess
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tensorclose import shapes
from tests.shapes.cases import CASES
from tests.shapes.draw import Draw


class Broken:
    @property
    def shape(self):
        raise RuntimeError("this tensor has no sizes")

    def __repr__(self):
        raise RuntimeError("nor a repr")


@pytest.mark.parametrize(
    "matrix",
    [
        (2, 3),
        [2, 3],
        torch.Size([2, 3]),
        (np.int64(2), np.uint8(3)),
        (torch.tensor(2), 3),
        np.zeros((2, 3)),
        torch.empty(2, 3, device="meta"),
        SimpleNamespace(shape=[2, 3]),
    ],
    ids=lambda matrix: type(matrix).__name__,
)
def test_anything_with_a_shape_gives_a_plain_tuple(matrix):
    for result in (shapes.contiguous(matrix), shapes.t(shapes.t(matrix)), shapes.cat([matrix])):
        assert result == (2, 3)
        assert type(result) is tuple
        assert {type(size) for size in result} == {int}


def test_numpy_scalars_are_numbers():
    assert shapes.sum((2, 3), np.int8(-1), np.True_) == (2, 1)
    assert shapes.flatten((np.uint8(200), np.uint8(200))) == (40000,)
    assert shapes.arange(np.int64(1), np.float32(2), 0.25) == (4,)


def test_an_int_stands_for_a_list():
    assert shapes.conv2d((8, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3) == (8, 64, 112, 112)
    assert shapes.max_pool2d((3, 8, 8), 2) == (3, 4, 4)
    assert shapes.adaptive_avg_pool2d((3, 8, 8), 5) == (3, 5, 5)
    assert shapes.upsample_nearest2d((1, 3, 8, 6), 5) == (1, 3, 5, 5)
    assert shapes.upsample_nearest2d((1, 3, 8, 6), scale_factors=1.5) == (1, 3, 12, 9)
    assert shapes.view((2, 3), -1) == shapes.zeros(6) == (6,)
    assert shapes.layer_norm((2, 3), 3) == (2, 3)


def test_reductions_of_a_loss_have_names():
    results = [shapes.cross_entropy_loss((4, 9), (4,), reduction=name) for name in ("none", "mean", "sum")]
    assert results == [(4,), (), ()]


def test_counts_are_exact_up_to_the_last_int64():
    assert shapes.arange(0, 2**63 - 1, 2**62) == (2,)
    assert shapes.slice((2**63 - 1,), 0, 1) == (2**63 - 2,)


def test_message_names_operator_shapes_and_dim():
    with pytest.raises(ValueError, match="conv2d") as caught:
        shapes.conv2d(torch.zeros(8, 4, 9, 9), (64, 3, 7, 7), stride=np.int64(2))
    assert str(caught.value) == (
        f"conv2d(input=(8, 4, 9, 9), weight=(64, 3, 7, 7), stride={np.int64(2)!r}): "
        "input has 4 channels in dim 1, but weight expects 3"
    )
    assert type(pickle.loads(pickle.dumps(caught.value))) is shapes.ShapeError


@pytest.mark.parametrize(
    ("name", "args", "problem"),
    [
        ("t", [(2.0, 3)], "input[0] must be an int, not float 2.0"),
        ("t", [(2, True)], "input[1] must be an int, not bool True"),
        ("t", [(2, np.True_)], "input[1] must be an int, not bool"),
        ("t", [(2, torch.tensor(True))], "input[1] must be an int, not Tensor"),
        ("t", [(2, None)], "input[1] must be an int, not NoneType"),
        ("t", [(2, -3)], "input[1] must be at least 0, not -3"),
        ("t", [(2**63,)], "input[0] does not fit in 64 bits: 9223372036854775808"),
        ("t", [(10**5000,)], "input[0] does not fit in 64 bits: <16610-bit int>"),
        ("t", [(2**40, 2**40)], "input has more elements than fit in 64 bits"),
        ("t", [None], "input must be a tuple or list of sizes or have one as .shape, not NoneType"),
        ("t", ["23"], "not str"),
        ("t", [3], "not int"),
        ("t", [(size for size in (2, 3))], "not generator"),
        ("t", [Broken()], "t(input=<Broken>)"),
        ("t", [], "t(): missing a required argument: 'input'"),
        ("t", [(2,), 1], "t(input=(2,), 1): too many positional arguments"),
        ("arange", [], "end must be a real number, not NoneType"),
        ("arange", [math.inf], "end must be finite"),
        ("arange", [-1e308, 1e308], "the number of steps does not fit in 64 bits"),
        ("sum", [(2, 3), "0"], "dim must be an int or a tuple or list of ints, not str"),
        ("sum", [(2, 3), 0, "no"], "keepdim must be a bool, not 'no'"),
        ("sum", [(2, 3), (0, -2)], "dim 0 appears more than once"),
        ("max", [(2, 0), 1], "input must not be empty in dim 1"),
        ("max", [(2, 3), None, True], "keepdim needs a dim"),
        ("softmax", [(2, 3), 2], "dim 2 is out of range: it must lie between -2 and 1"),
        ("cat", [(2, 3)], "tensors[0] must be a tuple or list of sizes"),
        ("cat", [[(2, 3), (2, 4)]], "tensors[1] must have shape (2, 3), but has size 4 in dim 1"),
        ("cat", [[(2**62,), (2**62,)]], "the result[0] does not fit in 64 bits"),
        ("matmul", [(1, 1, 2), (3, 1)], "2 in dim 2 of (1, 1, 2), 3 in dim 0 of (3, 1)"),
        ("matmul", [(2, 1, 1), (3, 1, 1)], "the batch shapes (2,) and (3,) do not broadcast"),
        ("view", [(0,), (0, -1)], "the -1 in dim 1 cannot be worked out"),
        ("conv1d", [(1, 4), (1, 1, 5)], "the kernel spans 5, but dim 1 has size 4"),
        ("conv1d", [(1, 4), (1, 1, 1), None, 0], "stride must be at least 1, not 0"),
        ("conv1d", [(1, 4), (1, 1, 1), None, 1, "full"], "padding must be 'valid', 'same' or ints"),
        ("cross_entropy_loss", [(2, 3), (2,), None, "avg"], "reduction must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_the_cause(name, args, problem):
    with pytest.raises(shapes.ShapeError) as caught:
        shapes.infer(name, *args)
    assert str(caught.value).startswith(f"{name}(")
    assert problem in str(caught.value)


def list_that_holds_itself():
    items = []
    items.append(items)
    return items


JUNK = [
    *(None, True, -1, 0, 2**63 - 1, -(2**63), 10**5000, 1.5, math.nan, 1e308, 1j, Fraction(10**400, 3)),
    *("", "same", b"ab", {1: 2}, {1}, range(2), iter([1]), object(), np.ndarray, Broken()),
    *(
        (),
        [[]],
        [None],
        (1.0,),
        (2**63 - 1,) * 2,
        (0, *(2**62,) * 300),
        [2**62] * 300,
        list_that_holds_itself(),
    ),
    *(np.array([1, 2]), np.float32(2), torch.ones(2), torch.tensor(1, device="meta")),
]


def sizes_in(result):
    for item in result:
        if isinstance(item, tuple):
            yield from sizes_in(item)
        elif item is not None:
            yield item


@pytest.mark.parametrize("name", CASES)
def test_junk_in_any_place_gives_sound_sizes_or_shape_error(name):
    draw = Draw(name)
    for _ in range(4):
        args = CASES[name](draw)
        for at, junk in ((at, junk) for at in range(len(args)) for junk in JUNK):
            try:
                result = shapes.bounds(name, *args[:at], junk, *args[at + 1 :])
            except shapes.ShapeError:
                continue
            assert all(type(size) is int and 0 <= size < 2**63 for size in sizes_in(result))


def test_shapes_loads_no_array_library_and_nothing_else_of_the_project():
    script = """
import sys, tensorclose
assert "tensorclose.shapes" not in sys.modules
before = set(sys.modules)
import tensorclose.shapes
new = {name for name in set(sys.modules) - before if not name.startswith("tensorclose.shapes")}
print(sorted(name for name in new if name.partition(".")[0] not in sys.stdlib_module_names))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("dtype", [int, np.int64, np.dtype("int64"), torch.int64])
def test_every_name_of_int64_counts_a_range_exactly(dtype):
    assert shapes.arange(2**60, 2**60 + 3, dtype=dtype) == (3,)


def test_a_second_operand_of_max_is_not_read_as_a_dim():
    with pytest.raises(shapes.ShapeError, match="elementwise maximum"):
        shapes.max((2, 3), torch.tensor(1))
