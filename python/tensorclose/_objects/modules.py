"""What tells two modules apart beside their state dicts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum
from types import BuiltinFunctionType, FunctionType
from typing import Any

from tensorclose._base.contents import ArraySearch, everything_in, is_numeric_data
from tensorclose._base.libraries import loaded_types
from tensorclose._objects.labels import is_bookkeeping

_PLAIN = (type(None), bool, int, float, complex, str, tuple, list, dict, Enum)
# The mode, and where transformers has loaded a model from.
_NO_SETTINGS = ("training", "name_or_path")


def unsaved_buffers(module: Any, saved: Collection[str]) -> dict[str, object]:
    return {name: each for name, each in module.named_buffers(remove_duplicate=False) if name not in saved}


def loose_arrays(module: Any) -> dict[str, object]:
    """By dotted name, the attributes that hold arrays which are neither parameters nor buffers."""
    search, arrays = ArraySearch(is_numeric_data), {}
    own = {id(each) for each in (*module.modules(), *module.parameters(), *module.buffers())}
    for name, value, is_public in _attributes(module):
        holds = search.finds_in(value) if is_public else is_numeric_data(value)
        # A reference to the module's own parts, such as to a parent, adds nothing.
        if holds and not (
            callable(value)
            or all(id(each) in own or isinstance(each, _PLAIN) for each in everything_in(value))
        ):
            arrays[name] = value
    return arrays


def settings_of(module: Any, unsaved: Collection[str]) -> dict[str, str]:
    """By dotted name and as text, the class of each submodule and its plain public attributes.

    Of the `unsaved` arrays it has only that they are there.
    """
    settings = {
        f"the class of {name or 'the module'}": getattr(each, "original_name", type(each).__qualname__)
        for name, each in module.named_modules(remove_duplicate=False)
    }
    plain = (*_PLAIN, *loaded_types("torch", "dtype"), *loaded_types("numpy", "generic"))
    for name, value, is_public in _attributes(module):
        if not is_public:
            continue
        if isinstance(value, FunctionType | BuiltinFunctionType):
            settings[name] = value.__name__
        elif all(isinstance(each, plain) for each in everything_in(value)):
            settings[name] = repr(_normalised(value))
    return settings | dict.fromkeys(unsaved, "an array")


def _normalised(setting: Any) -> object:
    """A form that prints alike for 1 and 1.0, for a list and a tuple, and in any order of keys."""
    if isinstance(setting, list | tuple):
        return tuple(map(_normalised, setting))
    if isinstance(setting, dict):
        return {key: _normalised(setting[key]) for key in sorted(setting, key=repr)}
    if isinstance(setting, loaded_types("numpy", "generic")):
        setting = setting.item()  # type: ignore[attr-defined]
    return int(setting) if isinstance(setting, float) and setting.is_integer() else setting


def _attributes(module: Any) -> Iterator[tuple[str, object, bool]]:
    """The dotted name and the value of each attribute of each submodule, and whether it is public."""
    for prefix, each in module.named_modules(remove_duplicate=False):
        for name, value in vars(each).items():
            if not (name in _NO_SETTINGS or is_bookkeeping(name)):
                yield f"{prefix}.{name}" if prefix else name, value, not name.startswith("_")
