"""Any kind of data frame as named columns, each read when it is first used."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Indices
from gamkit.errors import DataError, unknown
from gamkit.formula.columns import Column, RowLabels
from gamkit.formula.reading import read_column
from gamkit.grid.threads import in_parallel

_FEWEST_ROWS_TO_SHARE = 30_000


class Table:
    """A pandas, Polars or PyArrow frame, or a mapping of names to arrays."""

    def __init__(self, data: Any) -> None:
        self._source, labels, index = _open(data)
        self._labels = {str(label): label for label in labels}
        self._columns: dict[str, Column] = {}
        self._has_labels = isinstance(index, pd.Index)
        self.rows = RowLabels(index if self._has_labels else pd.RangeIndex(index))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._labels)

    def has(self, name: str) -> bool:
        return name in self._labels

    def find(self, name: str) -> str | None:
        """The column that an identifier stands for. Python respells some, such as µ as μ."""
        return name if name in self._labels else self._respelt.get(name)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self.read(self._values(name), name)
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

    def _values(self, name: str) -> Any:
        if name not in self._labels:
            raise DataError(unknown("column", name, self.names))
        values = self._source[self._labels[name]]
        if isinstance(values, pd.DataFrame) and isinstance(self._source, pd.DataFrame):
            raise DataError(f"The data have {values.shape[1]} columns named {name!r}.")
        if isinstance(self._source, Mapping) and not _is_sized(values):
            return [values] * len(self)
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
        self._columns[name], self._labels[name] = self.read(values, name), name

    @cached_property
    def _respelt(self) -> dict[str, str]:
        return {unicodedata.normalize("NFKC", name): name for name in self._labels}


class Subset:
    """Some rows of a table; all of them if `positions` is `None`."""

    def __init__(self, table: Table, positions: Indices | None = None) -> None:
        self._table = table
        self._columns: dict[str, Column] = {}
        self.rows = RowLabels(table.rows.index, positions)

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
        return data, data.columns.tolist(), data.index
    if isinstance(data, Mapping):
        indexes = (values.index for values in data.values() if isinstance(values, pd.Series))
        lengths = [len(values) for values in data.values() if _is_sized(values)]
        return data, list(data), next(indexes, max(lengths, default=min(len(data), 1)))

    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        lazy = " Collect a lazy frame first." if isinstance(frame, nw.LazyFrame) else ""
        raise DataError(
            "The data must be a pandas, Polars or PyArrow frame, or a dict of arrays, "
            f"not {type(data).__name__}.{lazy}"
        )
    return frame, frame.columns, len(frame)


def _is_sized(values: object) -> bool:
    is_scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    return hasattr(values, "__len__") and not is_scalar
