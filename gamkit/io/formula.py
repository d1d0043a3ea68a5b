"""The records of a learnt formula. Only plain expressions, those on the allow-list, are read."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta

from gamkit.arrays import Matrix
from gamkit.formula import expressions, limits, terms
from gamkit.formula.columns import Kind, brief
from gamkit.formula.contrasts import check_cells
from gamkit.formula.design import ModelSpec
from gamkit.io.constants import Constant
from gamkit.io.container import require
from gamkit.io.records import Count, Record, needs_pickle
from gamkit.smoothers.base import NodeSmoother

_ALIAS = re.compile(r"_[ck]\d+")
_Zone: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z][\w+:-]*(/[\w+-]+)*\Z")]
_Width: TypeAlias = Annotated[int, Meta(gt=0, le=limits.MAX_COLUMNS)]


def _are_levels(levels: tuple[Any, ...]) -> bool:
    return len(set(levels)) == len(levels) and None not in levels


class Input(Record):
    stands_for = expressions.Input
    column: str
    kind: Kind
    order: tuple[Constant, ...]
    zone: _Zone | None
    fill: Constant = None

    @classmethod
    def is_consistent(cls, made: expressions.Input) -> bool:
        return _are_levels(made.order)


class Expression(Record):
    stands_for = expressions.Expression
    text: str
    code: Annotated[str, Meta(max_length=limits.MAX_FORMULA_LENGTH)]
    inputs: dict[str, Input]
    constants: dict[str, Constant]

    @classmethod
    def overrides(cls, made: expressions.Expression) -> dict[str, Any]:
        if not made.is_plain:
            raise needs_pickle(f"{made.text}, which is more than arithmetic and NumPy functions")
        for source in made.inputs.values():
            if not isinstance(source.zone, str | None):
                raise needs_pickle(f"{source.column}, whose time zone has no name or fixed offset")
        inputs = made.inputs.items()
        return {"inputs": {name: replace(i, order=_needed_order(i, made)) for name, i in inputs}}

    @classmethod
    def is_consistent(cls, made: expressions.Expression) -> bool:
        require(made.is_plain, f"the expression {brief(made.code)} is not allowed")
        return all(map(_ALIAS.fullmatch, made.inputs | made.constants))


def _needed_order(source: expressions.Input, expression: expressions.Expression) -> tuple[Any, ...]:
    """An ordered categorical's levels, without those that no row has and the code does not name."""
    if expression.is_bare or not source.order:
        return ()
    nodes = ast.walk(ast.parse(expression.code))
    named = [node.value for node in nodes if isinstance(node, ast.Constant)]
    named += [value for value in expression.constants.values() if np.ndim(value) == 0]
    dropped = set(source.unused).difference(named)
    return tuple(level for level in source.order if level not in dropped)


class Variable(Record):
    stands_for = terms.Variable
    expressions: tuple[Expression, ...]
    levels: tuple[Constant, ...] | None
    is_date: bool
    width: _Width

    @classmethod
    def is_consistent(cls, made: terms.Variable) -> bool:
        if made.levels is None:
            return len(made.expressions) == 1
        is_factor = made.width == 1 and len(made.levels) > 0 and _are_levels(made.levels)
        return is_factor and 0 < len(made.expressions) <= limits.MAX_SMOOTH_PREDICTORS


class SmoothTerm(Record, tag="smooth"):
    stands_for = terms.SmoothTerm
    label: str
    kind: str
    options: dict[str, Constant]
    arguments: Annotated[tuple[Variable, ...], Meta(min_length=1, max_length=limits.MAX_SLOPES + 1)]
    by_variable: Variable | None

    @classmethod
    def overrides(cls, made: terms.SmoothTerm) -> dict[str, Any]:
        """A built-in smoother that was given as an object lives on in its curves."""
        if isinstance(made.kind, str):
            return {}
        kind = made.kind if isinstance(made.kind, type) else type(made.kind)
        if not (issubclass(kind, NodeSmoother) and kind.__module__.startswith("gamkit.")):
            raise needs_pickle(f"a smoother of your own in {made.label}")
        return {"kind": kind.__name__}

    @classmethod
    def is_consistent(cls, made: terms.SmoothTerm) -> bool:
        return all(each.width == 1 for each in made.variables)


class Contrasts(Record):
    """Only the entries that are not zero: most contrasts have few."""

    stands_for = SimpleNamespace
    width: _Width
    rows: list[Count]
    columns: list[Count]
    values: list[float]

    @classmethod
    def overrides(cls, made: Matrix) -> dict[str, Any]:
        rows, columns = np.nonzero(made)
        values = made[rows, columns]
        return {"width": made.shape[1], "rows": rows, "columns": columns, "values": values}


class Operand(Record):
    """One variable of a block, by its position in the term."""

    stands_for = SimpleNamespace
    variable: Count
    contrasts: Contrasts | None

    @classmethod
    def overrides(cls, made: tuple[int, Matrix | None]) -> dict[str, Any]:
        return {"variable": made[0], "contrasts": made[1]}


class ParametricTerm(Record, tag="parametric"):
    stands_for = terms.ParametricTerm
    label: str
    first_column: Count
    variables: Annotated[
        tuple[Variable, ...], Meta(min_length=1, max_length=limits.MAX_INTERACTION_ORDER)
    ]
    blocks: Annotated[tuple[tuple[Operand, ...], ...], Meta(min_length=1)]
    sample: tuple[list[float], ...]

    @classmethod
    def overrides(cls, made: terms.ParametricTerm) -> dict[str, Any]:
        return {"first_column": made.columns[0]}

    @classmethod
    def build(cls, **fields: Any) -> terms.ParametricTerm:
        """Its contrasts stay sparse until `Formula` has checked the size of the whole design."""
        own, first = fields["variables"], fields.pop("first_column")
        check_cells(own)
        width = sum(_width(block, own) for block in fields["blocks"])
        limits.check_design_size(width)
        sample = tuple(map(np.array, fields.pop("sample")))
        axes = terms.term_axes(own) if sample else ()
        require(len(axes) == len(sample), "a term is incomplete")
        columns = np.arange(first, first + width)
        return terms.ParametricTerm(columns=columns, predictors=axes, sample=sample, **fields)


def _width(block: tuple[Any, ...], own: tuple[terms.Variable, ...]) -> int:
    positions = {part.variable for part in block}
    require(0 < len(positions) == len(block) and max(positions) < len(own), "a block is wrong")
    for part in block:
        is_numeric = own[part.variable].levels is None
        require((part.contrasts is None) == is_numeric, "a factor and its contrasts differ")
    return math.prod((part.contrasts or own[part.variable]).width for part in block)


def _with_matrices(term: Any) -> Any:
    if not isinstance(term, terms.ParametricTerm):
        return term

    def matrix(part: Any) -> Matrix | None:
        if (entries := part.contrasts) is None:
            return None
        n_levels = len(term.variables[part.variable].levels or ())
        limits.check_design_size(n_levels)
        dense = np.zeros((n_levels, entries.width))
        dense[entries.rows, entries.columns] = entries.values
        return dense

    blocks: Any = term.blocks
    return replace(term, blocks=tuple(tuple((p.variable, matrix(p)) for p in b) for b in blocks))


class Formula(Record):
    stands_for = ModelSpec
    formula: str
    response_name: str
    event: str | None
    has_intercept: bool
    column_names: Annotated[tuple[str, ...], Meta(max_length=limits.MAX_COLUMNS)]
    terms: Annotated[tuple[ParametricTerm | SmoothTerm, ...], Meta(max_length=limits.MAX_TERMS)]
    offsets: dict[str, Variable]
    strata: Variable | None = None

    @classmethod
    def build(cls, **fields: Any) -> ModelSpec:
        spec = ModelSpec(**fields)
        taken = [column for term in spec.parametric_terms for column in term.columns.tolist()]
        is_whole = [0] * spec.has_intercept + sorted(taken) == [*range(len(spec.column_names))]
        require(is_whole, "the formula's columns and terms do not match")
        return replace(spec, terms=tuple(map(_with_matrices, spec.terms)))

    @classmethod
    def is_consistent(cls, made: ModelSpec) -> bool:
        return all(each.levels is None and each.width == 1 for each in made.offsets.values())
