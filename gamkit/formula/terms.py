"""The variables and terms of a model, and how each turns columns into the engine's arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gamkit.arrays import Codes, Floats, Indices, Matrix
from gamkit.errors import DataError, GamError
from gamkit.formula.columns import Column, RowLabels, dates_from_days, object_array
from gamkit.formula.expressions import Expression
from gamkit.formula.levels import cells, number_levels
from gamkit.formula.tables import read_column
from gamkit.terms.groups import GroupTerm
from gamkit.terms.noise import NoiseTerm
from gamkit.terms.registry import is_kind, random_kind
from gamkit.terms.rows import SmoothColumns

Block = tuple[tuple[int, Matrix | None], ...]
"""Some adjacent columns of a term: a product of variables, each given by its position in the term
and, for a factor, its contrasts (levels, columns). The first variable's columns vary fastest."""


@dataclass(frozen=True)
class Predictor:
    """An axis along which a term can be evaluated."""

    name: str
    variables: tuple[str, ...]
    """The data columns that it is made from."""
    levels: tuple[Any, ...] | None = None
    is_date: bool = False
    is_unitless: bool = field(default=False, compare=False)
    """Whether it is made of plain numbers, so that a duration cannot be one of its values."""

    def encode(self, values: Any) -> Floats:
        """Turn values into floats: dates into days since 1970, and levels into their numbers."""
        if self.levels and isinstance(self.levels[0], tuple):
            values = object_array((values,) if isinstance(values, tuple) else tuple(values))
        column = read_column(values, self.name)
        if column.missing is not None:
            raise DataError(f"The values given for {self.name} include a missing one.")
        if column.values.ndim > 1:
            raise DataError(f"The values given for {self.name} must be a single column.")
        if self.is_unitless:
            column.check_not_durations()
        return self.read(column).astype(np.float64, copy=False)

    def decode(self, floats: Floats) -> NDArray[Any]:
        """Undo `encode`."""
        floats = np.asarray(floats, dtype=np.float64)
        if self.levels is not None:
            return object_array((*self.levels, None))[floats.astype(np.intp)]
        return dates_from_days(floats) if self.is_date else floats

    def read(self, column: Column, *, unseen: bool = False) -> NDArray[Any]:
        """A column's finite floats, or its levels' numbers (−1 for new ones, if `unseen`)."""
        if self.levels is not None:
            return number_levels(column, self._numbers, unseen=unseen)
        return (column.as_dates() if self.is_date else column.as_numbers()).finite_floats()

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {level: number for number, level in enumerate(self.levels or ())}


@dataclass(frozen=True, eq=False)
class Variable:
    """An expression and its learnt type. Several expressions stand for their cells."""

    expressions: tuple[Expression, ...]
    levels: tuple[Any, ...] | None = None
    is_date: bool = False
    width: int = 1

    @cached_property
    def predictor(self) -> Predictor:
        columns = dict.fromkeys(name for each in self.expressions for name in each.columns)
        name = ":".join(each.name for each in self.expressions)
        inputs = [source for each in self.expressions for source in each.inputs.values()]
        is_unitless = all(each.is_bare or each.is_plain for each in self.expressions) and all(
            source.is_unitless for source in inputs
        )
        return Predictor(name, tuple(columns), self.levels, self.is_date, is_unitless)

    @cached_property
    def usual_level(self) -> int | None:
        """Under `missing="level"`, the number of the level that stands in for an unseen one."""
        first = self.expressions[0]
        fill = first.inputs[first.code].fill if first.is_bare else None
        return self.levels.index(fill) if self.levels and fill in self.levels else None

    def read(self, values: Mapping[str, Column], *, unseen: bool = False) -> NDArray[Any]:
        """Its encoded values, given those of its expressions."""
        column, usual = joint_column(self.expressions, values), self.usual_level
        encoded = self.predictor.read(column, unseen=unseen or usual is not None)
        if usual is not None and not unseen:
            encoded[encoded < 0] = usual
        if encoded.shape[1:] == self._row_shape:
            return encoded
        if len(encoded):
            raise DataError(f"{column.name} had {self.width} column(s) in training, but not here.")
        return encoded.reshape(0, *self._row_shape)

    @cached_property
    def _row_shape(self) -> tuple[int, ...]:
        return () if self.width == 1 else (self.width,)


def joint_column(expressions: tuple[Expression, ...], values: Mapping[str, Column]) -> Column:
    if len(expressions) == 1:
        return values[expressions[0].text]
    return cells([values[expression.text] for expression in expressions])


@dataclass
class AxisValues:
    """Stands in for data when an expression is evaluated along a plot's axes."""

    rows: RowLabels
    columns: dict[str, Column]

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """A call of `s`, `lo` or `re`."""

    label: str
    """The term exactly as it was typed."""
    kind: Any
    """A smoother's name, or the user's object."""
    options: dict[str, Any]
    arguments: tuple[Variable, ...]
    by_variable: Variable | None = None

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """For `re`, always one; the levels of `re(a, b)` are the pairs that occur."""
        return tuple(argument.predictor for argument in self.arguments)

    @property
    def is_noise(self) -> bool:
        return is_kind(self.kind, NoiseTerm)

    @property
    def by(self) -> Predictor | None:
        return None if self.by_variable is None else self.by_variable.predictor

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.arguments if self.by_variable is None else (*self.arguments, self.by_variable)

    @property
    def is_by_group(self) -> bool:
        """Whether these are random slopes or curves, whose last predictor is the groups."""
        return is_kind(self.kind, GroupTerm)

    @property
    def has_lines_by_group(self) -> bool:
        kind = random_kind(self.kind)
        return kind is not None and issubclass(kind, GroupTerm) and kind.is_linear

    @property
    def is_missingness(self) -> bool:
        """Whether this is a term that `missing="level"` added."""
        return self.arguments[0].expressions[0].is_missingness

    def read(self, values: Mapping[str, Column]) -> SmoothColumns:
        x: tuple[Floats, ...] = ()
        for each in self.arguments:
            x += (np.ascontiguousarray(each.read(values, unseen=True), float),)
        if self.by_variable is None:
            return SmoothColumns(x)
        by = self.by_variable.read(values)
        if self.by_variable.levels is None:
            return SmoothColumns(x, multiplier=np.ascontiguousarray(by))
        return SmoothColumns(x, level=by.astype(np.uint32))


@dataclass(frozen=True, eq=False)
class ParametricTerm:
    """A product of numeric variables and factors."""

    label: str
    columns: Indices
    """Its positions among the design's columns."""
    variables: tuple[Variable, ...]
    blocks: tuple[Block, ...]
    predictors: tuple[Predictor, ...]
    """What to put on a plot's axes; empty if there is no sensible choice."""
    sample: tuple[Floats, ...]
    """For each predictor, coarse quantiles from least to greatest; none for a factor."""

    @property
    def ranges(self) -> tuple[tuple[float, float] | None, ...]:
        return tuple(
            (float(each[0]), float(each[-1])) if len(each) else None for each in self.sample
        )

    @property
    def is_basis(self) -> bool:
        return any(each.expressions[0].is_basis for each in self.variables)

    @cached_property
    def is_categorical(self) -> bool:
        return all(each.levels is not None for each in self.variables)

    def matrix(self, values: Sequence[Floats]) -> Matrix:
        """Its design columns, shape (points, columns), at encoded values of its predictors."""
        if not self.predictors or len(values) != len(self.predictors):
            names = ", ".join(each.name for each in self.predictors) or "data alone"
            raise GamError(f"{self.label} is evaluated at values of {names}.")
        arrays = np.broadcast_arrays(*(np.atleast_1d(each) for each in values))
        given = dict(zip(self.predictors, arrays, strict=True))
        return self.expand([_along_axes(variable, given) for variable in self.variables]).T

    def expand(self, encoded: Sequence[NDArray[Any]]) -> Matrix:
        """Its design columns, shape (columns, rows), from its variables' encoded values."""
        products = [reduce(_row_product, _coded(block, encoded)) for block in self.blocks]
        return products[0] if len(products) == 1 else np.concatenate(products)

    def cell_codes(self, encoded: Sequence[Indices]) -> Codes:
        """For a categorical term, each row's position in `cell_coding`."""
        cells = encoded[0] if len(encoded) == 1 else np.ravel_multi_index(encoded, self._shape)
        return np.asarray(cells, dtype=np.uint32)

    def cell_coding(self) -> Matrix:
        """For a categorical term, its columns in each cell: shape (cells, columns)."""
        every_cell = np.unravel_index(np.arange(math.prod(self._shape)), self._shape)
        return np.ascontiguousarray(self.expand(every_cell).T)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(each.levels or ()) for each in self.variables)


def _axes(variable: Variable) -> tuple[Predictor, ...]:
    """The columns beneath a transformed variable, or else the variable itself, or nothing."""
    expression = variable.expressions[0]
    inputs = expression.inputs.values()
    is_quantitative = all(each.kind in ("number", "date") for each in inputs)
    # Only arithmetic is sure to be defined between a column's values: a lookup is not.
    is_curve = variable.width > 1 or (len(inputs) == 1 and expression.is_plain)
    if is_curve and is_quantitative and variable.levels is None and not expression.is_bare:
        return tuple(
            Predictor(i.column, (i.column,), None, i.kind == "date", i.is_unitless) for i in inputs
        )
    return (variable.predictor,) if variable.width == 1 else ()


def term_axes(variables: Sequence[Variable]) -> tuple[Predictor, ...]:
    """The axes of a product: those of its variables, provided that each has some."""
    own = [_axes(variable) for variable in variables]
    return tuple(dict.fromkeys(axis for each in own for axis in each)) if all(own) else ()


def _coded(block: Block, encoded: Sequence[NDArray[Any]]) -> Iterator[Matrix]:
    for position, coding in block:
        values = encoded[position]
        yield np.atleast_2d(values.T) if coding is None else coding.T[:, values]


def _row_product(fast: Matrix, slow: Matrix) -> Matrix:
    return np.reshape(slow[:, None] * fast, (len(slow) * len(fast), fast.shape[1]))


def _along_axes(variable: Variable, given: Mapping[Predictor, Floats]) -> NDArray[Any]:
    if variable.predictor in given:
        values = given[variable.predictor]
        return values.astype(np.float64 if variable.levels is None else np.intp)
    expression = variable.expressions[0]
    rows = RowLabels(pd.RangeIndex(len(next(iter(given.values())))))
    columns = {}
    for axis, source in zip(_axes(variable), expression.inputs.values(), strict=True):
        column = read_column(axis.decode(given[axis]), axis.name, rows)
        columns[axis.name] = replace(column, zone=source.zone)
    return variable.read({expression.text: expression.evaluate(AxisValues(rows, columns))})
