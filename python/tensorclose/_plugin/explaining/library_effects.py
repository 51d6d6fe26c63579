"""What a call into Python's library, pytest or an array library may change."""

from __future__ import annotations

import ast
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.operands import is_plain_array
from tensorclose._plugin.explaining.scope import CONTAINERS, LOST, Changes
from tensorclose._plugin.origins import home_of, is_runner

# NumPy's names for writing into an array. torch's end in an underscore, but for `backward`.
_WRITERS = frozenset(
    {"at", "backward", "byteswap", "copyto", "fill", "fill_diagonal", "itemset", "nditer", "partition"}
    | {"place", "put", "put_along_axis", "putmask", "readinto", "resize", "setfield", "shuffle", "sort"}
)
_WRITING_KEYWORDS = ("out", "inplace", "copy")
# These run code that the call does not show.
_DISPATCHERS = frozenset(
    {"closing", "doCleanups", "eval", "exec", "next", "send"}
    | {"ExitStack", "AsyncExitStack", "_GeneratorContextManager", "__exit__"}
)
# Among these are the modules that can unmap an array's memory, after which a read would crash.
_UNSAFE_MODULES = (
    *("_operator", "ctypes", "mmap", "multiprocessing", "threading"),
    *("torch.distributed", "torch.nn.utils", "torch.optim"),
)
_BINDERS = ("setattr", "delattr", "reload")
_BINDING_MODULES = ("unittest.mock", "_pytest.monkeypatch")
_READING_METHODS = ("copy", "count", "get", "index", "items", "keys", "values")
# Of a torch module, a generator and a hook's handle. Any other method may change a parameter.
_HARMLESS_METHODS = ("eval", "manual_seed", "remove", "train")


def add_function(changes: Changes, function: Any, receiver: object = LOST) -> None:
    """Add what a library's function, class or method does, whatever its arguments."""
    home, name = home_of(function), getattr(function, "__name__", None)
    if home.startswith(_BINDING_MODULES) or name in _BINDERS:
        changes.bindings = True
    elif is_runner(home):
        return
    elif type(receiver) in CONTAINERS:
        changes.bindings |= name not in _READING_METHODS
    elif home.startswith("torch") and receiver is not LOST and not is_plain_array(receiver):
        if name not in _HARMLESS_METHODS and not home.startswith("torch.testing"):
            changes.assume_anything()
    elif (
        name is None
        or name in _WRITERS | _DISPATCHERS
        or is_in_place(name)
        or home.startswith(_UNSAFE_MODULES)
    ):
        changes.assume_anything()


def add_arguments(changes: Changes, call: ast.Call, callee: Any) -> None:
    """Add what shows in the arguments: an array to write into, or the name that a patch binds."""
    has_output = type(callee) in loaded_types("numpy", "ufunc") and len(call.args) > callee.nin
    if has_output or any(keyword.arg in _WRITING_KEYWORDS for keyword in call.keywords):
        changes.values = True
    if callee is setattr or home_of(callee).startswith(_BINDING_MODULES):
        texts = [node.value for node in ast.walk(call) if isinstance(node, ast.Constant)]
        changes.names.update(text.rpartition(".")[2] for text in texts if isinstance(text, str))


def is_in_place(name: str) -> bool:
    """Whether a name is like `mul_`, `__imul__` or `__setitem__`."""
    if name.startswith("__"):
        return name.startswith(("__i", "__set")) and name not in ("__init__", "__iter__")
    return name.endswith("_")


def only_reads(method: str) -> bool:
    """Whether this names a method of arrays, strings or containers that leaves them as they are."""
    kinds = (str, *loaded_types("torch", "Tensor"), *loaded_types("numpy", "ndarray"))
    is_known = method in _READING_METHODS or any(hasattr(kind, method) for kind in kinds)
    return is_known and method not in _WRITERS
