"""What the notes add where a NaN is involved."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch

import tensorclose
from tensorclose import assert_close, assert_topk, compare, save

NAN, INF = float("nan"), float("inf")
HINT = "equal_nan=True"
ROW = torch.tensor([1.0, 2, NAN, 4])


def notes(assertion, *arguments, **options):
    """The notes of a failure as one text; None for a pass."""
    try:
        assertion(*arguments, **options)
    except AssertionError as error:
        return "\n".join(getattr(error, "__notes__", ()))
    return None


def is_hinted(actual, expected, **options):
    """Requires the hint exactly where the call fails and would pass with the option."""
    found = notes(assert_close, actual, expected, **options)
    would_pass = notes(assert_close, actual, expected, **options, equal_nan=True, msg="") is None
    wanted = found is not None and would_pass
    assert (HINT in (found or "")) == wanted, (actual, expected, options)
    assert (HINT in str(compare(actual, expected, **options))) == wanted, (actual, expected, options)
    return wanted


ENDS = [(3, 3), (3, 3.001), (3, 9), (NAN, NAN), (NAN, -NAN), (NAN, 3), (NAN, INF), (INF, INF), (INF, -INF)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_mismatches": 1},
        {"max_mismatches": 1, "outlier_atol": 0.1},
        {"max_rel_l2": 0.01},
        {"max_ulps": 2},
        {"mask": np.array([True, True, False, True])},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_hint_is_given_exactly_where_it_holds(options):
    hinted = [
        is_hinted(*(torch.tensor([1.0, 2, *side]) for side in zip(one, other, strict=True)), **options)
        for one, other in itertools.product(ENDS[::3], ENDS)
    ]
    assert any(hinted)
    assert not all(hinted)


@pytest.mark.parametrize(
    ("actual", "expected", "options", "wanted"),
    [
        (NAN, NAN, {}, True),
        (NAN, 1.0, {}, False),
        (np.float32(NAN), np.float32(NAN), {"max_ulps": 1}, True),
        (complex(NAN, 1), complex(2, NAN), {}, True),
        (complex(NAN, 1), NAN, {}, False),
        (ROW[2], ROW[2], {}, True),
        (ROW[2], NAN, {"strict": False}, True),
        (ROW, ROW.double(), {}, False),
        (ROW, ROW.double(), {"check_dtype": False}, True),
        (ROW, ROW.abs().copysign(torch.tensor([1, 1, -1, 1])), {"bitwise": True}, False),
        (ROW.to_sparse(), ROW.to_sparse(), {}, True),
        (ROW.to(torch.float8_e5m2), ROW.to(torch.float8_e5m2), {}, True),
        (ROW.numpy().astype(np.longdouble), ROW.numpy().astype(np.longdouble), {}, True),
        (ROW * 1.001, ROW, {"baseline": ROW * 1.001}, True),
        (ROW * 1.1, ROW, {"baseline": ROW * 1.001}, False),
        ([ROW, NAN, 1], [ROW, NAN, 1], {}, True),
    ],
)
def test_the_hint_for_each_kind_of_value(actual, expected, options, wanted):
    assert is_hinted(actual, expected, **options) == wanted


def test_the_hint_on_each_back_end(backend):
    assert is_hinted(ROW, ROW)
    assert not is_hinted(ROW, ROW.nan_to_num(INF))


@pytest.mark.parametrize("first", [ROW, NAN])
def test_a_call_hints_only_if_all_its_leaves_would_pass(first):
    many = [first] + [ROW] * 260
    assert notes(assert_close, many, many).count(HINT) == 1
    assert is_hinted(many, many)
    for one, other in [(ROW, ROW + 1), (1, 2), (ROW, ROW[:2]), (None, 1)]:
        assert not is_hinted([*many, one], [*many, other])


def test_the_command_hints_at_its_flag(tmp_path):
    def printed(actual, expected):
        save(actual, tmp_path / "actual")
        save(expected, tmp_path / "expected")
        command = [sys.executable, "-m", "tensorclose", "actual", "expected"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "--equal-nan would pass" in printed([ROW, ROW], [ROW, ROW])
    assert "would pass" not in printed([ROW, ROW], [ROW, ROW + 1])


def test_only_a_function_with_the_option_hints_at_it():
    assert HINT in notes(tensorclose.assert_equal, ROW, ROW)
    assert HINT in notes(tensorclose.numpy.assert_allclose, ROW.numpy(), ROW.numpy(), equal_nan=False)
    with pytest.raises((AssertionError, ValueError)) as caught:
        assert_topk(torch.tensor([2]), ROW)
    assert "equal_nan" not in str(caught.getrepr(style="line"))


@pytest.mark.parametrize("hiding", [NAN, INF])
def test_the_greatest_finite_error(hiding, backend):
    expected = torch.arange(1.0, 13).reshape(3, 4)
    actual = expected.clone()
    actual[2, 1] += 0.375
    actual[2, 2] += 0.125
    assert "finite error" not in notes(assert_close, actual, expected)
    # More than are kept as the worst elements.
    actual[:2] = hiding
    assert "Greatest finite error: 0.375 at [2, 1]." in notes(assert_close, actual, expected)
    actual[2] = expected[2]
    assert "finite error" not in notes(assert_close, actual, expected)
