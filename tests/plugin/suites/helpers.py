"""A module that pytest does not rewrite."""

import numpy as np


def check(actual, expected, atol):
    assert np.allclose(actual, expected, atol=atol), "differ"


def check_doubled(double, expected):
    assert np.allclose(double(expected), expected)
