"""A formula's expression: its code, the columns that it reads and the constants that it uses.

An expression is *plain* if it is on an allow-list. It then works row by row, can run no code of its
author's choosing, and takes time and memory in proportion to its rows. Only plain expressions are
saved and loaded. Every operation must involve a column, and arithmetic is on numbers only, so it is
NumPy's, of fixed width: there are no huge integers and no repeated strings or lists.
"""

from __future__ import annotations

import ast
import datetime
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any, Protocol

import numpy as np

from gamkit.errors import DataError, FormulaError, GamError, blaming
from gamkit.formula.columns import Column, Kind, RowLabels, Zone, first_row
from gamkit.formula.levels import check_not_numbers, number_levels
from gamkit.formula.tables import read_column
from gamkit.formula.transforms import TRANSFORMS

_FUNCTIONS = {"np": np} | {name: transform.apply for name, transform in TRANSFORMS.items()}
_MENTIONS_MISSING = re.compile(r"\b(fillna|isna|isnull|notna|notnull|isnan|isfinite|nan_to_num)\(")
_IS_MISSING = "missing(_c0)"

MISSING_GROUP = "(missing)"
"""Under `missing="level"`, the level of a random term for the rows that have none."""
ELEMENTWISE: dict[str, tuple[int, ...]] = {
    name: (function.nin,)
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
} | {"clip": (3,), "isin": (2,), "nan_to_num": (1,), "round": (1, 2), "sinc": (1,), "where": (3,)}
"""NumPy's row-wise functions, with how many arguments each may have: one more would be `out`."""

_ON_TIMES = ast.Add | ast.Sub | ast.Div
_ARITHMETIC = _ON_TIMES | ast.Mult | ast.FloorDiv | ast.Mod | ast.Pow | ast.BitAnd | ast.BitOr
_ORDERING = ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE
_LONGEST_TEXT = 1_000


class Columns(Protocol):
    rows: RowLabels

    def __getitem__(self, name: str) -> Column: ...


@dataclass(frozen=True)
class Input:
    """A data column as it was in training, so that new data can be brought to the same form."""

    column: str
    kind: Kind
    order: tuple[Any, ...] = ()
    """The levels of an ordered categorical, on which comparisons depend."""
    zone: Zone | None = None
    unused: tuple[Any, ...] = ()
    """Those of `order` that no training row has, which a saved file does not give away."""
    fill: Any = None
    """Under `missing="level"`, what is read in place of a missing value."""

    @classmethod
    def of(cls, column: Column) -> Input:
        if not column.ordered:
            return cls(column.name, column.kind, (), column.zone)
        absent = np.setdiff1d(np.arange(len(column.levels)), column.used_levels)
        unused = tuple(column.levels[position] for position in absent)
        return cls(column.name, column.kind, column.levels, column.zone, unused)

    @cached_property
    def is_unitless(self) -> bool:
        return self.kind in ("number", "boolean", "text")

    def read(self, data: Columns) -> Column:
        column = data[self.column]
        if self.fill is None or column.missing is None:
            return column
        if self.kind == "duration" and column.missing.all():  # Nothing shows the column's type.
            column = replace(
                column, kind="duration", values=np.zeros(len(column.missing), "m8[ns]")
            )
        if isinstance(self.fill, str) or self.kind in ("text", "category"):
            return column.as_levels().filled(self.fill)
        if self.kind == "date":
            return replace(column.as_dates(), zone=self.zone).filled(self.fill)
        return column.filled(self.fill)

    def conform(self, column: Column) -> Column:
        if self.is_unitless:
            column.check_not_durations()
        if self.kind == "date":
            dates = column.as_dates()
            if (dates.zone is None) != (self.zone is None) and len(dates.values):
                had = f"the time zone {self.zone}" if self.zone else "no time zone"
                raise DataError(f"{self.column} had {had} in training, and must have here too.")
            return replace(dates, zone=self.zone)
        if self.kind not in ("text", "category"):
            return column.as_numbers()
        column = column.as_levels()
        if not self.order:
            return replace(column, ordered=False)
        numbers = {level: number for number, level in enumerate(self.order)}
        return replace(
            column, values=number_levels(column, numbers), levels=self.order, ordered=True
        )


@dataclass(frozen=True, eq=False)
class Expression:
    """Python code whose free names are `np`, transforms, and keys of `inputs` or `constants`."""

    text: str
    """What the user typed."""
    code: str
    inputs: dict[str, Input] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def missing_indicator(cls, source: Input) -> Expression:
        """Whether a column is missing."""
        return cls(f"missing({source.column})", _IS_MISSING, {"_c0": source})

    @cached_property
    def is_missingness(self) -> bool:
        return self.code == _IS_MISSING and "_c0" in self.inputs

    @cached_property
    def is_bare(self) -> bool:
        return self.code in self.inputs

    @property
    def name(self) -> str:
        is_only_a_column = self.is_bare and not self.text.startswith("I(")
        return self.inputs[self.code].column if is_only_a_column else self.text

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(each.column for each in self.inputs.values())

    @property
    def is_basis(self) -> bool:
        transform = TRANSFORMS.get(self.code.partition("(")[0])
        return transform is not None and transform.is_basis

    @cached_property
    def handles_missing(self) -> bool:
        """Whether it tests for or fills missing values, and so should be shown them."""
        return self.is_missingness or _MENTIONS_MISSING.search(self.text) is not None

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns without which a row has no value."""
        inputs = () if self.handles_missing else self.inputs.values()
        return tuple(each.column for each in inputs if each.fill is None)

    @cached_property
    def is_plain(self) -> bool:
        names = {name: type_of(constant) for name, constant in self.constants.items()}
        names |= {name: COLUMN_TYPES[each.kind] for name, each in self.inputs.items()}
        return self.is_missingness or is_plain(self.code, names)

    def evaluate(self, data: Columns) -> Column:
        """The value in each row."""
        if self.is_missingness:
            missing = data[self.columns[0]].missing
            values = np.zeros(len(data.rows), bool) if missing is None else missing
            return Column(self.text, data.rows, "boolean", values)
        if self.is_bare:
            source = self.inputs[self.code]
            column = source.read(data)
            if source.is_unitless:
                column.check_not_durations()
            is_date = source.kind == "date" and not isinstance(source.fill, str)
            return source.conform(column) if is_date else column
        if not len(data.rows):
            return Column(self.text, data.rows, "number", np.empty(0))
        result = self.run(data)
        if not hasattr(result, "__len__") and len(data.rows) > 1:
            raise FormulaError(f"{self.text} gives one value, where each row needs its own.")
        column = read_column(result, self.text, data.rows)
        if column.kind == "number" and (column.maybe_infinite or column.missing is not None):
            self._check_defined(column, data)
        return column

    def run(self, data: Columns) -> Any:
        """Whatever the code gives, with any failure turned into a `GamError`."""
        namespace = _FUNCTIONS | self.constants
        for name, each in self.inputs.items():
            namespace[name] = self._operand(each.conform(each.read(data)))
        try:
            with explaining(self.text):
                return eval(_compiled(self.code), namespace)
        except GamError:
            for name in self.columns:
                check_not_numbers(data[name], strict=True)
            raise

    def _operand(self, column: Column) -> Any:
        if column.values.ndim > 1 or (self.is_plain and column.kind in ("number", "boolean")):
            return column.values if column.missing is None else column.floats()
        return column.series()

    def _check_defined(self, result: Column, data: Columns) -> None:
        """Arithmetic that fails, such as log(−1), is an error and not a missing value."""
        may_be_missing = self.handles_missing or "nan" in self.text or not self.is_plain
        undefined = np.isinf(result.values) if may_be_missing else ~np.isfinite(result.values)
        if undefined.any():
            row = first_row(undefined)
            given = " and ".join(f"{name} is {data[name].show(row)}" for name in self.columns)
            raise DataError(
                f"{self.text} is not a finite number in row {data.rows[row]!r}, where {given}. "
                "Change the expression, or drop such rows."
            )


@contextmanager
def explaining(text: str) -> Iterator[None]:
    """Run code from a formula, which may raise anything, on behalf of the term `text`."""
    try:
        with blaming(text), np.errstate(all="ignore"):
            yield
    except GamError:
        raise
    except Exception as error:
        raise FormulaError(f"{text} cannot be evaluated: {error}") from error


def needed_columns(expressions: Mapping[str, Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in expressions.values() for name in each.columns))


@lru_cache(maxsize=1024)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


class ValueType(Enum):
    NUMBER_COLUMN = auto()
    TEXT_COLUMN = auto()
    TIME_COLUMN = auto()
    NUMBER = auto()
    TEXT = auto()
    TIME = auto()
    LIST = auto()
    NONE = auto()
    OTHER = auto()


COLUMN_TYPES = {
    "number": ValueType.NUMBER_COLUMN,
    "boolean": ValueType.NUMBER_COLUMN,
    "date": ValueType.TIME_COLUMN,
    "duration": ValueType.TIME_COLUMN,
    "text": ValueType.TEXT_COLUMN,
    "category": ValueType.TEXT_COLUMN,
}
_COLUMNS = set(COLUMN_TYPES.values())
_NUMBERS = {ValueType.NUMBER_COLUMN, ValueType.NUMBER}
_TIMES = {ValueType.TIME_COLUMN, ValueType.TIME}
_ELEMENTS = _COLUMNS | _NUMBERS | _TIMES | {ValueType.TEXT}


def is_plain(code: str, names: Mapping[str, ValueType]) -> bool:
    """Whether `code` is on the allow-list, given what each of its names holds."""
    try:
        return _result(ast.parse(code, mode="eval").body, names) in _COLUMNS
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def type_of(constant: Any) -> ValueType:
    match constant:
        case None:
            return ValueType.NONE
        case float() | int() if isinstance(constant, float) or abs(constant) < 2**63:
            return ValueType.NUMBER
        case str() if len(constant) <= _LONGEST_TEXT:
            return ValueType.TEXT
        case datetime.date() | datetime.timedelta():
            return ValueType.TIME
        case list() | tuple() | np.ndarray():
            return ValueType.LIST
    return ValueType.OTHER


def _result(node: ast.expr, names: Mapping[str, ValueType]) -> ValueType:
    """What an expression gives; `OTHER` if any part of it is not allowed."""
    match node:
        case ast.Constant(value=value):
            return type_of(value)
        case ast.Name(id=name):
            return names.get(name, ValueType.OTHER)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert(), operand=operand):
            return _combine([_result(operand, names)], _NUMBERS)
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
            return _arithmetic_result(op, [_result(left, names), _result(right, names)])
        case ast.Compare(left=left, ops=[op], comparators=[right]) if isinstance(op, _ORDERING):
            return _combine([_result(left, names), _result(right, names)], _ELEMENTS)
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=name), keywords=[]):
            return _numpy_result(name, [_result(argument, names) for argument in node.args])
        case ast.Call(func=ast.Name(id=name)) if name in TRANSFORMS:
            state = {_result(each.value, names) if each.arg else None for each in node.keywords}
            if state <= {ValueType.NUMBER, ValueType.LIST, ValueType.NONE}:
                return _combine([_result(argument, names) for argument in node.args], _COLUMNS)
    return ValueType.OTHER


def _arithmetic_result(op: ast.operator, operands: list[ValueType]) -> ValueType:
    if not (isinstance(op, _ON_TIMES) and _TIMES.issuperset(operands)):
        return _combine(operands, _NUMBERS)
    return _combine(
        operands,
        _TIMES,
        ValueType.NUMBER_COLUMN if isinstance(op, ast.Div) else ValueType.TIME_COLUMN,
    )


def _numpy_result(name: str, arguments: list[ValueType]) -> ValueType:
    if len(arguments) not in ELEMENTWISE.get(name, ()):
        return ValueType.OTHER
    if name == "isin":
        return (
            _combine(arguments[:1], _COLUMNS) if arguments[1] is ValueType.LIST else ValueType.OTHER
        )
    if name == "where" and not set(arguments) <= _NUMBERS:
        return _combine(arguments, _ELEMENTS, ValueType.TEXT_COLUMN)
    if name == "clip" and arguments[0] is ValueType.NUMBER_COLUMN:
        return _combine(arguments, _NUMBERS | {ValueType.NONE})
    return _combine(arguments, _NUMBERS)


def _combine(
    operands: list[ValueType], allowed: set[ValueType], gives: ValueType = ValueType.NUMBER_COLUMN
) -> ValueType:
    is_allowed = allowed.issuperset(operands) and not _COLUMNS.isdisjoint(operands)
    return gives if is_allowed else ValueType.OTHER
