"""Records a model's outputs in a form that `save` takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from tensorclose._arrays.storage import check_storage
from tensorclose._base.containers import MAPPING, SEQUENCE, container_of
from tensorclose._base.contents import everything_in
from tensorclose._base.flattener import Flattener
from tensorclose._base.libraries import is_array
from tensorclose._models.copies import SharingCopier, snapshot
from tensorclose._models.inputs import Inputs
from tensorclose._models.layers.calls import ROOT, Call
from tensorclose._models.layers.labels import Model, labelled, outside_compiled_code
from tensorclose._models.layers.patches import uncompiled
from tensorclose._models.layers.placement import PlacedInputs
from tensorclose._models.layers.recordings import FIRST_CALL
from tensorclose._models.layers.rewinding import rewound
from tensorclose._models.layers.running import Visit, run
from tensorclose._models.state import ONE_AT_A_TIME
from tensorclose._options.names import Renaming

__tracebackhide__ = True

_PLAIN_TYPES = (bool, int, float, complex, str, bytes, type(None))


def recorded(module: nn.Module, inputs: Inputs) -> dict[str, Any]:
    models, placed = labelled({"model": module}, Renaming()), PlacedInputs(inputs, {"model": module})
    model = models["model"]
    with ONE_AT_A_TIME:
        outputs = {}
        if model.is_compiled:
            with uncompiled(models), rewound(module):
                outputs = _outputs_of(model, placed.copy_for("model"))
        seen = outside_compiled_code(models)["model"] if model.is_compiled else model
        outputs |= _outputs_of(seen, placed.copy_for("model"))
    names = {each.name for each in model.submodules}
    return {_key_of(call, output, names): output for call, output in outputs.items()}


def _outputs_of(model: Model, inputs: Inputs) -> dict[Call, object]:
    outputs, copier = {}, SharingCopier()

    def keep(visit: Visit) -> Iterator[None]:
        yield
        flattener = Flattener(opens_objects=True)
        # This refuses an output that holds itself.
        list(flattener.leaves(visit.output))
        outputs[visit.call] = snapshot(_as_plain(visit.output, flattener), copier)

    run(model, inputs, [keep])
    return outputs


def _as_plain(value: Any, flattener: Flattener) -> object:
    """The value as tuples, lists and dicts, with the same paths. A leaf that no file holds becomes None."""
    if isinstance(value, torch.Tensor) and value.is_quantized:
        check_storage(value)
        return value.dequantize()
    if not (items := flattener.items_of(value)):
        return value if is_array(value) or all(map(_is_plain, everything_in(value))) else None
    plain = {key: _as_plain(item, flattener) for key, item in items}
    if container_of(value) is SEQUENCE and len(items) == len(value):
        return (tuple if isinstance(value, tuple) else list)(plain.values())
    return plain


def _is_plain(value: object) -> bool:
    is_scalar = type(value) in _PLAIN_TYPES or isinstance(value, np.number | np.bool_)
    return is_scalar or container_of(value) in (SEQUENCE, MAPPING)


def _key_of(call: Call, output: object, submodules: set[str]) -> str:
    """The call's name, with its number if an entry of the output would else read as a submodule."""
    entries = (f"{call.name}.{key}" for key, _ in Flattener(opens_objects=False).items_of(output))
    return call.name + FIRST_CALL * (call != ROOT and any(name in submodules for name in entries))
