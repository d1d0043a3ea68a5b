"""The rows that an average runs over, as data columns that can be set to other values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices, Mask, ones
from gamkit.errors import DataError, MissingDataWarning, warn
from gamkit.formula import Design, ModelSpec
from gamkit.formula.columns import Column, RowLabels, object_array
from gamkit.formula.expressions import Expression
from gamkit.formula.frame import read_weights
from gamkit.formula.tables import Table, read_column
from gamkit.formula.terms import AxisValues


@dataclass(frozen=True)
class Population:
    index: pd.Index
    columns: Mapping[str, Column]
    weights: Floats

    @classmethod
    def of_training(cls, design: Design) -> Population:
        index = design.index if design.used is None else design.index[design.used]
        return cls(index, design.columns, design.rows.prior_weights)

    @classmethod
    def read(cls, data: Any, names: Iterable[str], weights: Any = None) -> Population:
        table = Table(data)
        given = read_weights(table, weights)
        columns = {name: table[name] for name in names}
        return cls(table.rows.index, columns, ones(len(table)) if given is None else given.floats())

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Indices) -> Population:
        index = self.index[positions]
        rows = RowLabels(index)
        columns = {name: each.take(positions, rows) for name, each in self.columns.items()}
        return Population(index, columns, self.weights[positions])

    def with_columns(self, columns: Mapping[str, Column]) -> Population:
        return replace(self, columns={**self.columns, **columns})

    def with_values(self, values: Mapping[str, Any]) -> Population:
        """Every row has these values."""
        first, rows = np.zeros(len(self), np.intp), RowLabels(self.index)
        return self.with_columns(
            {name: read_column([value], name).take(first, rows) for name, value in values.items()}
        )

    def as_data(self) -> AxisValues:
        """What an expression is evaluated on."""
        return AxisValues(RowLabels(self.index), dict(self.columns))

    def design(self, spec: ModelSpec) -> Design:
        return spec.evaluate(self.data(spec.variables))

    def data(self, names: Iterable[str]) -> dict[str, Any]:
        data = {name: _as_array(self.columns[name]) for name in names}
        # This Series gives the rows their number and their labels, even if no column is needed.
        return {"": pd.Series(self.weights, self.index, copy=False)} | data

    def complete(self, spec: ModelSpec, by: Sequence[str]) -> Mask:
        """The rows that have a prediction, a weight and a group."""
        if absent := [name for name in by if name not in self.columns]:
            raise DataError(
                f"by names {absent[0]!r}, but a fit keeps only the columns of its terms. Pass data "
                "that have that column."
            )
        if all(each.is_bare and each.required for each in expressions(spec)):
            masks = [self.columns[name].missing for name in spec.variables]
        else:  # An expression may fill missing values, or make new ones.
            masks = [None if (used := self.design(spec).used) is None else ~used]
        complete = ~np.isnan(self.weights)
        for missing in (*masks, *(self.columns[name].missing for name in by)):
            if missing is not None:
                complete &= ~missing
        return complete

    def complete_cases(self, spec: ModelSpec) -> Population:
        complete = self.complete(spec, ())
        warn_of_missing(int((~complete).sum()))
        return self.take(np.flatnonzero(complete))

    def groups(self, by: Sequence[str]) -> tuple[Indices, pd.DataFrame]:
        """Each row's group, and each group's values of the `by` columns."""
        codes = np.zeros(len(self), np.intp)
        if not by:
            return codes, pd.DataFrame(index=[0])
        for name in by:
            levels = self.columns[name].as_levels()
            codes = pd.factorize(codes * len(levels.levels) + levels.values)[0]
        example = np.empty(codes.max() + 1, np.intp)
        example[codes] = np.arange(len(codes))
        chosen = self.take(example).columns
        values = {
            name: _as_array(chosen[name])
            if chosen[name].kind == "category"
            else chosen[name].series()
            for name in by
        }
        return codes, pd.DataFrame(values, pd.RangeIndex(len(example)))


def expressions(spec: ModelSpec) -> list[Expression]:
    variables = [each for term in spec.terms for each in term.variables]
    return [e for each in (*variables, *spec.offsets.values()) for e in each.expressions]


def warn_of_missing(count: int) -> None:
    if count:
        message = f"{count:,} rows have missing values, and are left out of the average."
        warn(message, MissingDataWarning)


def _as_array(column: Column) -> Any:
    """The column as an array that `read_column` quickly turns back into the same column."""
    if column.has_levels:
        levels = pd.Index(object_array(column.levels), dtype=object, tupleize_cols=False)
        codes = (
            column.values if column.missing is None else np.where(column.missing, -1, column.values)
        )
        return pd.Categorical.from_codes(codes, levels, ordered=column.ordered, validate=False)
    if column.kind in ("number", "boolean"):
        return column.values if column.missing is None else column.floats()
    return column.series().array
