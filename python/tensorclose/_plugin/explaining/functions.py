"""The functions that a condition may call, and the rule by which each compares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining import operands, promotion
from tensorclose._plugin.explaining.comparison import Comparison
from tensorclose._plugin.origins import is_function

MODULES = {"torch": "torch", "numpy": "numpy", "jax": "jax.numpy"}
# The names that the three libraries give the two operands.
_SIDES = {"input": 0, "other": 1, "a": 0, "b": 1, "a1": 0, "a2": 1}


class Rule(NamedTuple):
    # The parameters after the operands, in order, with their defaults.
    parameters: Mapping[str, object]
    broadcasts: bool = True
    # Whether a Python number is compared in the dtype of the other side.
    numbers_yield: bool = True

    def comparison(self, library: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Comparison | None:
        """The comparison that a call has made, or None if some argument is not understood."""
        sides = dict(enumerate(args[:2])) | {_SIDES[key]: kwargs[key] for key in kwargs if key in _SIDES}
        given = dict(zip(self.parameters, args[2:], strict=False))
        given |= {key: value for key, value in kwargs.items() if key not in _SIDES}
        if len(sides) != 2 or len(args) > 2 + len(self.parameters) or given.keys() - self.parameters.keys():
            return None
        rule = {"rtol": 0, "atol": 0, "equal_nan": False, **self.parameters, **given}
        options = {name: operands.as_tolerance(value) for name, value in rule.items()}
        if None in options.values():
            return None

        one, other = sides[0], sides[1]
        if library == "numpy" and not self.numbers_yield:
            one, other = promotion.as_ndarray(one), promotion.as_ndarray(other)
        arrays = promotion.promoted(library, one, other, inexact="rtol" in self.parameters)
        if arrays is None:
            return None
        actual, expected = promotion.broadcast(*arrays) if self.broadcasts else arrays
        options["equal_nan"] = bool(options["equal_nan"])
        remarks = _about_broadcasting(*arrays, actual, expected)
        return Comparison(actual, expected, options, remarks, takes_equal_nan="equal_nan" in self.parameters)


def _about_broadcasting(*arrays: Any) -> tuple[str, ...]:
    one, other, actual, expected = (tuple(array.shape) for array in arrays)
    if one and other and one != other and actual == expected:
        return (f"The shapes {one} and {other} were broadcast to {actual}.",)
    return ()


_CLOSE = Rule({"rtol": 1e-5, "atol": 1e-8, "equal_nan": False})
ELEMENTS_EQUAL = Rule({})
_OF_TORCH = {"allclose": _CLOSE, "isclose": _CLOSE, "eq": ELEMENTS_EQUAL, "equal": Rule({}, broadcasts=False)}
_OF_NUMPY = {
    "allclose": _CLOSE,
    "isclose": _CLOSE,
    "equal": ELEMENTS_EQUAL,
    "array_equal": Rule({"equal_nan": False}, broadcasts=False, numbers_yield=False),
    "array_equiv": Rule({}, numbers_yield=False),
}
_RULES = {"torch": _OF_TORCH, "numpy": _OF_NUMPY, "jax": _OF_NUMPY}


def rule_of(function: object) -> tuple[str, Rule] | None:
    """The library and the rule of a function, or of a method of `torch.Tensor` that is not yet bound."""
    for library, rules in _RULES.items():
        for name, rule in rules.items():
            if is_function(function, MODULES[library], name):
                return library, rule
    for base in loaded_types("torch._C", "TensorBase"):
        for name, rule in _OF_TORCH.items():
            if function is vars(base)[name]:
                return "torch", rule
    return None
