"""Read any kind of data frame or array into `Column`s, each when it is first used."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gamkit.arrays import Floats, Indices
from gamkit.errors import DataError, unknown
from gamkit.formula.columns import Column, Kind, RowLabels, mask_or_none, number_column, zone_of
from gamkit.formula.sharing import QUICKER_TO_COPY, copy_if_shared, share
from gamkit.grid.threads import in_parallel

_FEWEST_ROWS_TO_SHARE = 30_000
_OBJECT_DTYPES = {
    "integer": "Int64",
    "floating": "Float64",
    "mixed-integer-float": "Float64",
    "decimal": "Float64",
    "boolean": "boolean",
}


class Table:
    """A pandas, Polars or PyArrow frame, or a mapping of names to arrays."""

    def __init__(self, data: Any) -> None:
        self._source, self._labels, index = _open(data)
        self._positions = {str(label): k for k, label in enumerate(self._labels)}
        self._columns: dict[str, Column] = {}
        self._has_labels = isinstance(index, pd.Index)
        self.rows = RowLabels(index if self._has_labels else pd.RangeIndex(index))
        self._is_mapping = isinstance(self._source, Mapping)
        has_repeats = len(self._positions) < len(self._labels)
        self._reads_arrays = _is_short_frame(self._source) and not has_repeats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._positions)

    def has(self, name: str) -> bool:
        return name in self._positions

    def find(self, name: str) -> str | None:
        """The column that an identifier stands for. Python respells some, such as µ as μ."""
        return name if name in self._positions else self._respelt.get(name)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._column(name)
        return self._columns[name]

    def read_ahead(self, names: Iterable[str]) -> None:
        """Read those of `names` that are long columns, sharing the work between threads."""

        def attempt(name: str) -> None:
            with suppress(DataError):  # It is raised in its turn, when the column is used.
                self._columns[name] = self.read(found[name], name)

        found = {}
        for name in filter(self.has, names if len(self) >= _FEWEST_ROWS_TO_SHARE else ()):
            with suppress(DataError):
                found[name] = self._values(name)
        in_parallel(attempt, list(found))

    def _column(self, name: str) -> Column:
        if self._reads_arrays and name in self._positions:
            array = self._source._get_column_array(self._positions[name])
            if _is_numeric_vector(array):
                return _read_numbers(array.copy(), name, self.rows)
        return self.read(self._values(name), name)

    def _values(self, name: str) -> Any:
        if name not in self._positions:
            raise DataError(unknown("column", name, self.names))
        values = self._source[self._labels[self._positions[name]]]
        if self._is_mapping:
            return values if is_sized(values) else [values] * len(self)
        if isinstance(values, pd.DataFrame) and isinstance(self._source, pd.DataFrame):
            raise DataError(f"The data have {values.shape[1]} columns named {name!r}.")
        return values

    def read(self, values: Any, name: str) -> Column:
        """Read values for these rows. A Series is matched by label, anything else by position."""
        index = self.rows.index
        if self._has_labels and isinstance(values, pd.Series) and not values.index.equals(index):
            if not (values.index.is_unique and index.isin(values.index).all()):
                raise DataError(
                    f"The index of {name} cannot be matched to the data's: labels are repeated or "
                    "absent. Make it a column of the data, or pass an array in the rows' order."
                )
            values = values.reindex(index)
        return read_column(values, name, self.rows)

    def add(self, name: str, values: Any) -> None:
        """Treat values from elsewhere as one more column."""
        self._columns[name], self._positions[name] = self.read(values, name), len(self._labels)
        self._labels.append(name)

    @cached_property
    def _respelt(self) -> dict[str, str]:
        return {unicodedata.normalize("NFKC", name): name for name in self._positions}


class Subset:
    """Some rows of a table; all of them if `positions` is `None`."""

    def __init__(self, table: Table, positions: Indices | None = None) -> None:
        self._table = table
        self._columns: dict[str, Column] = table._columns if positions is None else {}
        self.rows = table.rows if positions is None else RowLabels(table.rows.index, positions)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self.restrict(self._table[name])
        return self._columns[name]

    def restrict(self, column: Column) -> Column:
        """These rows of a column that covers the whole table."""
        positions = self.rows.positions
        return column if positions is None else column.take(positions, self.rows)

    def take(self, rows: Indices) -> Subset:
        positions = self.rows.positions
        return Subset(self._table, rows if positions is None else positions[rows])


def _open(data: Any) -> tuple[Any, list[Any], Any]:
    """Something to look columns up in, their labels, and the index or else the row count."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, pd.Series):
        data = data.to_dict()
    if isinstance(data, pd.DataFrame):
        return data, _listed(data.columns), data.index
    if isinstance(data, Mapping):
        indexes = (values.index for values in data.values() if isinstance(values, pd.Series))
        lengths = [len(values) for values in data.values() if is_sized(values)]
        return data, list(data), next(indexes, max(lengths, default=min(len(data), 1)))

    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        lazy = " Collect a lazy frame first." if isinstance(frame, nw.LazyFrame) else ""
        raise DataError(
            "The data must be a pandas, Polars or PyArrow frame, or a dict of arrays, "
            f"not {type(data).__name__}.{lazy}"
        )
    return frame, list(frame.columns), len(frame)


def _listed(labels: pd.Index) -> list[Any]:
    """Arrow lists the text that it holds several times as fast as pandas does."""
    if isinstance(labels.dtype, pd.StringDtype) and labels.dtype.storage == "pyarrow":
        text = labels.array.__arrow_array__()
        if not text.null_count:
            return list(text.to_pylist())
    return list(labels.tolist())


def _is_short_frame(data: Any) -> bool:
    """Whether this is a pandas frame whose arrays are best read directly.

    Making a Series of each column would be most of the time that it takes to predict a few rows,
    and pandas has no public way round that.
    """
    is_frame = isinstance(data, pd.DataFrame) and hasattr(data, "_get_column_array")
    return is_frame and len(data.index) <= QUICKER_TO_COPY


def is_sized(values: object) -> bool:
    has_length = hasattr(values, "__len__") and not isinstance(values, str | bytes)
    return has_length and getattr(values, "ndim", 1) > 0


def read_column(values: Any, name: str, rows: RowLabels | None = None) -> Column:
    """Normalise `values` into arrays. Long columns of numbers are not copied: see `sharing`."""
    try:
        column = _read(values, name, rows)
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} cannot be read as numbers, dates or levels: {error}") from None
    if len(column.values) != len(column.rows):
        raise DataError(
            f"{name} has {len(column.values):,} values, but there are {len(column.rows):,} rows."
        )
    return column


def as_vector(values: Any, name: str) -> Floats:
    """Read an array-like as a vector of finite floats. Dates become days since 1970."""
    first, *others = as_columns(values, name)
    if others:
        raise DataError(f"{name} must be one column, but it has {len(others) + 1}.")
    return first


def as_columns(values: Any, name: str = "x") -> tuple[Floats, ...]:
    """Read an array-like of shape (n,) or (n, d) as d vectors of finite floats."""
    if isinstance(values, pd.DataFrame) and values.shape[1]:
        return tuple(as_vector(series, str(label)) for label, series in values.items())
    column = read_column(values, name).as_quantity()
    if column.missing is not None:
        row = column.rows[int(np.argmax(column.missing))]
        raise DataError(f"{name} is missing in row {row!r}. Drop the incomplete rows first.")
    floats = column.finite_floats()
    return (copy_if_shared(floats),) if floats.ndim == 1 else tuple(np.ascontiguousarray(floats.T))


def _read(values: Any, name: str, rows: RowLabels | None) -> Column:
    if _is_numeric_vector(values):
        return _read_numbers(values.copy(), name, _numbered(values, rows))
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = pd.Series(values, copy=True)
    if isinstance(values, pd.Series):
        return _read_series(values, name, RowLabels(values.index) if rows is None else rows)
    library = type(values).__module__.partition(".")[0]
    if library in ("polars", "pyarrow", "narwhals") and not hasattr(values, "columns"):
        return _read_arrow_like(values, name, _numbered(values, rows))
    array = _as_array(values)
    rows = _numbered(array, rows)
    if array.ndim > 2 or array.shape[1:] == (0,):
        raise DataError(f"{name} must be a vector or a matrix, but its shape is {array.shape}.")
    if array.ndim == 2:
        return number_column(name, rows, array.astype(np.float64))
    if array.dtype.kind in "fiub":
        return _read_numbers(array.copy(), name, rows)
    return _read_series(pd.Series(array, copy=True), name, rows)


def _is_numeric_vector(values: Any) -> bool:
    return type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub"


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    array = np.asarray(values)
    if array.dtype.kind in "US":  # NumPy would turn the NaN of ["a", nan] into text.
        array = np.asarray(values, dtype=object)
    array = array.reshape(1) if array.ndim == 0 else array
    return array[:, 0] if array.shape[1:] == (1,) else array


def _numbered(values: Any, rows: RowLabels | None) -> RowLabels:
    return RowLabels(pd.RangeIndex(len(values))) if rows is None else rows


def _read_numbers(array: NDArray[Any], name: str, rows: RowLabels) -> Column:
    kind = array.dtype.kind
    if kind == "b":
        return Column(name, rows, "boolean", array)
    if kind == "f" or (array.dtype == np.uint64 and array.max(initial=0) >= 2**63):
        return number_column(name, rows, np.ascontiguousarray(array, float))
    return Column(name, rows, "number", array.astype(np.int64, copy=False))


def _read_series(series: pd.Series, name: str, rows: RowLabels) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return _read_numbers(share(series), name, rows)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.intp)
        column = _levels_column(name, rows, "category", codes, dtype.categories.tolist())
        return replace(column, ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        return _read_dates(series.dt.to_timestamp(), name, rows)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        return _read_arrow_like(series.array.__arrow_array__(), name, rows)
    if dtype.kind == "f":
        return number_column(name, rows, series.to_numpy(np.float64, True, na_value=np.nan))
    if dtype.kind in "iub":
        zero = False if dtype.kind == "b" else 0
        filled = series.to_numpy(type(zero), True, na_value=zero)
        missing = mask_or_none(series.isna().to_numpy())
        return replace(_read_numbers(filled, name, rows), missing=missing)
    if dtype.kind == "M":
        return _read_dates(series, name, rows)
    if dtype.kind == "m":
        lengths = series.astype("timedelta64[ns]").to_numpy(copy=True)
        return Column(name, rows, "duration", lengths, mask_or_none(np.isnat(lengths)))
    if dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers, which cannot be modelled.")
    return _read_objects(series, name, rows)


def _read_objects(series: pd.Series, name: str, rows: RowLabels) -> Column:
    codes, distinct = pd.factorize(series.values)
    if not len(distinct):
        return number_column(name, rows, np.full(len(series), np.nan))
    levels = distinct.tolist()
    held = pd.api.types.infer_dtype(levels)
    if held in _OBJECT_DTYPES:
        numbers = pd.array(levels, dtype=_OBJECT_DTYPES[held]).take(codes, allow_fill=True)
        return _read_series(pd.Series(numbers), name, rows)
    if held in ("timedelta", "timedelta64"):
        return _read_series(pd.to_timedelta(series), name, rows)
    column = _levels_column(name, rows, "text", codes, levels)
    return column.as_dates() if held in ("date", "datetime") else column


def _read_dates(series: pd.Series, name: str, rows: RowLabels) -> Column:
    dates = pd.DatetimeIndex(series)
    zone = zone_of(dates.tz)
    values = (dates.tz_convert(None) if zone else dates).to_numpy(copy=True)
    return Column(name, rows, "date", values, mask_or_none(np.isnat(values)), zone=zone)


def _read_arrow_like(native: Any, name: str, rows: RowLabels) -> Column:
    """Read a Polars or Arrow column."""
    import narwhals as nw

    series = nw.from_native(native, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return _read_series(native.to_pandas(), name, rows)
    dtype = series.dtype
    if dtype.is_float() or dtype.is_decimal():
        floats = series if dtype.is_float() else series.cast(nw.Float64)
        return _read_numbers(share(floats.to_numpy()), name, rows)
    if dtype.is_integer() or dtype == nw.Boolean:
        filled = series.fill_null(0 if dtype.is_integer() else False).to_numpy()
        missing = series.is_null().to_numpy() if series.null_count() else None
        return replace(_read_numbers(share(filled), name, rows), missing=missing)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        column = _read_series(pd.Series(series.to_numpy()), name, rows)
        zone = getattr(dtype, "time_zone", None)
        return replace(column, zone=zone and zone_of(pd.DatetimeTZDtype(tz=zone).tz))
    if dtype != nw.String and series.implementation.is_pyarrow():
        return _read_series(series.to_native().to_pandas(), name, rows)
    text = series.cast(nw.String).fill_null("")
    levels = (
        list(dtype.categories) if isinstance(dtype, nw.Enum) else sorted(text.unique().to_list())
    )
    numbers = {level: number for number, level in enumerate(levels)} | {"": -1}
    codes = text.replace_strict(numbers, return_dtype=nw.Int64).to_numpy()
    kind: Kind = "text" if dtype == nw.String else "category"
    return replace(_levels_column(name, rows, kind, codes, levels), ordered=dtype == nw.Enum)


def _levels_column(
    name: str, rows: RowLabels, kind: Kind, codes: Indices, levels: list[Any]
) -> Column:
    """Blank text is missing, as it would be had `read_csv` read it."""
    blank = [i for i, level in enumerate(levels) if isinstance(level, str) and not level.strip()]
    if blank:
        codes = np.where(np.isin(codes, blank), -1, codes)
    return Column(name, rows, kind, codes, mask_or_none(codes < 0), tuple(levels))
