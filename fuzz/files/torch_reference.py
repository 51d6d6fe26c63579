"""`torch.load`, with an unpickler that knows only a few harmless globals."""

import collections
import pickle
import types

import numpy as np
import torch

from tensorclose._base.paths import UNNAMED


def _latin1(text, encoding):
    return text.encode({"latin1": "latin1"}[encoding])


_REBUILT = ["tensor", "tensor_v2", "tensor_v3", "parameter", "sparse_tensor", "qtensor"]
_FUNCTIONS = {
    **{("torch._utils", f"_rebuild_{name}"): getattr(torch._utils, f"_rebuild_{name}") for name in _REBUILT},
    ("torch.serialization", "_get_layout"): torch.serialization._get_layout,
    ("torch", "Size"): lambda sizes: tuple(torch.Size(sizes)),
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("_codecs", "encode"): _latin1,
    **{
        (module, cls.__name__): cls
        for module in ("builtins", "__builtin__")
        for cls in (set, frozenset, complex)
    },
}
_CONSTANTS = {
    ("torch", name): value
    for name, value in vars(torch).items()
    if type(value) in (torch.dtype, torch.qscheme)
}


# Python's own, and not C's, which allocates its memo up to any slot that a pickle names.
class RestrictedUnpickler(pickle._Unpickler):
    def find_class(self, module, name):
        if function := _FUNCTIONS.get((module, name)):
            # A new one each time, since a pickle can set its attributes.
            return lambda *arguments: function(*arguments)
        return _CONSTANTS[module, name]


_RESTRICTED = types.SimpleNamespace(
    __name__="restricted",
    Unpickler=RestrictedUnpickler,
    load=lambda file, **options: RestrictedUnpickler(file, **options).load(),
)


def read_by_torch(path):
    with torch.sparse.check_sparse_tensor_invariants():
        return dict(leaves_in(torch.load(path, "cpu", pickle_module=_RESTRICTED, weights_only=False)))


def leaves_in(value, path=()):
    """The dotted names and values. It raises for what the docs give another form, such as an attribute."""
    if (_holds_tensors(value) and type(value) in (list, tuple)) or isinstance(value, dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_in(item, (*path, str(key)))
    else:
        yield ".".join(path) if path else UNNAMED, value


def _holds_tensors(value):
    """Whether there is a tensor in the value. It raises NotImplementedError if a part is not plain."""
    if getattr(value, "__dict__", {}).keys() - {"_metadata"}:
        raise NotImplementedError
    if isinstance(value, dict | set | frozenset) and not all(map(_is_name, value)):
        raise NotImplementedError
    if isinstance(value, dict | list | tuple):
        return any([*map(_holds_tensors, value.values() if isinstance(value, dict) else value)])
    if isinstance(value, torch.Tensor | np.ndarray):
        return True
    if value is None or isinstance(value, int | float | complex | str | bytes | bytearray | set | frozenset):
        return False
    raise NotImplementedError


def _is_name(key):
    return key is None or type(key) in (str, bytes, bool, float) or (type(key) is int and abs(key) < 2**60)
