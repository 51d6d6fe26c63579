"""`tensorclose.numpy.assert_allclose` against NumPy's own."""

import inspect
import itertools

import numpy as np
import pytest

from tensorclose._api.numpy_rules import is_provably_close
from tensorclose.numpy import assert_allclose
from tests.outcomes import outcome
from tests.processes import WITHOUT_TORCH, run_python

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = "?bBiIqQefdgFD"
TOLERANCES = [
    (1e-7, 0),
    (1e-3, 1e-5),
    (0, 0.3),
    (0.1, 1e-8),
    (2, 1),
    (np.float64(0.1), np.float32(0.3)),
    (7e4, 0),
]


def agree(*arguments, **options):
    wanted = outcome(np.testing.assert_allclose, *arguments, **options)
    assert outcome(assert_allclose, *arguments, **options) == wanted
    return wanted


def on_the_boundary(dtypes, rtol, atol, rng, count=150):
    """Pairs a few rounding errors from the tolerance, over the whole range, and then special values."""
    one, other = map(np.dtype, dtypes)
    floats = [np.finfo(dtype) for dtype in (one, other) if dtype.kind in "fc"] or [np.finfo("f")]
    info = min(floats, key=lambda info: info.bits)
    low, high = max(info.minexp - info.nmant, -1074), min(info.maxexp, 1023)
    exponents = np.concatenate([rng.uniform(low, high, count // 3), rng.uniform(-3, 62, count // 3)])
    sizes = np.concatenate([2**exponents, rng.uniform(0, 9, count // 3)])
    desired = (sizes * rng.choice([-1, 1], count)).astype(other)
    wide = desired.astype("G" if other.kind == "c" else "g")
    gap = (atol + rtol * abs(wide)) * rng.choice([-1, 0, 1], count)
    actual = (wide + gap) * (1 + rng.integers(-2, 3, count) * np.longdouble(info.eps) / 2)
    actual = (actual if one.kind == "c" else actual.real).astype(one)
    specials = np.array(list(itertools.product([np.nan, np.inf, -np.inf, 0, info.max], repeat=2))).T
    return np.append(actual, specials[0].astype(one)), np.append(desired, specials[1].astype(other))


@pytest.mark.parametrize("desired_dtype", DTYPES)
def test_the_kernel_passes_nothing_that_numpy_fails(desired_dtype):
    rng = np.random.default_rng(0)
    for dtype, (rtol, atol), equal_nan in itertools.product(DTYPES, TOLERANCES, (True, False)):
        actual, desired = on_the_boundary((dtype, desired_dtype), rtol, atol, rng)
        sure = np.array(
            [
                is_provably_close(actual[i : i + 1], desired[i : i + 1], rtol, atol, equal_nan, False)
                for i in range(len(actual))
            ]
        )
        np.testing.assert_allclose(actual[sure], desired[sure], rtol, atol, equal_nan)


@pytest.mark.parametrize("dtypes", ["dd", "ff", "ee", "ef", "fd", "qd", "dq", "d?"])
@pytest.mark.parametrize(("rtol", "atol"), TOLERANCES[:5])
def test_the_kernel_passes_all_that_numpy_does_in_the_same_arithmetic(dtypes, rtol, atol):
    actual, desired = on_the_boundary(dtypes, rtol, atol, np.random.default_rng(1), count=900)
    # NumPy lets an infinite difference pass where the tolerance has overflowed too.
    bounded = np.isfinite(actual - desired * 1.0)
    wanted = np.isclose(actual, desired, rtol, atol)[bounded]
    pairs = zip(actual[bounded, None], desired[bounded, None], strict=True)
    sure = np.array([is_provably_close(*pair, rtol, atol, True, False) for pair in pairs])
    # The kernel does not round an integer above 2**53 as NumPy does, and so leaves some of those to it.
    is_huge = [(side.dtype.kind == "i") & (abs(side[bounded] * 1.0) >= 2**53) for side in (actual, desired)]
    assert sure.tolist() == np.where(is_huge[0] | is_huge[1], wanted & sure, wanted).tolist()
    assert 0 < wanted.sum() < len(wanted)


class Doubled(np.ndarray):
    def __sub__(self, other):
        return np.asarray(self) * 2 - other

    def __eq__(self, other):
        return np.asarray(self) * 2 == other


VALUES = [
    *(1, 1.0, 1 + 1e-9, True, 1j, np.nan, np.inf, None, "text", 2**70, np.float32(1), np.float64(1)),
    *([1, 1, 1], [1.0, np.nan, 1], (1, 1, 2), [], [[1], [1, 2]], np.array(1.0), np.array(1, "f2")),
    *(np.ones(3, dtype) for dtype in ["f8", "f4", "i8", "?", "c16", ">f8", "O", "m8[s]"]),
    *(np.ones(shape) for shape in [0, 1, (1, 1), (2, 3), (3, 1)]),
    *(np.full(3, np.nan), np.ma.array([1, 5, 1.0], mask=[0, 1, 0]), np.ones(3).view(Doubled)),
    np.full(3, complex(np.nan, np.inf)),
    np.full(3, complex(np.nan, 1)),
]


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"equal_nan": False, "atol": 0.5}], ids=str)
def test_every_kind_of_input(options):
    if options.get("strict") and np.__version__.startswith("1."):
        pytest.skip("needs NumPy 2")
    outcomes = [agree(*pair, **options) for pair in itertools.product(VALUES, repeat=2)]
    assert {outcome and outcome[0] for outcome in outcomes} >= {None, AssertionError, TypeError, ValueError}


@pytest.mark.parametrize(
    "limit", [-1, np.nan, np.inf, None, "1", True, 10**30, 10**400, 1j, np.array([1, 0, 1])], ids=type
)
def test_odd_tolerances(limit):
    for actual in (np.ones(3), np.array([1, 1.5, 1])):
        agree(actual, np.ones(3), rtol=limit)
        agree(actual, np.ones(3), atol=limit)


def test_the_signature_and_the_wording_are_numpys():
    def parameters(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    wanted = parameters(np.testing.assert_allclose)
    assert parameters(assert_allclose)[: len(wanted)] == wanted
    assert "in the decoder" in agree([1.0], [2.0], 0.1, 0.1, True, "in the decoder", False)[1]


def test_a_failure_gains_notes(monkeypatch):
    desired = np.random.default_rng(0).normal(size=(6, 6))
    with pytest.raises(AssertionError, match="Not equal to tolerance") as caught:
        assert_allclose(desired.T, desired)
    assert caught.value.__notes__[0] == "Actual is expected transposed."
    with pytest.raises(AssertionError, match=r"Actual is expected scaled by 1\.5"):
        assert_allclose([1.5] * 4, 1)
    monkeypatch.setenv("TENSORCLOSE_NOTES", "0")
    with pytest.raises(AssertionError) as caught:
        assert_allclose(desired.T, desired)
    assert not hasattr(caught.value, "__notes__")


def test_it_needs_no_torch_and_may_replace_numpys():
    code = """
        import numpy as np, tensorclose
        np.testing.assert_allclose = tensorclose.numpy.assert_allclose
        np.testing.assert_allclose(np.ones(3), 1)
        try:
            np.testing.assert_allclose(np.zeros(3), 1)
        except AssertionError as error:
            print(error.__notes__[0])
    """
    assert run_python(code, prefix=WITHOUT_TORCH) == "Actual is all zeros.\n"
