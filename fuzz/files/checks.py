"""What must hold for any bytes: they are read rightly, or refused in one line for a foreseen cause."""

import math
import sys
import traceback
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch

from tensorclose import compare
from tensorclose._arrays.host import HostArray
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.named import NamedValues
from tensorclose._checkpoints.components import components_of
from tensorclose._checkpoints.naming import leaves_of
from tensorclose._checkpoints.trouble import Refusal, Trouble

# Larger tensors are read, but not compared. Few bytes can stand for one, if it is expanded or sparse.
_MOST_COMPARED = 1 << 16
# No input excuses these, even where a reader puts every exception in its own words.
_BUGS = (NameError, ImportError, SystemError, MemoryError)


class Find(Exception):
    """An end that is not allowed. The first argument is the same for all inputs that have one cause."""


def check(form, data):
    """Return how the input ended: "trouble", "read", or "agreed" if the reference reader read it too."""
    path = form.write(data)
    with warnings.catch_warnings(action="ignore"):
        with _without_torch() if form.hides_torch else nullcontext():
            try:
                components = components_of(path).components
                leaves = NamedValues(leaves_of(components))
            except Trouble as trouble:
                _check_trouble(trouble)
                return "trouble"
            values = {name: _read(value) for name, value in components[0].checkpoint.values.items()}
        if any(isinstance(value, ErrorMeta) for value in values.values()):
            return "trouble"
        if any(
            math.prod(filter(None, getattr(each, "shape", ()))) > _MOST_COMPARED for each in values.values()
        ):
            return "read"
        if not form.hides_torch and values and not (report := compare(leaves, leaves, equal_nan=True)):
            raise Find("a file differs from itself", str(report))
        if form.reference is None:
            return "read"
        try:
            expected = form.reference(path)
        except NameError:
            raise
        except Exception:
            return "read"
        _check_values(values, expected)
    return "agreed"


@contextmanager
def _without_torch():
    sys.modules["torch"] = None
    try:
        yield
    finally:
        sys.modules["torch"] = torch


def _read(value):
    if not isinstance(value, LazyTensor):
        return value
    try:
        array = value.load()
    except ErrorMeta as trouble:
        _check_trouble(trouble)
        return trouble
    if tuple(array.shape) != value.shape:
        raise Find("a tensor has another shape than was promised", value.shape, array.shape)
    return array


def _check_trouble(trouble):
    line = str(trouble)
    if not line.isprintable():
        raise Find("trouble is not one plain line", line)
    # Any exception becomes trouble. It was foreseen only if a reader has refused the file for it.
    outer, inner = trouble, trouble.__context__
    while inner and isinstance(inner, Refusal | Trouble | ErrorMeta):
        outer, inner = inner, inner.__context__
    is_foreseen = isinstance(outer, Refusal) or (isinstance(inner, OSError) and inner.errno)
    if inner and (isinstance(inner, _BUGS) or not is_foreseen):
        raise Find(f"{type(inner).__name__} in {place_of(inner)} passes for trouble", line) from inner


def place_of(error):
    """The innermost function of tensorclose through which an exception came, as `module.function`."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = [code for code in codes if "tensorclose" in Path(code.co_filename).parts[-5:]]
    code = (ours or codes)[-1]
    return f"{Path(code.co_filename).stem}.{code.co_qualname.partition('.<')[0]}"


def _check_values(values, expected):
    for name, value in expected.items():
        if name not in values:
            raise Find("a value of the reference reader is missing", name, list(values))
        if _described(values[name]) != _described(value):
            raise Find(
                f"a {type(value).__name__} differs from the reference reader's", name, values[name], value
            )


def _described(value):
    """A form of the value in which `==` is exact, and does not depend on the library that holds it."""
    match value:
        case torch.Tensor():
            dense = (value.dequantize() if value.is_quantized else value.detach().to_dense()).resolve_conj()
            name = str(dense.dtype).removeprefix("torch.")
            flat = torch.empty(dense.numel(), dtype=dense.dtype).copy_(dense.resolve_neg().reshape(-1))
            return name, tuple(dense.shape), _elements(flat.view(torch.uint8).numpy().tobytes(), name)
        case HostArray():
            little = value.data.astype(value.data.dtype.newbyteorder("<"))
            return value.dtype, value.shape, _elements(little.tobytes(), value.dtype)
        case np.ndarray():
            return _described(HostArray(value, value.dtype.name))
        case list() | tuple():
            return type(value), [_described(item) for item in value]
        case dict():
            return dict, [(_described(key), _described(item)) for key, item in value.items()]
        case set() | frozenset():
            return set, sorted(map(repr, value))
        case bytearray():
            return repr(bytes(value))
        case int():
            return type(value), value
    return repr(value)


def _elements(data, dtype):
    """The bytes, but for what arithmetic may change: a NaN's payload, a zero's sign, a bool's high bits."""
    if dtype == "bool":
        return [bool(byte) for byte in data]
    if dtype in ("float16", "float32", "float64", "complex64", "complex128"):
        return repr((np.frombuffer(data, dtype) + 0).tolist())
    return data
