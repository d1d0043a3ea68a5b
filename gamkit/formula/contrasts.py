"""Code the parametric terms with patsy's contrasts, column order and column names."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from patsy import Term, Treatment
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from gamkit.arrays import Floats, Matrix
from gamkit.errors import FormulaError, LimitError, blaming
from gamkit.formula.columns import Column, listing, spread_rows
from gamkit.formula.expressions import explaining
from gamkit.formula.frame import ModelFrame
from gamkit.formula.limits import MAX_CELLS, check_design_size
from gamkit.formula.parsing import ProductSyntax
from gamkit.formula.terms import Block, ParametricTerm, Predictor, Variable, term_axes
from gamkit.grid.outline import coarse_quantiles

_ROWS_FOR_A_RUG = 4000


@dataclass(frozen=True)
class Factor:
    """One operand of a product, which patsy calls a factor even if it is numeric."""

    label: str
    variable: Variable
    contrast: Any = None

    def code(self, full_rank: bool) -> tuple[Matrix | None, list[str]]:
        """Its contrasts, unless it is numeric, and the names of its columns."""
        levels, width = self.variable.levels, self.variable.width
        if levels is None:
            return None, [f"{self.label}[{i}]" for i in range(width)] if width > 1 else [self.label]
        with explaining(self.label):
            try:
                coded = code_contrast_matrix(full_rank, levels, self.contrast, default=Treatment)
            except Exception as error:
                raise FormulaError(f"{error}. The levels are {listing(levels)}.") from error
            matrix = np.array(coded.matrix, dtype=np.float64)
            if len(matrix) != len(levels) or not np.isfinite(matrix).all():
                raise FormulaError(
                    f"the contrasts need a finite row for each of {listing(levels)}."
                )
        return matrix, [f"{self.label}{suffix}" for suffix in coded.column_suffixes]


def code_terms(
    products: Sequence[ProductSyntax],
    factors: Mapping[str, Factor],
    has_intercept: bool,
    frame: ModelFrame,
) -> tuple[tuple[str, ...], dict[str, ParametricTerm]]:
    """The design's column names, and each term by its label."""
    numeric = {label for label, factor in factors.items() if factor.variable.levels is None}
    names: list[str] = []
    terms = {}
    for group in _groups(products, numeric, has_intercept):
        spanned: set[Any] = set()
        for product in group:
            labels = [source.label for source in product.sources]
            codings = pick_contrasts_for_term(Term(labels), numeric, spanned)
            if not labels:
                names.append("Intercept")
                continue
            start, own = len(names), [factors[label] for label in labels]
            with blaming(product.label):
                check_cells([factor.variable for factor in own])
                blocks = tuple(_block(own, coding, names) for coding in codings)
            variables = tuple(factor.variable for factor in own)
            predictors, sample = _describe_axes(variables, frame)
            columns = np.arange(start, len(names))
            terms[product.label] = ParametricTerm(
                product.label, columns, variables, blocks, predictors, sample
            )
    return tuple(names), terms


def check_cells(variables: Sequence[Variable]) -> None:
    count = math.prod(len(each.levels) for each in variables if each.levels is not None)
    if count > MAX_CELLS:
        raise LimitError(
            f"its factors have {count:,} combinations of levels, and the limit is {MAX_CELLS:,}. "
            "Use re(a, b) for random intercepts in the combinations that occur."
        )


def _groups(
    products: Sequence[ProductSyntax], numeric: set[str], has_intercept: bool
) -> list[list[ProductSyntax]]:
    """Terms grouped by their numeric factors, those with none first, and then by order."""
    groups: dict[frozenset[str], list[ProductSyntax]] = {
        frozenset(): [ProductSyntax("Intercept", ())] if has_intercept else []
    }
    for product in products:
        key = frozenset(source.label for source in product.sources) & numeric
        groups.setdefault(key, []).append(product)
    return [sorted(group, key=lambda product: len(product.sources)) for group in groups.values()]


def _block(factors: Sequence[Factor], full_rank: Mapping[str, bool], names: list[str]) -> Block:
    """Code one block of a term, and append its columns to `names`."""
    coded = {
        position: factor.code(full_rank.get(factor.label, False))
        for position, factor in enumerate(factors)
        if factor.variable.levels is None or factor.label in full_rank
    }
    pieces = [own_names for _, own_names in coded.values()]
    check_design_size(len(names) + math.prod(map(len, pieces)))
    names.extend(":".join(reversed(each)) for each in itertools.product(*reversed(pieces)))
    return tuple((position, matrix) for position, (matrix, _) in coded.items())


def _describe_axes(
    variables: Sequence[Variable], frame: ModelFrame
) -> tuple[tuple[Predictor, ...], tuple[Floats, ...]]:
    axes = term_axes(variables)
    texts = {variable.predictor: variable.expressions[0].text for variable in variables}
    columns = [frame.values[texts[a]] if a in texts else frame.rows[a.name] for a in axes]
    if any(column.values.ndim > 1 for column in columns):
        return (), ()
    return axes, tuple(
        _quantiles(column) if axis.levels is None else np.empty(0)
        for axis, column in zip(axes, columns, strict=True)
    )


def _quantiles(column: Column) -> Floats:
    """The exact extremes and, between them, coarse quantiles of at most a few thousand rows."""
    values = column.floats()
    if column.missing is not None or column.maybe_infinite:
        values = values[np.isfinite(values)]
    if not len(values):
        return values
    ordered = np.sort(values[spread_rows(len(values), _ROWS_FOR_A_RUG)])
    quantiles = coarse_quantiles(
        lambda shares: ordered[np.round(shares * (len(ordered) - 1)).astype(np.intp)], len(ordered)
    )
    quantiles[0], quantiles[-1] = values.min(), values.max()
    return quantiles
