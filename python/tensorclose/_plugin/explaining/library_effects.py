"""What a call into Python's library, pytest or an array library may change."""

from __future__ import annotations

import ast
import re
from types import BuiltinFunctionType
from typing import Any

from tensorclose._base.libraries import loaded_types
from tensorclose._plugin.explaining.attributes import LOST
from tensorclose._plugin.explaining.changes import MUTABLE_BUILTINS, Changes
from tensorclose._plugin.explaining.operands import is_immutable, is_plain_array
from tensorclose._plugin.explaining.scope import Scope
from tensorclose._plugin.origins import home_of, is_library, is_runner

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
UNSAFE_MODULES = (
    *("_operator", "ctypes", "mmap", "multiprocessing", "threading"),
    *("torch.distributed", "torch.nn.utils", "torch.optim"),
)
_BINDERS = ("setattr", "delattr", "reload")
_BINDING_MODULES = ("unittest.mock", "_pytest.monkeypatch")
# The functions that bind one attribute, and the place of the argument that names it.
_BIND_ONE_NAME = {
    ("builtins", "setattr"): 1,
    ("builtins", "delattr"): 1,
    ("unittest.mock", "patch"): 0,
    ("unittest.mock", "_patch_object"): 1,
}
# These return nothing, and are called for a setting, a file or an exception.
_LEAVES_ITS_ARGUMENTS = re.compile(r"_?(set_|use_|save|assert_)|.*seed")
_READING_METHODS = ("copy", "count", "get", "index", "items", "keys", "values")
# Of a torch module, a generator and a hook's handle. Any other method may change a parameter.
_HARMLESS_METHODS = ("eval", "manual_seed", "remove", "train")


def add_function(changes: Changes, function: Any, receiver: object = LOST) -> None:
    """Add what a library's function, class or method does, whatever its arguments."""
    home, name = home_of(function), getattr(function, "__name__", None)
    changes.may_write_files = True
    if home.startswith(_BINDING_MODULES) or name in _BINDERS:
        changes.may_rebind = True
    elif is_runner(home):
        return
    elif type(receiver) in MUTABLE_BUILTINS:
        changes.may_rebind |= name not in _READING_METHODS
    elif home.startswith("torch") and receiver is not LOST and not is_plain_array(receiver):
        if name not in _HARMLESS_METHODS and not home.startswith("torch.testing"):
            changes.assume_anything()
    elif (
        name is None
        or name in _WRITERS | _DISPATCHERS
        or is_in_place(name)
        or home.startswith(UNSAFE_MODULES)
    ):
        changes.assume_anything()


def add_arguments(changes: Changes, call: ast.Call, callee: Any) -> None:
    """Add what shows in the arguments: an array to write into, or the name that a patch binds."""
    has_output = type(callee) in loaded_types("numpy", "ufunc") and len(call.args) > callee.nin
    if has_output or any(keyword.arg in _WRITING_KEYWORDS for keyword in call.keywords):
        changes.may_write_arrays = True
    if home_of(callee).startswith(_BINDING_MODULES):
        add_names_in(changes, call)


def add_names_in(changes: Changes, code: ast.AST) -> None:
    """Take each string in some code for the target of a patch."""
    texts = [node.value for node in ast.walk(code) if isinstance(node, ast.Constant)]
    changes.add_attributes(text.rpartition(".")[2] for text in texts if isinstance(text, str))


def patched_names(call: ast.Call, scope: Scope) -> list[str] | None:
    """All the attributes that a patch or a `setattr` binds, or None for any call of which that is unknown."""
    callee, arguments = scope.object(call.func), [scope.object(argument) for argument in call.args]
    if not is_library(home := home_of(callee)):
        return None
    function = home, str(getattr(callee, "__name__", None))
    if function == ("unittest.mock", "_patch_dict"):
        return [] if arguments and is_environment(arguments[0]) else None
    place = _BIND_ONE_NAME.get(function, len(arguments))
    target = arguments[place] if place < len(arguments) else LOST
    return [target.rpartition(".")[2]] if type(target) is str else None


def is_environment(container: object) -> bool:
    """Whether this is `os.environ`, which holds no operand, or its name as `patch.dict` takes it."""
    return container == "os.environ" if type(container) is str else home_of(container) == "os"


def add_dropped_result(changes: Changes, call: ast.Call, scope: Scope) -> None:
    """A call whose result is dropped is there for its effect, as in `np.clip(a, 0, 1, a)`."""
    callee = scope.object(call.func)
    if callee is LOST:
        changes.assume_anything()
    elif home_of(callee).partition(".")[0] in ("numpy", "torch") and not _LEAVES_ITS_ARGUMENTS.match(
        getattr(callee, "__name__", "")
    ):
        arguments = (*call.args, *(keyword.value for keyword in call.keywords))
        changes.may_write_arrays |= not all(is_immutable(scope.object(each)) for each in arguments)


def is_in_place(name: str) -> bool:
    """Whether a name is like `mul_`, `__imul__` or `__setitem__`."""
    if name.startswith("__"):
        return name.startswith(("__i", "__set")) and name not in ("__init__", "__iter__")
    return name.endswith("_")


def only_reads(method: str, owner: ast.expr, scope: Scope) -> bool:
    """Whether this names a method of arrays, strings or containers that leaves them as they are."""
    # A tensor's `half` makes a copy, but a module's casts its parameters.
    if any(hasattr(kind, method) for kind in loaded_types("torch.nn", "Module")) and not _is_array(
        owner, scope
    ):
        return False
    kinds = (str, *loaded_types("torch", "Tensor"), *loaded_types("numpy", "ndarray"))
    is_known = method in _READING_METHODS or any(hasattr(kind, method) for kind in kinds)
    return is_known and method not in _WRITERS


def _is_array(node: ast.expr, scope: Scope) -> bool:
    """Whether an expression is arithmetic, an array, or what a function such as `torch.abs` makes."""
    match node:
        case ast.BinOp() | ast.UnaryOp() | ast.Compare():
            return True
        case ast.Call(callee) if type(function := scope.object(callee)) is BuiltinFunctionType:
            return home_of(function).startswith("torch")
        case ast.Call(ast.Attribute(owner)) | ast.Subscript(owner) if _is_array(owner, scope):
            return True
    return is_plain_array(scope.object(node))
