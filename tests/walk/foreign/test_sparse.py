import numpy as np
import pytest
import torch
from scipy import sparse

from tensorclose import assert_close, compare
from tests.outcomes import message
from tests.walk.foreign.verdicts import DIFFERENT, REFUSED, SAME, failures, verdict

DENSE = np.array([[1.0, 0, 2], [0, 0, 3]])
SIZES = [3, 10**12]


def entries(size, *triples):
    rows, columns, values = zip(*triples, strict=True)
    return sparse.coo_array((values, (rows, columns)), shape=(size, size))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_each_format(layout, kind):
    make = getattr(sparse, f"{layout}_{kind}")
    assert verdict(make(DENSE + 1e-9), sparse.csr_array(DENSE)) == SAME
    assert message(make(DENSE[::-1]), make(DENSE)) == message(DENSE[::-1], DENSE)
    assert failures(make((2, 3)), make((3, 2))) == [((), "shape")]
    assert failures(make(DENSE.astype("f4")), make(DENSE)) == [((), "dtype")]


@pytest.mark.parametrize("size", SIZES)
def test_by_value_and_without_changing_either(size):
    last = size - 1
    tidy = entries(size, (0, 1, 1.0), (last, last, 5.0))
    untidy = entries(size, (last, last, 2.0), (1, 1, 0.0), (0, 1, 1.0), (last, last, 3.0))
    assert verdict(untidy, tidy) == SAME
    assert untidy.data.tolist() == [2, 0, 1, 3]
    assert verdict(entries(size, (1, 0, 1.0), (last, last, 5.0)), tidy) == DIFFERENT
    assert verdict(sparse.coo_array((size, size)), tidy) == DIFFERENT
    assert verdict(sparse.coo_array((size, size)), sparse.coo_array((size, size))) == SAME
    assert verdict(entries(size, (0, 0, -0.0)), entries(size, (0, 0, 0.0)), bitwise=True) == DIFFERENT
    assert verdict(entries(size, (0, 0, np.nan)), entries(size, (0, 0, np.nan)), equal_nan=True) == SAME


def test_unsorted_rows_stay_as_they_are():
    unsorted = sparse.csr_array(([2.0, 1.0, 3.0], [2, 0, 2], [0, 2, 3]))
    assert verdict(unsorted, sparse.csr_array(DENSE)) == SAME
    assert unsorted.indices.tolist() == [2, 0, 2]


def test_a_huge_one_gets_its_true_place_and_no_cause():
    size = 10**6
    expected = entries(size, *((row, 7, row + 1.0) for row in range(20)))
    [item] = compare(expected * 2, expected).items
    assert not item.causes
    with pytest.raises(AssertionError) as failure:
        assert_close(expected * 2, expected)
    assert "the worst element is at (19, 7)." in failure.value.__notes__[-1]
    assert verdict(expected * 2, expected, max_mismatch_ratio=20 / size**2) == SAME
    assert verdict(expected * 2, expected, max_mismatch_ratio=19 / size**2) == DIFFERENT
    assert verdict(expected, expected, mask=np.array(True)) == REFUSED
    tensor = torch.sparse_coo_tensor([[0], [0]], [1.0], (size, size))
    assert verdict(expected, tensor, check_layout=False) == REFUSED


def test_against_dense_and_under_a_mask():
    assert verdict(sparse.csr_array(DENSE), DENSE) == REFUSED
    assert verdict(sparse.csr_array(DENSE), DENSE, check_layout=False) == SAME
    assert verdict(DENSE + 1, sparse.csr_array(DENSE), check_layout=False) == DIFFERENT
    assert (
        verdict(sparse.csr_array(DENSE * [1, 1, 2]), sparse.csr_array(DENSE), mask=[True, True, False])
        == SAME
    )


def test_the_hint_at_equal_nan_reads_the_stored_values():
    def large(value):
        return sparse.coo_array(([np.nan, value], ([0, 5], [1, 2])), shape=(2000, 2000))

    assert "equal_nan" in str(compare(large(1.0), large(1.0)))
    assert "equal_nan" not in str(compare(large(100.0), large(1.0)))
