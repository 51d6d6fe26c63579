"""The storage check, which refuses tensors without readable data. torch's operators would crash on them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tensorclose import _native
from tensorclose._arrays.kinds import dtype_of, layout_of
from tensorclose._arrays.sparse import SPARSE_LAYOUTS, stored_tensors
from tensorclose._base.contents import tensors_reachable_from
from tensorclose._base.errors import ErrorMeta
from tensorclose._base.libraries import is_tensor, torch_is_loaded
from tensorclose._base.paths import KeyPath
from tensorclose._base.torch_release import require_supported_torch

if TYPE_CHECKING:
    import torch


def check_storages_in(container: object, path: KeyPath) -> None:
    """Check every tensor inside a value, before it is printed or compared with `==`: both read them."""
    for tensor in tensors_reachable_from(container) if torch_is_loaded() else ():
        check_storage(tensor, path)


def storage_failure_in(container: object, path: KeyPath) -> ErrorMeta | None:
    try:
        check_storages_in(container, path)
    except ErrorMeta as failure:
        return failure.detached()
    return None


def check_storage(value: object, path: KeyPath = (), outer: tuple[int, ...] = ()) -> None:
    """Raise an `ErrorMeta` if the value is a tensor whose elements do not all lie in its storage."""
    # A tensor that Rust agrees to read has passed the same check there, which is the quicker one.
    if not is_tensor(value) or _native.Array.from_tensor(value):
        return
    require_supported_torch()
    import torch

    if torch.nn.parameter.is_lazy(value):
        raise ErrorMeta(ValueError, "The tensor is uninitialized: its lazy module has not run yet.", id=path)
    # A subclass or a mode could refuse these questions, or answer them for another tensor.
    with getattr(torch._C, "DisableTorchFunction", contextlib.nullcontext)():
        inner = list(_inner_tensors(value))
        needed, held = _bytes_needed_and_held(value)
        is_fatal_to_dequantize = value.dtype is torch.qint32 and "float" in str(value.qscheme())
    if is_fatal_to_dequantize:
        raise ErrorMeta(ValueError, "torch cannot dequantize qint32 with floats as zero points.", id=path)
    if held < needed:
        problem = (
            "The storage of a tensor has been "
            f"{'shrunk' if held else 'freed'}: it holds {held} bytes, and the tensor needs {needed}."
        )
        raise ErrorMeta(ValueError, problem, id=path)
    for tensor in inner:
        if id(tensor) not in (*outer, id(value)):
            check_storage(tensor, path, (*outer, id(value)))


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether the tensor's class implements the operators itself."""
    import torch

    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def is_transformed(tensor: torch.Tensor) -> bool:
    """Whether `torch.func.vmap`, `grad` or their like have wrapped the tensor around another."""
    import torch

    # `torch.func.debug_unwrap` is the public way to ask, but torch 2.6 lacks it.
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def components_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    """What a sparse or quantized tensor keeps in other storages than its own."""
    if tensor.is_quantized and "channel" in str(tensor.qscheme()):
        return [tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()]
    return list(stored_tensors(tensor).values()) if layout_of(tensor) in SPARSE_LAYOUTS else []


def _inner_tensors(tensor: Any) -> Iterable[torch.Tensor]:
    """The tensors that hold the data of one that has none of its own."""
    import torch

    if is_wrapper(tensor):
        flatten = getattr(tensor, "__tensor_flatten__", None)
        attributes = [getattr(tensor, name) for name in flatten()[0]] if flatten else vars(tensor).values()
        return [inner for inner in attributes if is_tensor(inner)]
    if components := components_of(tensor):
        return components
    return [torch._C._functorch.get_unwrapped(tensor)] if is_transformed(tensor) else ()


def _bytes_needed_and_held(tensor: torch.Tensor) -> tuple[int, int]:
    if tensor.is_meta or layout_of(tensor) != "strided" or tensor.numel() == 0:
        return 0, 0
    try:
        held = tensor.untyped_storage().nbytes()
    except RuntimeError:
        # Some devices keep their data elsewhere.
        return 0, 0
    if tensor.is_nested:
        tables = (
            tensor._nested_tensor_size(),
            tensor._nested_tensor_strides(),
            tensor._nested_tensor_storage_offsets(),
        )
        elements = max(map(reach, *(table.tolist() for table in tables)))
    else:
        elements = reach(tensor.shape, tensor.stride(), tensor.storage_offset())
    return -(-elements * tensor.element_size() // dtype_of(tensor).values_per_byte), held


def reach(shape: Sequence[int], strides: Sequence[int], offset: Any) -> int:
    """How many elements a storage must have, for the last one of a view to lie in it."""
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else int(last) + 1
