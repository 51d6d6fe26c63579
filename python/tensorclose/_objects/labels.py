"""The units and labels of an array whose library is not known, found by their usual names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from tensorclose._base.classes import attributes_of
from tensorclose._base.containers import LABELLED, foreign_kind
from tensorclose._base.contents import everything_in
from tensorclose._base.lazy import LazyTensor
from tensorclose._base.libraries import is_among, is_array, is_ndarray, is_tensor, loaded_types

UNITS = ("unit", "units", "_unit", "_units")
_LABELS = ("dims", "coords", "axes", "index", "columns", "labels", "names", "schema", "mask")
_NO_UNIT = ("", "dimensionless")
_BOOKKEEPING = re.compile(
    r"_(.*_)?(cached?|memo|lock)(_.*)?|_+(id|uu?id|hash|version|(created|modified)(_at)?)"
)
# These are just their elements. Their attributes say where those are kept, or how they are computed.
_BARE = {
    "h5py": ("Dataset",),
    "zarr": ("Array",),
    "dask.array": ("Array",),
    "awkward": ("Array",),
    "jax": ("Array",),
}


def is_unlabelled(value: object) -> bool:
    """Whether a value is sure to have no labels. A subclass of `Tensor` has its say through `isclose`."""
    if is_tensor(value) or isinstance(value, LazyTensor):
        return True
    return type(_unmasked(value)).__module__.partition(".")[0] in ("builtins", "numpy", "jaxlib")


def labels_of(value: object) -> dict[str, object]:
    """What a value has under the names that libraries give to units and labels."""
    if is_unlabelled(value):
        return {}
    value = _unmasked(value)
    labels = {} if is_among(type(value), _BARE) else {name: _attribute(value, name) for name in _LABELS}
    if _is_masked(value):
        # The pair for arrays compares that one.
        del labels["mask"]
    # As text, since the unit of a quantity may be a quantity too.
    units = {name: str(unit) for name in UNITS if (unit := _attribute(value, name)) is not None}
    labels |= {name: unit for name, unit in units.items() if unit not in _NO_UNIT}
    labels["attrs"] = unit_in_attrs(value)
    return {name: each for name, each in labels.items() if _says_something(each)}


def _says_something(label: object) -> bool:
    """False for a method of that name, and for a list of names that are all None."""
    parts = label if isinstance(label, list | tuple) else [label]
    return not (callable(label) or all(part is None for part in parts))


def labels_beside_names_of(value: object) -> dict[str, object]:
    """The labels without the names of a `TensorDict`'s batch dimensions, which a plain dict cannot have."""
    return {name: each for name, each in labels_of(value).items() if name != "names"}


def labels_and_batch_size_of(value: object) -> dict[str, object]:
    """The labels of a container, with the shape that a `TensorDict` has beside those of its items."""
    return labels_of(value) | {"batch_size": _attribute(value, "batch_size")}


def possible_labels_of(value: object) -> dict[str, object]:
    """The labels, and every other attribute that could be one."""
    value = _unmasked(value)
    if is_unlabelled(value) or is_among(type(value), _BARE):
        return labels_of(value)
    # A name counts no more than that of a Series does.
    left_out = {"name", *UNITS, *_inherited_from_numpy(value)}
    attributes = attributes_of(value).items()
    kept = {name: each for name, each in attributes if not (name in left_out or is_bookkeeping(name))}
    is_producer = is_array(value) and not is_ndarray(value)
    return (_beside_memory(kept) if is_producer else kept) | labels_of(value)


def _beside_memory(attributes: dict[str, object]) -> dict[str, object]:
    """Those attributes of a DLPack producer that do not say where its memory is, or how it is exported."""
    arrays = sum(map(is_array, attributes.values()))
    return {
        name: each
        for name, each in attributes.items()
        if isinstance(each, str | float | list | tuple | Enum)
        or (is_array(each) and arrays > 1)
        or foreign_kind(each)
        if not name.startswith("_")
    }


def is_bookkeeping(name: str) -> bool:
    """Whether an attribute's name is that of a private one which differs between equal objects."""
    return bool(_BOOKKEEPING.fullmatch(name))


def unit_of(value: object) -> str | None:
    """The unit of any library's array, as text."""
    labels = labels_of(value)
    return next((str(labels[name]) for name in UNITS if name in labels), None)


def units_in(value: object) -> set[str | None]:
    """The unit of each labelled array or quantity in a value, with None for one that has only labels."""
    held = (each for each in everything_in(value) if foreign_kind(each) or is_array(each))
    return {unit_of(each) for each in held if labels_of(each) or LABELLED.recognises(each)}


def unit_in_attrs(value: object) -> str | None:
    attrs = _attribute(value, "attrs")
    units = (
        [attrs[name] for name in attrs if str(name).lower() in UNITS] if isinstance(attrs, Mapping) else []
    )
    return str(units[0]) if units else None


def _is_masked(value: object) -> bool:
    return isinstance(value, loaded_types("numpy.ma", "MaskedArray"))


def _unmasked(value: Any) -> Any:
    """The array under NumPy's mask, which may be of a class with units."""
    return value.data if type(value) in loaded_types("numpy.ma", "MaskedArray") else value


def _inherited_from_numpy(value: object) -> set[str]:
    """The names of the attributes that a subclass has from one of NumPy's own."""
    if _is_masked(value):
        import numpy as np

        return set(vars(np.ma.MaskedArray([])))
    is_mapped = isinstance(value, loaded_types("numpy", "memmap"))
    return {"filename", "offset", "mode", "_mmap"} if is_mapped else set()


def _attribute(value: object, name: str) -> Any:
    try:
        return getattr(value, name)
    except Exception:
        # A property may raise anything to say that this value has none.
        return None
