"""Read a `ModelSpec` from plain data that may be damaged or hostile."""

from __future__ import annotations

import math
import re
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamkit.arrays import Matrix
from gamkit.errors import GamError
from gamkit.formula import limits
from gamkit.formula.coding import check_cells
from gamkit.formula.columns import brief
from gamkit.formula.expressions import Expression, Input
from gamkit.formula.saving import VERSION
from gamkit.formula.spec import ModelSpec
from gamkit.formula.terms import Block, ParametricTerm, SmoothTerm, term_axes
from gamkit.formula.variables import Variable
from gamkit.formula.vetting import COLUMN_HOLDS

T = TypeVar("T")

_ALIAS = re.compile(r"_[ck]\d+")
_ZONE = re.compile(r"[A-Za-z][\w+:-]*(/[\w+-]+)*")


def spec_from_dict(stored: dict[str, Any]) -> ModelSpec:
    try:
        return _spec(stored)
    except GamError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise GamError(f"The stored formula is damaged: {brief(error)}.") from None


def _spec(stored: dict[str, Any]) -> ModelSpec:
    if stored["version"] != VERSION:
        raise GamError(
            f"The stored formula has version {brief(stored['version'])}, but this gamkit reads "
            f"version {VERSION}. Upgrade gamkit."
        )
    names = tuple(_a(str, name) for name in _a(list, stored["column_names"]))
    limits.check_design_size(len(names))
    has_intercept = _a(bool, stored["has_intercept"])
    _require(len(stored["terms"]) <= limits.MAX_TERMS, "it has too many terms")
    free = set(range(has_intercept, len(names)))
    terms = tuple(
        _smooth(term) if term["type"] == "smooth" else _parametric(term, free)
        for term in stored["terms"]
    )
    _require(not free and len(names) >= has_intercept, "its columns and terms do not match")
    offsets = {label: _variable(each) for label, each in _a(dict, stored["offsets"]).items()}
    _require(
        all(v.levels is None and v.width == 1 for v in offsets.values()), "an offset is not numeric"
    )
    event = None if stored["event"] is None else _a(str, stored["event"])
    formula, response = _a(str, stored["formula"]), _a(str, stored["response_name"])
    return ModelSpec(formula, response, event, has_intercept, names, terms, offsets)


def _smooth(stored: dict[str, Any]) -> SmoothTerm:
    options = {name: _value(value) for name, value in _a(dict, stored["options"]).items()}
    arguments = tuple(map(_variable, stored["arguments"]))
    by = None if stored["by"] is None else _variable(stored["by"])
    term = SmoothTerm(_a(str, stored["label"]), _a(str, stored["kind"]), options, arguments, by)
    _require(0 < len(arguments) <= limits.MAX_SMOOTH_PREDICTORS, "a smooth has too many predictors")
    _require(all(each.width == 1 for each in term.variables), "a smooth has a matrix in it")
    return term


def _parametric(stored: dict[str, Any], free: set[int]) -> ParametricTerm:
    """Read a term, and take its columns out of `free`."""
    _require(stored["type"] == "parametric", "a term is of no known type")
    variables = tuple(map(_variable, stored["variables"]))
    _require(0 < len(variables) <= limits.MAX_INTERACTION_ORDER, "a term has too many variables")
    check_cells(variables)
    first = end = _a(int, stored["first_column"])
    blocks = []
    for parts in stored["blocks"]:
        width = math.prod(_width(part, variables) for part in parts)
        _require(len(parts) > 0 and width <= len(free), "a term has the wrong size")
        _require(free.issuperset(range(end, end + width)), "its columns and terms do not match")
        free.difference_update(range(end, end + width))
        end += width
        blocks.append(_block(parts, variables))
    sample = tuple(np.array([_a(float, q) for q in each]) for each in stored["sample"])
    axes = term_axes(variables) if sample else ()
    _require(len(axes) == len(sample) and len(blocks) > 0, "a term is incomplete")
    label, columns = _a(str, stored["label"]), np.arange(first, end)
    return ParametricTerm(label, columns, variables, tuple(blocks), axes, sample)


def _width(part: dict[str, Any], variables: tuple[Variable, ...]) -> int:
    variable, contrasts = variables[_a(int, part["variable"])], part["contrasts"]
    _require((contrasts is None) == (variable.levels is None), "a factor and its contrasts differ")
    width = variable.width if contrasts is None else _a(int, contrasts["width"])
    _require(width > 0, "a term has no columns")
    return width


def _block(parts: list[Any], variables: tuple[Variable, ...]) -> Block:
    positions = [part["variable"] for part in parts]
    _require(len(set(positions)) == len(positions), "a term repeats a variable")
    return tuple(
        (position, _contrasts(part["contrasts"], variables[position]))
        for position, part in zip(positions, parts, strict=True)
    )


def _contrasts(stored: dict[str, Any], variable: Variable) -> Matrix | None:
    if variable.levels is None:
        return None
    limits.check_design_size(len(variable.levels))
    matrix = np.zeros((len(variable.levels), stored["width"]))
    for row, column, value in zip(stored["rows"], stored["columns"], stored["values"], strict=True):
        matrix[_a(int, row), _a(int, column)] = _a(float, value)
    return matrix


def _variable(stored: dict[str, Any]) -> Variable:
    expressions = tuple(map(_expression, stored["expressions"]))
    levels = None if stored["levels"] is None else _levels(stored["levels"])
    width = _a(int, stored["width"])
    most = 1 if levels is None else limits.MAX_SMOOTH_PREDICTORS
    _require(0 < len(expressions) <= most and levels != (), "a variable is incomplete")
    _require(0 < width <= (1 if levels else limits.MAX_COLUMNS), "a variable has the wrong size")
    return Variable(expressions, levels, _a(bool, stored["is_date"]), width)


def _expression(stored: dict[str, Any]) -> Expression:
    inputs = {name: _input(each) for name, each in _a(dict, stored["inputs"]).items()}
    constants = {name: _value(each) for name, each in _a(dict, stored["constants"]).items()}
    expression = Expression(_a(str, stored["text"]), _a(str, stored["code"]), inputs, constants)
    _require(all(map(_ALIAS.fullmatch, inputs | constants)), "an expression has a forbidden name")
    is_allowed = len(expression.code) <= limits.MAX_FORMULA_LENGTH and expression.is_plain
    _require(is_allowed, f"the expression {brief(expression.code)} is not allowed")
    return expression


def _input(stored: dict[str, Any]) -> Input:
    kind, zone = stored["kind"], stored["zone"]
    _require(kind in COLUMN_HOLDS, "a column is of no known kind")
    _require(zone is None or bool(_ZONE.fullmatch(zone)), "a time zone is not valid")
    return Input(_a(str, stored["column"]), kind, _levels(stored["order"]), zone)


def _levels(stored: Any) -> tuple[Any, ...]:
    levels = tuple(map(_value, _a(list, stored)))
    _require(len(set(levels)) == len(levels) and None not in levels, "a factor's levels are wrong")
    return levels


def _value(stored: Any) -> Any:
    match stored:
        case None | bool() | int() | float() | str():
            return stored
        case list():
            return [_value(item) for item in stored]
        case {"tuple": list(items)}:
            return tuple(_value(items))
        case {"array": items}:
            return np.array(_value(items), dtype=np.float64)
        case {"float": str(text)}:
            return float(text)
        case {"date": str(text)}:
            return pd.Timestamp(text)
        case {"duration": str(text)}:
            return pd.Timedelta(text)
        case {"interval": list(parts)}:
            return pd.Interval(*_value(parts))
    raise TypeError("a value is of no known type")


def _a(kind: type[T], value: Any) -> T:
    if kind is float and type(value) is int:  # Some JSON tools write 1.0 as 1.
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError(f"{brief(value)} should be of type {kind.__name__}")
    return value


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise GamError(f"The stored formula is damaged: {problem}.")
