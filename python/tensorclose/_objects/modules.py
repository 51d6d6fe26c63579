"""What tells two modules apart beside their state dicts."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import cache
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from tensorclose._base.classes import attributes_of, compares_by_identity
from tensorclose._base.containers import MODULE, OBJECT
from tensorclose._base.contents import is_numeric_data
from tensorclose._base.libraries import loaded_types
from tensorclose._base.unpacking import state_of
from tensorclose._objects.agreement import Agreement
from tensorclose._objects.equality import are_plainly_equal
from tensorclose._objects.labels import is_bookkeeping

# The last keys in the paths of two settings that are no attributes.
CLASS, ORDER = "(class)", "(order)"
# These say how a module was loaded or is run, and not what it computes. Most are those of transformers.
_NO_SETTINGS = frozenset(
    [
        *(
            "_compiled_call_impl",
            "_is_hf_initialized",
            "_output_capturing_hooks_installed",
            "_weight_conversions",
        ),
        *(
            "name_or_path",
            "_name_or_path",
            "_commit_hash",
            "_kernels_mode",
            "_use_kernels",
            "transformers_version",
            "_original_object_hash",
        ),
    ]
)


def unsaved_buffers(module: Any, saved: Collection[str]) -> dict[str, object]:
    return {name: each for name, each in module.named_buffers(remove_duplicate=False) if name not in saved}


def settings_of(module: Any) -> dict[str, object]:
    """All that a module and its submodules have beside their parameters and buffers, by dotted name.

    That is the class of each, its attributes, and the order of its children if it can be iterated over.
    """
    settings: dict[str, object] = {}
    for prefix, each in module.named_modules(remove_duplicate=False):
        own: dict[str, object] = {CLASS: type(each)}
        if hasattr(type(each), "__iter__"):
            own[ORDER] = list(each._modules.keys())
        # The result of `torch.compile` computes what its one child does.
        if not isinstance(each, loaded_types("torch._dynamo.eval_frame", "OptimizedModule")):
            left_out = _machinery(isinstance(each, loaded_types("torch.fx", "GraphModule")))
            own |= {name: value for name, value in _telling(vars(each)).items() if name not in left_out}
        settings |= {f"{prefix}.{name}" if prefix else name: value for name, value in own.items()}
    return settings


@cache
def _machinery(is_graph: bool) -> frozenset[str]:
    """The attributes of an empty module: its mode, hooks and stores. A graph's code is in its class."""
    import torch

    empty = torch.nn.Module()
    return frozenset(vars(torch.fx.GraphModule(empty, torch.fx.Graph()) if is_graph else empty))


def _telling(attributes: dict[str, object]) -> dict[str, object]:
    return {
        name: each for name, each in attributes.items() if not (name in _NO_SETTINGS or is_bookkeeping(name))
    }


def _state_of_object(instance: Any) -> dict[str, object]:
    """The attributes of an object. Of a config of transformers, those that saving and loading keep."""
    if isinstance(
        instance, loaded_types("transformers.configuration_utils", "PreTrainedConfig", "PretrainedConfig")
    ):
        config: Any = instance
        # The modules' own classes and weights show these two.
        return dict(config.to_dict(), architectures=None, dtype=None)
    return attributes_of(instance)


def _members_of(module: Any) -> dict[str, object]:
    named = (module.named_modules, module.named_parameters, module.named_buffers)
    return {name: each for members in named for name, each in members(remove_duplicate=False)}


class SettingsAgreement(Agreement):
    """An agreement that looks into functions, classes and modules too, and leaves arrays to the caller."""

    def __init__(self, modules: tuple[Any, Any], are_close: Callable[[Any, Any], bool], rtol: float) -> None:
        super().__init__(rtol=rtol)
        self._are_close = are_close
        # A reference to a module's own member, such as to a parent, adds nothing.
        self._assume_members(*modules)

    def _assume_members(self, one: Any, other: Any) -> None:
        ours, theirs = _members_of(one), _members_of(other)
        for name in ours.keys() & theirs.keys():
            self.assume(ours[name], theirs[name])

    def _agree(self, one: Any, other: Any) -> bool:
        if is_numeric_data(one) or is_numeric_data(other):
            return self._are_close(one, other)
        if MODULE.recognises(one) and MODULE.recognises(other):
            ours, theirs = (unsaved_buffers(side, ()) | state_of(side) for side in (one, other))
            if not self.holds(ours, theirs):
                return False
            self._assume_members(one, other)
            return self.holds(settings_of(one), settings_of(other))
        if type(one) is type(other):
            if OBJECT.recognises(one):
                ours, theirs = (_telling(_state_of_object(side)) for side in (one, other))
                # Two objects without attributes may be two markers.
                return (bool(ours or callable(one)) and self.holds(ours, theirs)) or are_plainly_equal(
                    one, other
                )
            if (makings := _makings_of(one)) is not None:
                return self.holds(makings, _makings_of(other))
        return super()._agree(one, other)


def _makings_of(value: Any) -> object:
    """What decides how a function, a class or a built-in object behaves; None if its own `==` knows."""
    if isinstance(value, FunctionType):
        used = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
        return value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value), used
    if isinstance(value, CodeType):
        arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        return value.co_code, value.co_consts, value.co_names, arguments
    if isinstance(value, type):
        # Such as the class that torch makes anew for each graph and each parametrized module.
        members = {
            name: each
            for name, each in vars(value).items()
            if callable(each) or not name.startswith(("__", "_abc_"))
        }
        return value.__qualname__, value.__bases__, members
    if type(value) in loaded_types("torch", "ScriptObject"):
        return [value.__getstate__()]
    if isinstance(value, CellType):
        return [value.cell_contents]
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, weakref.ref):
        return [value()]
    if compares_by_identity(type(value)) and type(value) is not object and not isinstance(value, Enum):
        # What a copy is made from. A string is only the name of a global.
        recipe = value.__reduce_ex__(4)
        return None if isinstance(recipe, str) else recipe
    return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
