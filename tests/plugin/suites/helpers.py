"""A module that pytest does not rewrite."""

import numpy as np


def check(actual, expected, atol):
    assert np.allclose(actual, expected, atol=atol), "differ"


def zero_afterwards(case, array):
    case.addCleanup(array.fill, 0)


def check_doubled(double, expected):
    assert np.allclose(double(expected), expected)
