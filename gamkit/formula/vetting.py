"""The allow-list: which expressions are plain.

A plain expression works row by row, can run no code of its author's choosing, and takes time and
memory in proportion to its rows. Only plain expressions are saved and loaded.

Every operation must involve a column, and arithmetic is on numbers alone. It is therefore NumPy's,
of fixed width: there are no huge integers and no repeated strings or lists.
"""

from __future__ import annotations

import ast
import datetime
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from gamkit.formula.transforms import TRANSFORMS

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


class Holds(Enum):
    NUMBER_COLUMN = auto()
    TEXT_COLUMN = auto()
    TIME_COLUMN = auto()
    NUMBER = auto()
    TEXT = auto()
    TIME = auto()
    LIST = auto()
    NONE = auto()
    OTHER = auto()


COLUMN_HOLDS = {
    "number": Holds.NUMBER_COLUMN,
    "boolean": Holds.NUMBER_COLUMN,
    "date": Holds.TIME_COLUMN,
    "duration": Holds.TIME_COLUMN,
    "text": Holds.TEXT_COLUMN,
    "category": Holds.TEXT_COLUMN,
}
_COLUMNS = set(COLUMN_HOLDS.values())
_NUMBERS = {Holds.NUMBER_COLUMN, Holds.NUMBER}
_TIMES = {Holds.TIME_COLUMN, Holds.TIME}
_ELEMENTS = _COLUMNS | _NUMBERS | _TIMES | {Holds.TEXT}


def is_plain(code: str, names: Mapping[str, Holds]) -> bool:
    """Whether `code` is on the allow-list, given what each of its names holds."""
    try:
        return _result(ast.parse(code, mode="eval").body, names) in _COLUMNS
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def holds(constant: Any) -> Holds:
    match constant:
        case None:
            return Holds.NONE
        case float() | int() if isinstance(constant, float) or abs(constant) < 2**63:
            return Holds.NUMBER
        case str() if len(constant) <= _LONGEST_TEXT:
            return Holds.TEXT
        case datetime.date() | datetime.timedelta():
            return Holds.TIME
        case list() | tuple() | np.ndarray():
            return Holds.LIST
    return Holds.OTHER


def _result(node: ast.expr, names: Mapping[str, Holds]) -> Holds:
    """What an expression gives; `OTHER` if any part of it is not allowed."""
    match node:
        case ast.Constant(value=value):
            return holds(value)
        case ast.Name(id=name):
            return names.get(name, Holds.OTHER)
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
            if state <= {Holds.NUMBER, Holds.LIST, Holds.NONE}:
                return _combine([_result(argument, names) for argument in node.args], _COLUMNS)
    return Holds.OTHER


def _arithmetic_result(op: ast.operator, operands: list[Holds]) -> Holds:
    if not (isinstance(op, _ON_TIMES) and _TIMES.issuperset(operands)):
        return _combine(operands, _NUMBERS)
    return _combine(
        operands, _TIMES, Holds.NUMBER_COLUMN if isinstance(op, ast.Div) else Holds.TIME_COLUMN
    )


def _numpy_result(name: str, arguments: list[Holds]) -> Holds:
    if len(arguments) not in ELEMENTWISE.get(name, ()):
        return Holds.OTHER
    if name == "isin":
        return _combine(arguments[:1], _COLUMNS) if arguments[1] is Holds.LIST else Holds.OTHER
    if name == "where" and not set(arguments) <= _NUMBERS:
        return _combine(arguments, _ELEMENTS, Holds.TEXT_COLUMN)
    if name == "clip" and arguments[0] is Holds.NUMBER_COLUMN:
        return _combine(arguments, _NUMBERS | {Holds.NONE})
    return _combine(arguments, _NUMBERS)


def _combine(
    operands: list[Holds], allowed: set[Holds], gives: Holds = Holds.NUMBER_COLUMN
) -> Holds:
    is_allowed = allowed.issuperset(operands) and not _COLUMNS.isdisjoint(operands)
    return gives if is_allowed else Holds.OTHER
