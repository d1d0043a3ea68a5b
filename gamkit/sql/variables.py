"""SQL that depends on one variable: a value for each level, or a combination of its columns."""

from __future__ import annotations

import ast
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.formula.expressions import MISSING_GROUP, Expression
from gamkit.formula.terms import Variable
from gamkit.formula.transforms import TRANSFORMS
from gamkit.sql.dialect import Dialect, case, number, total
from gamkit.sql.expressions import Translator, Value, constant, filled_column
from gamkit.sql.pieces import Axis, piecewise


def quantity(dialect: Dialect, variable: Variable) -> str:
    """A numeric variable of one column."""
    expression = variable.expressions[0]
    if expression.is_bare:
        return filled_column(dialect, expression.inputs[expression.code], as_text=False).sql
    if expression.is_basis:
        return combination(dialect, variable, np.ones(1))
    return Translator(dialect, expression).whole().as_number


def combination(dialect: Dialect, variable: Variable, coefficients: Floats) -> str:
    """Σ coefficient·column. A basis is a piecewise polynomial in its argument."""
    translator = Translator(dialect, variable.expressions[0])
    match translator.tree:
        case ast.Call(func=ast.Name(id="poly" | "bs" | "ns" | "cr" | "cc" as name), args=[node]):
            x, state = translator.visit(node).as_number, translator.state(translator.tree)
        case _ if variable.width == 1 and not variable.expressions[0].is_basis:
            return f"{number(coefficients[0])} * {quantity(dialect, variable)}"
        case _:
            raise translator.refusal()
    if name == "poly":
        return _polynomial(x, coefficients, **state)
    knots, degree = np.unique(state["knots"]), state.get("degree", 3)
    if name == "cc":
        start = number(knots[0])
        x = f"({start} + {cycled(dialect, f'({x} - {start})', float(np.ptp(knots)))})"
    return piecewise(
        lambda points: TRANSFORMS[name].replay(points[0], **state) @ coefficients,
        [Axis(x, knots, degree, degree if name == "bs" else 1)],
    )


def _polynomial(x: str, coefficients: Floats, shifts: Floats, norms: Floats | None) -> str:
    """By the recurrence of `poly`, in powers of the distance from the mean."""
    previous, current, whole = np.zeros((3, len(shifts) + 1))
    current[0] = 1 if norms is None else 1 / norms[0]
    for k, shift in enumerate(shifts - shifts[0]):
        following = np.roll(current, 1) - shift * current
        if norms is not None:
            following = (following - norms[k] * previous) / norms[k + 1]
        previous, current, whole = current, following, whole + coefficients[k] * following
    centred = f"({x} - {number(shifts[0])})"
    return total([" * ".join([number(c), *[centred] * k]) for k, c in enumerate(whole)])


def cycled(dialect: Dialect, x: str, period: float) -> str:
    return dialect.write("(:a - :b * FLOOR(:a / :b))", x, number(period))


def by_level(
    dialect: Dialect, variable: Variable, values: Sequence[str], unseen: str | None
) -> str:
    """One of the `values`, by a factor's level. Without `unseen`, as `Variable.read` has it."""
    if unseen is None:
        unseen = "NULL" if variable.usual_level is None else values[variable.usual_level]
    assert variable.levels is not None
    cells = [each if len(variable.expressions) > 1 else (each,) for each in variable.levels]
    keys = [
        _key(dialect, expression, levels)
        for expression, levels in zip(variable.expressions, zip(*cells, strict=True), strict=True)
    ]
    return _lookup(dialect, keys, list(zip(cells, values, strict=True)), unseen)


def _key(dialect: Dialect, expression: Expression, levels: Sequence[Any]) -> Value:
    if not expression.is_bare:
        value = Translator(dialect, expression).whole()
        return value if value.kind == "text" else Value(value.as_number)
    source = expression.inputs[expression.code]
    known = [level for level in levels if level != MISSING_GROUP]
    are_quantities = all(
        isinstance(each, numbers.Real | pd.Timestamp | pd.Timedelta) for each in known
    )
    # A double would merge identifiers above 2⁵³.
    is_exact = not any(isinstance(each, int) and abs(each) > 2**53 for each in known)
    if source.kind in ("text", "category") and known and are_quantities:
        source = replace(source, kind=_kind_of(known[0]))
    if not is_exact:
        source = replace(source, kind="text")
    return filled_column(dialect, source, as_text=source.kind in ("text", "category"))


def _kind_of(level: Any) -> Any:
    kinds = {bool: "boolean", pd.Timestamp: "date", pd.Timedelta: "duration"}
    return kinds.get(type(level), "number")


def _lookup(
    dialect: Dialect, keys: Sequence[Value], cells: list[tuple[tuple[Any, ...], str]], unseen: str
) -> str:
    if not keys:
        return cells[0][1]
    key, groups = keys[0], dict[Any, list[tuple[tuple[Any, ...], str]]]()
    for (level, *rest), value in cells:
        groups.setdefault(level, []).append((tuple(rest), value))
    values = {level: _lookup(dialect, keys[1:], own, unseen) for level, own in groups.items()}
    if_missing = values.get(MISSING_GROUP)
    branches = {
        constant(dialect, str(level).strip(" ") if key.kind == "text" else level).sql: value
        for level, value in values.items()
        if value != unseen and (key.kind == "text" or level != MISSING_GROUP)
    }
    found = case(branches, unseen, key.sql)
    return found if if_missing is None else case({f"{key.sql} IS NULL": if_missing}, found)
