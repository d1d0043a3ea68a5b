"""The model frame: the formula's expressions on the rows that are complete and have weight."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Mask
from gamkit.errors import DataError, FormulaError, MissingDataWarning, unknown, warn
from gamkit.formula.columns import Column, mask_or_none
from gamkit.formula.expressions import Expression
from gamkit.formula.tables import Subset, Table

Evaluator = Callable[[Expression, Subset], tuple[Expression, Column]]
"""Gives an expression's values, and the expression that will reproduce them."""

_POLICIES = ("warn", "drop", "raise", "level")


@dataclass(frozen=True)
class IncompleteRows:
    """How many rows are incomplete, and which columns make them so."""

    n_rows: int
    n_incomplete: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    def __add__(self, other: IncompleteRows) -> IncompleteRows:
        names = self.counts | other.counts
        counts = {name: self.counts.get(name, 0) + other.counts.get(name, 0) for name in names}
        return IncompleteRows(
            self.n_rows + other.n_rows, self.n_incomplete + other.n_incomplete, counts
        )

    def __str__(self) -> str:
        worst = sorted(self.counts.items(), key=lambda item: -item[1])
        where = ", ".join(f"{name} ({count:,})" for name, count in worst)
        return f"{self.n_incomplete:,} of {self.n_rows:,} rows have missing values, in {where}."

    def report(self, missing: str) -> None:
        if self.n_incomplete and missing == "raise":
            raise DataError(f"{self} Fill them in, or pass missing='drop' to leave those rows out.")
        if self.n_incomplete and missing == "level":
            warn(f"{self} They were left out: only a predictor may be missing.", MissingDataWarning)
        if self.n_incomplete and missing == "warn":
            warn(f"{self} They were left out; missing='drop' does so quietly.", MissingDataWarning)

    def nothing_left(self) -> DataError:
        if self.n_incomplete:
            return DataError(f"No rows are left to fit: {self}")
        reason = "no row has any weight or trials" if self.n_rows else "the data are empty"
        return DataError(f"There are no rows to fit: {reason}.")


class ModelFrame(NamedTuple):
    """The usable rows, and each expression's values in them, by the expression's text."""

    rows: Subset
    used: Mask | None
    incomplete: IncompleteRows
    expressions: dict[str, Expression]
    values: dict[str, Column]
    weights: Floats | None


def check_policy(missing: str) -> None:
    if not isinstance(missing, str) or missing not in _POLICIES:
        raise DataError(unknown("value of missing", missing, _POLICIES))


def read_weights(table: Table, weights: Any) -> Column | None:
    if weights is None:
        return None
    column = table[weights] if isinstance(weights, str) else table.read(weights, "weights")
    column = column.as_numbers()
    if column.values.ndim > 1:
        raise DataError("The weights must be a single column.")
    if (negative := column.finite_floats() < 0).any():
        raise column.error(negative, ", but a weight cannot be negative.")
    return column


def new_weights(data: Any, weights: Any) -> Floats:
    """The prior weights of rows to predict: one number, or as in a fit. NaN where missing."""
    if isinstance(weights, numbers.Real):
        data, weights = {"weights": weights}, "weights"
    column = read_weights(Table(data), weights)
    assert column is not None
    if (zero := column.floats() == 0).any():
        raise column.error(zero, ", but the weights of new rows must be positive.")
    return column.floats()


def replay(expression: Expression, rows: Subset) -> tuple[Expression, Column]:
    return expression, expression.evaluate(rows)


def model_frame(
    table: Table,
    expressions: Mapping[str, Expression],
    weights: Column | None = None,
    counts: tuple[str, ...] = (),
    evaluator: Evaluator | None = None,
) -> ModelFrame:
    """Evaluate the expressions, leaving rows out until no value is missing.

    `counts` names the successes and failures: a row with neither is left out. Giving an `evaluator`
    means that the expressions learn, so there must be rows, and they learn again if more are lost.
    """
    columns = [table[name] for each in expressions.values() for name in each.required]
    columns += [weights] if weights else []
    missing = {column.name: column.missing for column in columns if column.missing is not None}
    weightless = None if weights is None else mask_or_none(weights.floats() == 0)
    for _ in range(3):
        used, summary = _combine(len(table), missing, weightless)
        rows = Subset(table, None if used is None else np.flatnonzero(used))
        if evaluator and not len(rows):
            raise summary.nothing_left()
        final, values = {}, {}
        for text, each in expressions.items():
            final[text], values[text] = (evaluator or replay)(each, rows)
        lost = {
            column.name: column.missing for column in values.values() if column.missing is not None
        }
        no_trials = _without_trials([values[text] for text in counts])
        if not lost and no_trials is None:
            prior = rows.restrict(weights).floats() if weights else None
            return ModelFrame(rows, used, summary, final, values, prior)
        missing |= {name: _widen(mask, used, missing.get(name)) for name, mask in lost.items()}
        weightless = weightless if no_trials is None else _widen(no_trials, used, weightless)
    raise FormulaError(
        f"{next(iter(lost), counts)} makes new missing values each time rows are left out. "
        "Compute it first and add it to the data as a column."
    )


def _combine(
    n: int, missing: dict[str, Mask], weightless: Mask | None
) -> tuple[Mask | None, IncompleteRows]:
    if not missing:
        return None if weightless is None else ~weightless, IncompleteRows(n)
    wanted = np.ones(n, dtype=bool) if weightless is None else ~weightless
    incomplete = np.logical_or.reduce(list(missing.values())) & wanted
    counts = {name: int(np.count_nonzero(mask & wanted)) for name, mask in missing.items()}
    counts = {name: count for name, count in counts.items() if count}
    return wanted & ~incomplete, IncompleteRows(n, int(np.count_nonzero(incomplete)), counts)


def _without_trials(counts: list[Column]) -> Mask | None:
    if not counts or any(column.values.ndim > 1 for column in counts):
        return None
    return mask_or_none(np.logical_and.reduce([column.floats() == 0 for column in counts]))


def _widen(mask: Mask, used: Mask | None, earlier: Mask | None) -> Mask:
    """Turn a mask over the used rows into one over all rows, and add it to an earlier one."""
    if used is None:
        return mask
    wide = np.zeros(len(used), dtype=bool) if earlier is None else earlier.copy()
    wide[used] = mask
    return wide
