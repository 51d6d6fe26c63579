"""Nested tensors, jagged and strided, which are compared by their components."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tensorclose._arrays.kinds import Part, is_nested, layout_of

if TYPE_CHECKING:
    import torch


def comparable_shapes(actual: Any, expected: Any) -> tuple[object, object]:
    """Two values that are equal if the shapes match, and otherwise are what the message shows."""
    arrays = (actual, expected)
    if any(is_nested(array) and layout_of(array) == "strided" for array in arrays):
        return _component_shapes(actual), _component_shapes(expected)
    # A ragged size is a symbol, which differs between tensors that were built apart.
    apart = actual.shape != expected.shape and all(is_nested(array) and not array.is_meta for array in arrays)
    if (
        apart
        and _component_shapes(actual) == _component_shapes(expected)
        and _fixed(actual) == _fixed(expected)
    ):
        return None, None
    return actual.shape, expected.shape


def comparable_strides(actual: Any, expected: Any) -> tuple[object, object]:
    return [item.stride() for item in _components(actual)], [item.stride() for item in _components(expected)]


def nested_parts(actual: Any, expected: Any) -> Iterator[Part]:
    if layout_of(actual) == layout_of(expected) == "jagged" and _ragged_dim(actual) == _ragged_dim(expected):
        spans = _spans(actual)
        if spans == _spans(expected) and actual.values().shape == expected.values().shape:
            # Packed alike, so one comparison covers all components, with the message that torch gives.
            yield Part(_values_without_gaps(actual, spans), _values_without_gaps(expected, spans))
            return
    for number, (one, other) in enumerate(zip(_components(actual), _components(expected), strict=True)):
        yield Part(one, other, f"The components {number} of the nested tensors")


def packed(nested: Any) -> torch.Tensor:
    """A copy of all components, one after the other."""
    import torch

    components = [component.detach().reshape(-1) for component in _components(nested)]
    return torch.cat(components) if components else torch.empty(0, dtype=nested.dtype, device=nested.device)


def _components(nested: Any) -> Sequence[torch.Tensor]:
    if layout_of(nested) == "strided":
        return list(nested.unbind())
    # `unbind` refuses values that go on after the last component.
    values, dim = nested.values(), _ragged_dim(nested)
    return [values.narrow(dim, start, end - start) for start, end in _spans(nested)]


def _component_shapes(array: Any) -> object:
    return [tuple(item.shape) for item in _components(array)] if is_nested(array) else array.shape


def _fixed(jagged: torch.Tensor) -> object:
    """What a tensor without components still says about their shape."""
    return None if jagged.size(0) else [size for size in jagged.shape if isinstance(size, int)]


def _ragged_dim(jagged: torch.Tensor) -> int:
    """The dimension of `values()` along which the components are packed."""
    return next(dim for dim, size in enumerate(jagged.shape[1:]) if not isinstance(size, int))


def _spans(jagged: Any) -> list[tuple[int, int]]:
    starts, lengths = jagged.offsets(), jagged.lengths()
    ends = starts[1:] if lengths is None else starts[:-1] + lengths
    return list(zip(starts[:-1].tolist(), ends.tolist(), strict=True))


def _values_without_gaps(jagged: Any, spans: list[tuple[int, int]]) -> torch.Tensor:
    """The packed values, with zeros for whatever belongs to no component."""
    values: torch.Tensor = jagged.values().detach()
    dim = _ragged_dim(jagged)
    if [0, *(end for _, end in spans)] == [*(start for start, _ in spans), values.shape[dim]]:
        return values
    kept = values.new_zeros(values.shape)
    for start, end in spans:
        kept.narrow(dim, start, end - start).copy_(values.narrow(dim, start, end - start))
    return kept
