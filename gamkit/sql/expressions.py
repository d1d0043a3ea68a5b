"""A formula's Python expressions as SQL. Dates and durations become days."""

from __future__ import annotations

import ast
import datetime
import numbers
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gamkit.errors import GamError
from gamkit.formula.expressions import MISSING_GROUP, Expression, Input
from gamkit.formula.tables import read_column
from gamkit.sql.dialect import Dialect, cannot, case, number

_ARITHMETIC = {
    "add": "(:a + :b)",
    "subtract": "(:a - :b)",
    "multiply": "(:a * :b)",
    "divide": "(:a / :b)",
    "floor_divide": "FLOOR(:a / :b)",
    "remainder": "(:a - :b * FLOOR(:a / :b))",
    "power": "POWER(:a, :b)",
    "negative": "(-:a)",
    "positive": ":a",
    "square": "(:a * :a)",
    "reciprocal": "(1e0 / :a)",
    "absolute": "ABS(:a)",
    "sign": "SIGN(:a)",
    "floor": "FLOOR(:a)",
    "ceil": "CEIL(:a)",
    "trunc": "(SIGN(:a) * FLOOR(ABS(:a)))",
    "sqrt": "SQRT(:a)",
    "cbrt": "(SIGN(:a) * POWER(ABS(:a), 1e0 / 3e0))",
    "hypot": "SQRT(:a * :a + :b * :b)",
    "exp": "EXP(:a)",
    "expm1": "(EXP(:a) - 1e0)",
    "log": "LN(:a)",
    "log1p": "LN(1e0 + :a)",
    "log2": "(LN(:a) / LN(2e0))",
    "log10": "(LN(:a) / LN(1e1))",
    "sin": "SIN(:a)",
    "cos": "COS(:a)",
    "tan": "TAN(:a)",
    "arcsin": "ASIN(:a)",
    "arccos": "ACOS(:a)",
    "arctan": "ATAN(:a)",
    "arctan2": "ATAN2(:a, :b)",
    "tanh": "TANH(:a)",
    "arcsinh": "(SIGN(:a) * LN(ABS(:a) + SQRT(:a * :a + 1e0)))",
    "radians": "(:a * PI() / 180e0)",
    "maximum": "CASE WHEN :a >= :b THEN :a WHEN :a < :b THEN :b END",
    "minimum": "CASE WHEN :a <= :b THEN :a WHEN :a > :b THEN :b END",
    "nan_to_num": "COALESCE(:a, 0e0)",
    # NumPy rounds a half to the even neighbour.
    "round": "CASE WHEN :a - 2e0 * FLOOR(:a / 2e0) = 0.5 THEN FLOOR(:a) ELSE FLOOR(:a + 0.5) END",
}
_LOGIC = {
    "bitwise_and": "(:a AND :b)",
    "bitwise_or": "(:a OR :b)",
    "invert": "(NOT :a)",
}
_SAME = {
    "abs": "absolute",
    "fabs": "absolute",
    "mod": "remainder",
    "rint": "round",
    "deg2rad": "radians",
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_not": "invert",
    "isna": "isnan",
    "isnull": "isnan",
    "notnull": "notna",
    "isfinite": "notna",
}
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.Invert: "invert",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class Value(NamedTuple):
    sql: str
    kind: Literal["number", "truth", "text"] = "number"

    @property
    def as_number(self) -> str:
        if self.kind == "text":
            raise cannot("Arithmetic on text", "store the column as numbers.")
        return case({self.sql: "1e0"}, "0e0") if self.kind == "truth" else self.sql

    @property
    def as_truth(self) -> str:
        return self.sql if self.kind == "truth" else f"({self.as_number} <> 0)"


def constant(dialect: Dialect, value: Any) -> Value:
    if isinstance(value, str):
        return Value(dialect.text(value), "text")
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return Value(number(read_column([value], "a time").floats()[0]))
    if isinstance(value, numbers.Real | np.bool_):
        return Value(number(float(value)))
    raise cannot(f"A {type(value).__name__}", "compute the expression first, as a column.")


def raw_column(dialect: Dialect, source: Input, *, as_text: bool) -> Value:
    """NULL where gamkit would find it missing, which blank text and NaN are."""
    name = dialect.column(source.column)
    if as_text:
        return Value(dialect.write("NULLIF(TRIM(CAST(:a AS TEXT)), '')", name), "text")
    if source.kind in ("date", "duration"):
        return Value(dialect.days(source.column, is_date=source.kind == "date"))
    if source.kind == "boolean":
        name = dialect.write("CAST(:a AS INT)", name)
    return Value(dialect.double(name))


def is_missing(dialect: Dialect, source: Input) -> str:
    column = raw_column(dialect, source, as_text=source.kind in ("text", "category"))
    return f"({dialect.without_nan(column.sql) if source.kind == 'number' else column.sql} IS NULL)"


def filled_column(
    dialect: Dialect, source: Input, *, as_text: bool, keep_null: bool = False
) -> Value:
    """A column with its missing values filled. With `keep_null`, NaN always becomes NULL."""
    value = raw_column(dialect, source, as_text=as_text)
    if source.kind == "number" and (keep_null or source.fill is not None):
        value = Value(dialect.without_nan(value.sql))
    if source.fill is None or source.fill == MISSING_GROUP:
        return value
    fill = constant(dialect, str(source.fill).strip(" ") if as_text else source.fill)
    return Value(f"COALESCE({value.sql}, {fill.sql})", value.kind)


class Translator:
    """Translates an expression in which all that was learnt from the rows is a constant."""

    def __init__(self, dialect: Dialect, expression: Expression) -> None:
        self.dialect, self.expression = dialect, expression
        self.tree = ast.parse(expression.code, mode="eval").body

    def whole(self) -> Value:
        if self.expression.is_missingness:
            return Value(is_missing(self.dialect, self.expression.inputs["_c0"]), "truth")
        return self.visit(self.tree)

    def visit(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(id=name) if name in self.expression.inputs:
                source, keep_null = self.expression.inputs[name], self.expression.handles_missing
                as_text = source.kind in ("text", "category") and not self._are_numbers(source)
                return filled_column(self.dialect, source, as_text=as_text, keep_null=keep_null)
            case ast.Name() | ast.Constant():
                return constant(self.dialect, self.known(node))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._apply(_OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return self._apply(_OPERATORS[type(op)], [operand])
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
                return self._compare(_COMPARISONS[type(op)], left, right)
            case ast.Call(func=ast.Attribute(value=owner, attr=name), args=args, keywords=[]):
                is_numpy = isinstance(owner, ast.Name) and owner.id == "np"
                return self._apply(_SAME.get(name, name), args if is_numpy else [owner, *args])
            case ast.Call(func=ast.Name(id="center" | "standardize" | "scale"), args=[x]):
                state = {"deviation": 1.0} | self.state(node)
                mean, deviation = (number(np.ravel(state[k]).item()) for k in ("mean", "deviation"))
                return Value(f"(({self.visit(x).as_number} - {mean}) / {deviation})")
        raise self.refusal()

    def known(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id in self.expression.constants:
            return self.expression.constants[node.id]
        raise self.refusal()

    def state(self, call: ast.Call) -> dict[str, Any]:
        """What a transform learnt."""
        return {str(each.arg): self.known(each.value) for each in call.keywords}

    def refusal(self) -> GamError:
        return cannot(self.expression.text, "compute it first, and fit the model to that column.")

    @staticmethod
    def _are_numbers(source: Input) -> bool:
        return bool(source.order) and all(isinstance(each, numbers.Real) for each in source.order)

    def _apply(self, name: str, nodes: list[ast.expr]) -> Value:
        write = self.dialect.write
        match name, nodes:
            case "isin", [x, among]:
                return self._is_among(x, list(self.known(among)))
            case "clip", [x, *bounds] if len(bounds) == 2:
                sql = self.visit(x).as_number
                for bound, end in zip(bounds, ("maximum", "minimum"), strict=True):
                    if not (isinstance(bound, ast.Constant) and bound.value is None):
                        sql = write(_ARITHMETIC[end], sql, self.visit(bound).as_number)
                return Value(sql)
            case "round", [x, digits]:
                factor = number(10.0 ** self.known(digits))
                rounded = write(_ARITHMETIC["round"], f"({self.visit(x).as_number} * {factor})")
                return Value(f"({rounded} / {factor})")
        values = [self.visit(node) for node in nodes]
        match name, values:
            case "where", [condition, yes, no]:
                if "text" in (yes.kind, no.kind):
                    return Value(case({condition.as_truth: yes.sql}, no.sql), "text")
                return Value(case({condition.as_truth: yes.as_number}, no.as_number))
            case "isnan" | "notna", [own]:
                return Value(f"({own.sql} IS {'NOT ' * (name == 'notna')}NULL)", "truth")
            case "fillna", [own, fill] if own.kind == fill.kind:
                return Value(f"COALESCE({own.sql}, {fill.sql})", own.kind)
        if name == "add" and all(map(self._is_boolean, nodes, values)):  # As NumPy adds them.
            name = "bitwise_or"
        if name in _LOGIC and all(map(self._is_boolean, nodes, values)):
            return Value(write(_LOGIC[name], *(each.as_truth for each in values)), "truth")
        if name in _ARITHMETIC and len(values) == 1 + (":b" in _ARITHMETIC[name]):
            return Value(write(_ARITHMETIC[name], *(each.as_number for each in values)))
        raise self.refusal()

    def _source(self, node: ast.expr) -> Input | None:
        return self.expression.inputs.get(node.id) if isinstance(node, ast.Name) else None

    def _is_boolean(self, node: ast.expr, value: Value) -> bool:
        source = self._source(node)
        return value.kind == "truth" or (source is not None and source.kind == "boolean")

    def _compare(self, sign: str, left: ast.expr, right: ast.expr) -> Value:
        is_order = sign not in ("=", "<>")
        for column, other, way in (left, right, 1), (right, left, -1):
            if is_order and (source := self._source(column)) and source.order:
                place = source.order.index(self.known(other))
                below, above = source.order[:place], source.order[place + 1 :]
                levels = below if ("<" in sign) == (way == 1) else above
                return self._is_among(column, [*levels, *[source.order[place]] * ("=" in sign)])
        a, b = self._alike(left, right), self._alike(right, left)
        if is_order and a.kind == "text":  # Databases collate text in their own ways.
            raise self.refusal()
        return self._decided(f"({a.sql} {sign} {b.sql})", if_missing=sign == "<>")

    def _alike(self, node: ast.expr, other: ast.expr) -> Value:
        """A side of a comparison. Text beside a date is a date."""
        value, source = self.visit(node), self._source(other)
        if value.kind == "text" and source and source.kind == "date":
            return constant(self.dialect, pd.Timestamp(self.known(node), tz=source.zone))
        if (value.kind == "text") != (self.visit(other).kind == "text"):
            own = self._source(node)
            if value.kind == "text" and not (own and own.kind in ("date", "category")):
                raise self.refusal()
            return Value(self.dialect.double(value.sql)) if value.kind == "text" else value
        if value.kind == "text" and not self._source(node):
            return constant(self.dialect, self.known(node).strip(" ")) if source else value
        return value if value.kind == "text" else Value(value.as_number)

    def _is_among(self, node: ast.expr, values: list[Any]) -> Value:
        x = self.visit(node)
        if x.kind == "text":
            values = [str(each).strip(" ") for each in values]
        listed = ", ".join(constant(self.dialect, each).sql for each in values)
        sql = x.sql if x.kind == "text" else x.as_number
        return self._decided(f"({sql} IN ({listed}))" if values else "(1 = 0)", if_missing=False)

    def _decided(self, condition: str, *, if_missing: bool) -> Value:
        """Give a comparison with a missing value NumPy's result, where SQL would give NULL."""
        if self.expression.handles_missing:
            condition = f"COALESCE({condition}, 1 = {int(if_missing)})"
        return Value(condition, "truth")
