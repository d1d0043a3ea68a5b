"""The model specification, and the design matrices that it makes from data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Mask
from gamkit.errors import DataError, GamError, unknown
from gamkit.formula.columns import Column
from gamkit.formula.expressions import Expression, needed_columns
from gamkit.formula.frame import ModelFrame, model_frame, read_weights
from gamkit.formula.limits import check_design_size
from gamkit.formula.response import Response, read_follow_up
from gamkit.formula.sharing import may_change
from gamkit.formula.tables import Table
from gamkit.formula.terms import ParametricTerm, SmoothTerm, Variable
from gamkit.grid.threads import in_parallel
from gamkit.terms.rows import ParametricLayout, Rows


@dataclass(frozen=True, eq=False)
class Design:
    """The engine's arrays for some data, and the way back to the data's rows."""

    rows: Rows
    """The rows that are complete and have positive weight."""
    index: pd.Index
    """The labels of all input rows."""
    used: Mask | None
    """Which input rows are in `rows`; `None` if all are."""
    n_missing: int
    columns: dict[str, Column]
    """The data columns that the terms read, in the same rows as `rows`."""
    trials: bool = False
    """Whether the response is the proportion of successes, and the weights include the trials."""
    others: tuple[Design, ...] = field(default=(), kw_only=True)
    """In a partition of a Dask frame, the designs of the model's other formulas."""

    def with_own_arrays(self) -> Design:
        """The same design, with one copy of each array that the caller could still write to."""
        rows = self.rows
        arrays = [each for smooth in rows.smooths for each in (*smooth.x, smooth.multiplier)]
        arrays += [rows.offset, rows.response, rows.weights]
        arrays += [column.values for column in self.columns.values()]
        exposed = {
            each.ctypes.data: each for each in arrays if each is not None and may_change(each)
        }
        copies = dict(zip(exposed, in_parallel(np.copy, list(exposed.values())), strict=True))

        def own(array: Any) -> Any:
            return None if array is None else copies.get(array.ctypes.data, array)

        smooths = tuple(
            replace(each, x=tuple(map(own, each.x)), multiplier=own(each.multiplier))
            for each in rows.smooths
        )
        others = {name: own(getattr(rows, name)) for name in ("offset", "response", "weights")}
        columns = {k: replace(each, values=own(each.values)) for k, each in self.columns.items()}
        return replace(self, rows=replace(rows, smooths=smooths, **others), columns=columns)

    def series(self, values: Floats, name: str | None = None) -> pd.Series:
        """Label a value per used row, or several as a frame."""
        index = self.index if self.used is None else self.index[self.used]
        return (
            pd.DataFrame(values, index) if values.ndim > 1 else pd.Series(values, index, name=name)
        )

    def expand(self, values: Floats) -> Floats:
        """Spread values for the used rows, along the first axis, over all rows; NaN in the rest."""
        if self.used is None:
            return values
        padded = np.full((len(self.used), *np.shape(values)[1:]), np.nan)
        padded[self.used] = values
        return padded


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """Everything that was learnt about a formula from the training data, but none of their rows."""

    formula: str
    response_name: str
    event: str | None
    """The outcome that a binomial model counts: a level, "1", "True" or the successes' name."""
    has_intercept: bool
    column_names: tuple[str, ...]
    terms: tuple[ParametricTerm | SmoothTerm, ...]
    """In the formula's order, without the intercept."""
    offsets: dict[str, Variable]
    response: Response | None = None
    """Only training needs it, so a saved file leaves it out."""
    strata: Variable | None = None
    """A Cox model's strata. Only its survival curves need them."""

    @cached_property
    def parametric_terms(self) -> tuple[ParametricTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, ParametricTerm))

    @cached_property
    def smooth_terms(self) -> tuple[SmoothTerm, ...]:
        return tuple(term for term in self.terms if isinstance(term, SmoothTerm))

    @property
    def written_terms(self) -> tuple[ParametricTerm | SmoothTerm, ...]:
        """Without those that `missing="level"` added."""
        return tuple(t for t in self.terms if not (isinstance(t, SmoothTerm) and t.is_missingness))

    @property
    def term_labels(self) -> tuple[str, ...]:
        return tuple(term.label for term in self.terms)

    @property
    def offset_labels(self) -> tuple[str, ...]:
        return tuple(self.offsets)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The data columns that prediction needs."""
        return needed_columns(self._expressions)

    @cached_property
    def layout(self) -> ParametricLayout:
        factors = [term for term in self.parametric_terms if term.is_categorical]
        dense = [term.columns for term in self.parametric_terms if not term.is_categorical]
        return ParametricLayout(
            self.column_names,
            np.concatenate([np.arange(int(self.has_intercept)), *dense]),
            tuple(term.columns for term in factors),
            tuple(term.cell_coding() for term in factors),
        )

    def evaluate(self, data: Any) -> Design:
        """The design of new rows. Those with a missing predictor are left out of `Design.rows`."""
        table = Table(data)
        for name in self.variables:
            if not table.has(name):
                hint = unknown("column", name, set(table.names).difference(self.variables))
                guess = hint.partition("Did you mean ")[2]
                raise DataError(
                    f"The model needs the column {name!r}, which the data do not have."
                    + (f" Is it {guess}" if guess else "")
                )
        return self._design(model_frame(table, self._expressions))

    def training_design(self, data: Any) -> Design:
        """The design, with response and weights, of one partition of the training data."""
        if self.response is None:
            raise GamError("A model that was loaded from a file cannot read training data.")
        table = Table(data)
        own = {e.text: e for variable in self.response.variables for e in variable.expressions}
        weights = read_weights(table, self.response.weights)
        frame = model_frame(
            table, own | self._expressions | {**self.response.also}, weights, self.response.counts
        )
        if self.response.missing == "raise":
            frame.incomplete.report("raise")
        return self.design_with_response(frame, self.response)

    def design_with_response(self, frame: ModelFrame, response: Response) -> Design:
        y, weights = response.read(frame)
        if response.times:
            y = read_follow_up(y, response.times, self.strata, frame.values).columns
        design = self._design(frame)
        rows = replace(design.rows, response=y, weights=weights)
        if self.strata:
            design.columns.update({k: frame.rows[k] for k in self.strata.predictor.variables})
        return replace(design, rows=rows, trials=bool(response.counts))

    @cached_property
    def _expressions(self) -> dict[str, Expression]:
        variables = [variable for term in self.terms for variable in term.variables]
        variables += self.offsets.values()
        return {each.text: each for variable in variables for each in variable.expressions}

    def _design(self, frame: ModelFrame) -> Design:
        values, n = frame.values, len(frame.rows)
        check_design_size(len(self.layout.dense_columns), n)
        dense = np.empty((len(self.layout.dense_columns), n))
        filled = int(self.has_intercept)
        dense[:filled] = 1
        factors = []
        for term in self.parametric_terms:
            encoded = [variable.read(values) for variable in term.variables]
            if term.is_categorical:
                factors.append(term.cell_codes(encoded))
            else:
                dense[filled : filled + len(term.columns)] = term.expand(encoded)
                filled += len(term.columns)
        offsets = [variable.read(values) for variable in self.offsets.values()]
        rows = Rows(
            dense,
            tuple(factors),
            tuple(term.read(values) for term in self.smooth_terms),
            sum(offsets[1:], offsets[0]) if offsets else None,
        )
        index, columns = frame.rows.rows.index, {k: frame.rows[k] for k in self.variables}
        return Design(rows, index, frame.used, frame.incomplete.n_incomplete, columns)
