"""The signatures are held to the one list of options."""

import inspect

import pytest

from tensorclose import _native, assert_close, compare
from tensorclose._api.extra_options import ExtraOptions
from tensorclose._base.dtypes import DTYPES
from tensorclose._options.options import Options
from tensorclose._options.table import OPTIONS, TORCH_OPTIONS

NAMES = [option.name for option in OPTIONS]


@pytest.mark.parametrize("function", [assert_close, compare])
def test_torchs_options_have_their_order_and_defaults(function):
    parameters = inspect.signature(function).parameters.values()
    named = [(each.name, each.default) for each in parameters if each.kind is each.KEYWORD_ONLY]
    assert named == [*((option.name, option.default) for option in TORCH_OPTIONS), ("msg", None)]


def test_every_option_is_typed_and_documented():
    assert set(ExtraOptions.__annotations__) == {*NAMES[len(TORCH_OPTIONS) :], "collective"}
    assert set(Options.__annotations__) == set(NAMES)
    assert [name for name in NAMES if f" {name}: " not in assert_close.__doc__] == []


def test_the_table_of_dtypes_has_all_of_the_kernels():
    assert set(DTYPES) >= _native.DTYPES
