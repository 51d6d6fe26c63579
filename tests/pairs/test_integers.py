"""An integer never passes because something has rounded it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tensorclose import assert_close, compare
from tests.outcomes import agree, message, ours

EXACT = {"rtol": 0, "atol": 0, "check_dtype": False, "strict": False}
FORMS = {
    "numbers": lambda integer, real: (integer, real),
    "NumPy scalars": lambda integer, real: (np.int64(integer), np.float64(real)),
    "arrays": lambda integer, real: (np.array([0, integer]), np.array([0, real])),
    "unsigned": lambda integer, real: (np.array([integer], "u8"), np.array([real])),
    "tensors": lambda integer, real: (torch.tensor([integer]), torch.tensor([real], dtype=torch.float32)),
    "0-d": lambda integer, real: (torch.tensor(integer), torch.tensor(real, dtype=torch.float64)),
    "complex": lambda integer, real: (np.array([integer]), np.array([real + 0j])),
    "a number and an array": lambda integer, real: (integer, np.array(real)),
    "an array and a number": lambda integer, real: (np.array(integer), real),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("power", [53, 60])
def test_a_large_integer_against_a_float(form, power, backend):
    for order in (tuple, reversed):
        equal, apart = (tuple(order(FORMS[form](2**power + step, 2.0**power))) for step in (0, 1))
        assert_close(*equal, **EXACT)
        assert "difference: 1.0" in message(*apart, **EXACT)
        assert_close(*apart, **EXACT | {"atol": 1})
        [item] = compare(*apart, **EXACT).items
        assert (item.status, item.stats.mismatches, item.stats.max_abs) == ("values", 1, 1.0)
        assert not compare(*apart, max_rel_l2=0, check_dtype=False)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_large_integer_that_torch_fails_too_keeps_its_message(shape, backend):
    assert agree(torch.full(shape, 2**60 + 2**38 + 5), torch.full(shape, 2.0**59), check_dtype=False)


def test_a_duration_is_no_integer():
    assert compare(np.timedelta64(1, "ns"), torch.tensor(1.0)).items[0].status == "type"
    assert compare(np.timedelta64(1, "s"), np.timedelta64(1, "s"), bitwise=True)


class Column:
    """Integers with a missing value, which like Arrow's reach NumPy only as floats."""

    type = "int64"

    def __init__(self, first):
        self.first = first

    def __dlpack__(self, **keywords):
        raise TypeError("There is a null.")

    def __array__(self, *arguments, **keywords):
        return np.array([self.first, np.nan])


class EncodedColumn(Column):
    """The same as an extension type over a dictionary, whose own name says nothing of integers."""

    type = SimpleNamespace(storage_type=SimpleNamespace(value_type="int64"))


class Numbers:
    """No sequence by its class, but one to `torch.as_tensor`, which makes float32 of it."""

    def __init__(self, first):
        self.items = [first, 0.5]

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.items[index]


@pytest.mark.parametrize("kind", [Column, EncodedColumn, Numbers])
def test_integers_that_a_conversion_would_round_are_refused(kind):
    error, text = ours(kind(10**9 + 1), kind(10**9), equal_nan=True)
    assert error is TypeError
    assert "can be read only as floats" in text
    assert not compare(kind(10**9 + 1), kind(10**9), equal_nan=True)


def test_a_numpy_scalar_that_exports_dlpack_is_still_a_number():
    class Exporting(np.float32):
        def __dlpack__(self, **keywords):
            return np.asarray(self).__dlpack__(**keywords)

    # A number gets the tolerance of float64, which is tighter than that of a float32 array.
    assert not compare(Exporting(1 + 2**-20), Exporting(1))
