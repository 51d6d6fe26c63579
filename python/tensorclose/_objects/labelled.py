"""The objects of pandas and xarray, and astropy's tables, taken apart into labels and values."""

from __future__ import annotations

import datetime
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorclose._base.containers import ASTROPY_CLASSES, LABELLED, QUANTITY, XARRAY_CLASSES, foreign_kind
from tensorclose._base.libraries import is_among, is_ndarray, loaded_types
from tensorclose._objects.cells import Cells
from tensorclose._objects.labels import unit_in_attrs, unit_of
from tensorclose._objects.quantities import Amount, without_astropy_mask

# The keys of labels in a path. They have brackets, since a column may well be called "index".
INDEX, COLUMNS, DIMS, COORDS = "(index)", "(columns)", "(dims)", "(coords)"


@dataclass(frozen=True, eq=False)
class Parts:
    """A labelled object, or one of its labels or members."""

    # Two objects can be compared if this is the same.
    kind: str
    # `Cells`, or another library's array. They stand at the object's own path.
    values: object = None
    # The columns, the variables or the levels of an index, each at the path of its key.
    members: Mapping[Any, object] = field(default_factory=dict)
    has_order: bool = False
    # What must be equal whatever the tolerance.
    labels: Mapping[str, object] = field(default_factory=dict)
    # The names of the levels of an index, with None for one that has none.
    names: tuple[object, ...] = ()
    # A unit that is only text, so that nothing can convert it.
    unit: str | None = None
    # The same from `attrs`, which arithmetic often drops. It counts only if both sides have one.
    noted_unit: str | None = None

    @property
    def keys(self) -> list[Any]:
        """The names of the columns or variables. An object with values at its own path has none."""
        return list(self.members) if self.values is None else []


@dataclass(frozen=True)
class Repeat:
    """The key of a column whose name an earlier one has too."""

    name: object
    number: int

    def __repr__(self) -> str:
        return f"{self.name} ({self.number})"


def parts_of(value: Any) -> Parts:
    if is_among(type(value), ASTROPY_CLASSES):
        return _of_astropy(value)
    is_xarray = is_among(type(value), XARRAY_CLASSES)
    return replace(_of_xarray(value) if is_xarray else _of_pandas(value), noted_unit=unit_in_attrs(value))


def _of_pandas(value: Any) -> Parts:
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.DataFrame):
        columns = _by_unique_key((name, _pandas_column(column)) for name, column in value.items())
        labels = {INDEX: _of_pandas(value.index), COLUMNS: Parts("names", names=tuple(value.columns.names))}
        return Parts("data frame", members=columns, has_order=True, labels=labels)
    if isinstance(value, pandas.Series):
        return Parts("series", _pandas_column(value), labels={INDEX: _of_pandas(value.index)})
    if not isinstance(value, pandas.Index):
        return Parts("pandas array", _pandas_cells(value))
    levels = [_pandas_cells(value.get_level_values(level)) for level in range(value.nlevels)]
    if len(levels) == 1:
        return Parts("index", levels[0], names=tuple(value.names))
    return Parts("index", members=dict(enumerate(levels)), names=tuple(value.names))


def _pandas_column(series: Any) -> object:
    """The cells of a Series. One that was made from a quantity still holds that, with its unit."""
    cells = _pandas_cells(series)
    unit = unit_of(series.values) if isinstance(series.dtype, np.dtype) else None
    return cells if unit is None else Parts("column with a unit", cells, unit=unit)


def _pandas_cells(column: Any) -> Cells:
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype | pandas.SparseDtype) and dtype.kind != "O":
        return Cells.of(np.asarray(column))
    missing = np.asarray(pandas.isna(column))
    if isinstance(dtype, pandas.CategoricalDtype):
        known = _pandas_cells(dtype.categories)
        # The code of a gap is -1, and so takes the filler at the end.
        choices = np.concatenate([known.values, np.zeros(1, known.values.dtype)])
        cells = Cells.of(choices[pandas.Categorical(column).codes], missing)
        return replace(
            cells, zone=known.zone, categories=tuple(dtype.categories), is_ordered=bool(dtype.ordered)
        )
    # pandas' times with a zone, and Arrow's with or without one.
    if hasattr(getattr(dtype, "pyarrow_dtype", dtype), "tz"):
        times = pandas.DatetimeIndex(column)
        if times.tz is None:
            return Cells.of(times.to_numpy())
        return replace(Cells.of(times.tz_convert(None).to_numpy()), zone=_name_of_zone(times.tz))
    if dtype.kind == "m" and hasattr(dtype, "pyarrow_dtype"):
        return Cells.of(pandas.TimedeltaIndex(column).to_numpy())
    if (plain := getattr(dtype, "numpy_dtype", None)) is not None and plain.kind in "biufc":
        return Cells.of(column.to_numpy(plain, na_value=plain.type(0).item()), missing)
    if isinstance(dtype, np.dtype | pandas.StringDtype):
        return Cells.of(np.asarray(column, object), missing)
    # One by one, since a conversion of the whole may drop what an extension type adds, such as a unit.
    return Cells.of(np.fromiter(column, object, len(column)), missing)


def _name_of_zone(zone: datetime.tzinfo) -> str:
    """One name for a time zone, whichever library it is from. dateutil's is the path of a file."""
    offset = zone.utcoffset(None)
    return re.sub(r".*zoneinfo/(.*)'\)", r"\1", str(zone if offset is None else datetime.timezone(offset)))


def _by_unique_key(columns: Iterable[tuple[object, object]]) -> dict[object, object]:
    keyed, counts = {}, Counter[object]()
    for name, column in columns:
        counts[key := _without_nan(name)] += 1
        keyed[key if counts[key] == 1 else Repeat(key, counts[key])] = column
    return keyed


def _without_nan(name: object) -> object:
    """The name with None for whatever is missing, since no dict finds a NaN again."""
    if isinstance(name, tuple):
        return tuple(map(_without_nan, name))
    return None if sys.modules["pandas"].isna(name) is True else name


def _of_xarray(value: Any) -> Parts:
    xarray = sys.modules["xarray"]
    if isinstance(value, xarray.Variable):
        return _of_variable(value)
    coords = {
        COORDS: Parts(
            "coordinates",
            members={name: _of_coordinate(each.variable) for name, each in value.coords.items()},
        )
    }
    if isinstance(value, xarray.DataArray):
        variable = _of_variable(value.variable)
        return replace(variable, kind="data array", labels={**variable.labels, **coords})
    members = {name: _of_variable(each.variable) for name, each in value.data_vars.items()}
    if isinstance(value, xarray.Dataset):
        return Parts("dataset", members=members, labels=coords)
    children = {name: parts_of(child) for name, child in value.children.items()}
    return Parts("data tree", members=members | children, labels=coords)


def _of_variable(variable: Any) -> Parts:
    data = (variable if variable.chunks is None else variable.compute()).data
    if isinstance(data, loaded_types("pandas.api.extensions", "ExtensionArray")):
        data = _pandas_cells(data)
    elif type(data) is np.ndarray:
        data = Cells.of(data, np.asarray(sys.modules["pandas"].isna(data)) if data.dtype == object else None)
    dims = Cells.of(np.fromiter(variable.dims, object, variable.ndim))
    return Parts("variable", data, labels={DIMS: dims}, noted_unit=unit_in_attrs(variable))


def _of_coordinate(variable: Any) -> Parts:
    """A variable whose values are cells, whichever library holds them, so that no tolerance reaches them."""
    parts = _of_variable(variable)
    if foreign_kind(parts.values) is QUANTITY:
        amount = Amount.of(parts.values)
        return replace(parts, values=Cells.of(amount.magnitude), unit=str(amount.unit))
    if isinstance(parts.values, Cells):
        return parts
    return replace(parts, values=Cells.of(variable.to_numpy()), unit=unit_of(parts.values))


def _of_astropy(value: Any) -> Parts:
    if not is_ndarray(value):
        columns = {name: _astropy_column(column) for name, column in value.columns.items()}
        return Parts("astropy table", members=columns, has_order=True)
    return Parts("astropy column", _astropy_column(value))


def _astropy_column(column: Any) -> object:
    if not (is_ndarray(column) and LABELLED.recognises(column)):
        return column
    cells = Cells.of(without_astropy_mask(column.data))
    if column.unit is None:
        return cells
    if not cells.are_numbers:
        return Parts("column with a unit", cells, unit=str(column.unit))
    return Amount(cells.as_array(), column.unit)
