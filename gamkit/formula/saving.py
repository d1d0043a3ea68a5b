"""Write a `ModelSpec` as plain data. docs/saving.md describes the format; `loading` reads it."""

from __future__ import annotations

import datetime
import math
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Matrix
from gamkit.errors import GamError, blaming
from gamkit.formula.expressions import Expression
from gamkit.formula.spec import ModelSpec
from gamkit.formula.terms import ParametricTerm, SmoothTerm
from gamkit.formula.variables import Variable

VERSION = 1


def spec_to_dict(spec: ModelSpec) -> dict[str, Any]:
    return {
        "version": VERSION,
        "formula": spec.formula,
        "response_name": spec.response_name,
        "event": spec.event,
        "has_intercept": spec.has_intercept,
        "column_names": list(spec.column_names),
        "terms": [_term(term) for term in spec.terms],
        "offsets": {label: _variable(variable) for label, variable in spec.offsets.items()},
    }


def _term(term: ParametricTerm | SmoothTerm) -> dict[str, Any]:
    with blaming(term.label):
        if isinstance(term, SmoothTerm):
            return {
                "type": "smooth",
                "label": term.label,
                "kind": _value(term.kind),
                "options": {name: _value(value) for name, value in term.options.items()},
                "arguments": [_variable(argument) for argument in term.arguments],
                "by": None if term.by_variable is None else _variable(term.by_variable),
            }
        return {
            "type": "parametric",
            "label": term.label,
            "first_column": int(term.columns[0]),
            "variables": [_variable(variable) for variable in term.variables],
            "blocks": [
                [
                    {"variable": position, "contrasts": _contrasts(coding)}
                    for position, coding in block
                ]
                for block in term.blocks
            ],
            "sample": [quantiles.tolist() for quantiles in term.sample],
        }


def _contrasts(coding: Matrix | None) -> dict[str, Any] | None:
    """Only the entries that are not zero: most contrasts have few."""
    if coding is None:
        return None
    rows, columns = np.nonzero(coding)
    return {
        "width": coding.shape[1],
        "rows": rows.tolist(),
        "columns": columns.tolist(),
        "values": coding[rows, columns].tolist(),
    }


def _variable(variable: Variable) -> dict[str, Any]:
    return {
        "expressions": [_expression(expression) for expression in variable.expressions],
        "levels": None if variable.levels is None else _value(list(variable.levels)),
        "is_date": variable.is_date,
        "width": variable.width,
    }


def _expression(expression: Expression) -> dict[str, Any]:
    if not expression.is_plain:
        raise _needs_pickle(f"{expression.text}, which is more than arithmetic and NumPy functions")
    return {
        "text": expression.text,
        "code": expression.code,
        "inputs": {
            name: {"column": i.column, "kind": i.kind, "order": _value([*i.order]), "zone": i.zone}
            for name, i in expression.inputs.items()
        },
        "constants": {name: _value(value) for name, value in expression.constants.items()},
    }


def _value(value: Any) -> Any:
    """A value as JSON has it, or else as an object whose one key names its type."""
    match value:
        case datetime.date() | np.datetime64():
            return {"date": pd.Timestamp(value).isoformat()}
        case datetime.timedelta() | np.timedelta64():
            return {"duration": pd.Timedelta(value).isoformat()}
        case np.generic():
            return _value(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return [_value(item) for item in value]
        case tuple():
            return {"tuple": _value(list(value))}
        case np.ndarray() | pd.Series() | pd.Index():
            listed = _value(value.tolist())
            return {"array": listed} if value.dtype.kind in "fiu" else listed
        case pd.Interval():
            return {"interval": _value([value.left, value.right, value.closed])}
    raise _needs_pickle(f"an object of type {type(value).__name__}")


def _needs_pickle(what: str) -> GamError:
    return GamError(f"This model cannot be saved as plain data, for it uses {what}. Use pickle.")
