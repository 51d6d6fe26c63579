"""The leaves of one side of a comparison, under the names by which they are paired and shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorclose._base.lazy import LazyTensor
from tensorclose._base.named import Named
from tensorclose._base.paths import UNNAMED
from tensorclose._base.text import printable
from tensorclose._checkpoints.checkpoint import Checkpoint
from tensorclose._checkpoints.components import Component
from tensorclose._checkpoints.trouble import Trouble

# The small constants of a graph are tensors like any other, where other asides are notes on the tensors.
_LISTS_ITS_ASIDES = "onnx"


def leaves_of(components: Sequence[Component], stripped: Sequence[str] = ()) -> dict[str, Named]:
    """The leaves of all components. `stripped` has prefixes to remove from the names inside each."""
    leaves: dict[str, Named] = {}
    origins: dict[str, str] = {}
    for component in components:
        for own_name, leaf in _leaves_of(component):
            name = component.prefix + _without(stripped, _name_for(own_name, component))
            if name in leaves:
                problem = f"{origins[name]} and {own_name} have the same name"
                raise Trouble(
                    component.checkpoint.files[0], "without the prefix, " * bool(stripped) + problem
                )
            leaves[name], origins[name] = leaf._replace(path=(name,)), own_name
    return leaves


def _without(prefixes: Sequence[str], name: str) -> str:
    for prefix in prefixes:
        name = name.removeprefix(prefix)
    return name


def _name_for(name: str, component: Component) -> str:
    """The name itself or, for a lone array, that of the only tensor on the other side."""
    if name == UNNAMED and len(component.checkpoint.values) == 1 and component.counterpart:
        names = component.counterpart.tensor_names()
        return names[0] if len(names) == 1 else name
    return name


def _leaves_of(component: Component) -> Iterator[tuple[str, Named]]:
    prefix, checkpoint, counterpart, is_optional = component
    file = _file_name(checkpoint)
    plain = Named((), None, checkpoint.format, stored_once_in="" if checkpoint.records_ties else file)
    lacks_room = counterpart and checkpoint.holds_metadata and not counterpart.holds_metadata
    is_dispensable = prefix and not counterpart and not checkpoint.tensor_names()
    for name, value in checkpoint.values.items():
        leaf = plain._replace(
            value=value, tie=(prefix, checkpoint.ties[name]) if name in checkpoint.ties else None
        )
        if is_optional:
            leaf = leaf._replace(reason_to_leave_out=f"{file} is another variant", is_listed=False)
        elif name in checkpoint.asides:
            leaf = leaf._replace(
                reason_to_leave_out=f"they are details of {file} that the other side does not record",
                is_required_in_same_format=checkpoint.asides[name],
                is_listed=checkpoint.format == _LISTS_ITS_ASIDES,
            )
        elif counterpart and lacks_room and not isinstance(value, LazyTensor):
            leaf = leaf._replace(reason_to_leave_out=f"{_file_name(counterpart)} can hold only tensors")
        elif is_dispensable:
            leaf = leaf._replace(reason_to_leave_out=f"{file} has no tensor")
        yield name, leaf
    # Metadata may name a tensor by chance, so such a name counts only if the other side has it too.
    excuse = f"only the metadata of {file} has them, as other names of its tensors"
    for name, first in checkpoint.ties.items():
        if name not in checkpoint.values:
            yield (
                name,
                plain._replace(
                    value=checkpoint.values[first],
                    tie=(prefix, first),
                    reason_to_leave_out=excuse,
                    is_listed=False,
                ),
            )


def _file_name(checkpoint: Checkpoint) -> str:
    return printable(checkpoint.files[0].name)
