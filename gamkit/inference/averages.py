"""Average predictions and average effects: checking the arguments, and making the tables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamkit.arrays import Floats
from gamkit.errors import (
    DataError,
    ExtrapolationWarning,
    GamError,
    require_choice,
    unknown,
    warn,
)
from gamkit.families import Likelihood
from gamkit.formula import ModelSpec, Predictor
from gamkit.inference.effects import Estimate
from gamkit.inference.population import warn_of_missing
from gamkit.inference.prediction import critical_value
from gamkit.inference.submodel import Submodel
from gamkit.inference.tables import wald_pvalues
from gamkit.inference.totals import Summation, Totals

Summer = Callable[[Summation], Totals]
"""Runs a summation over every partition of the rows."""

_RESULT_COLUMNS = ("estimate", "se", "lower", "upper", "pvalue")


@dataclass(frozen=True)
class Averages:
    """An average for each group and, varying faster, each setting."""

    groups: pd.DataFrame
    value: Floats
    loadings: Any
    own: Any
    """Sparse loadings on the random levels' own errors."""

    @classmethod
    def of(cls, summation: Summation, summer: Summer) -> Averages:
        totals = summer(summation)
        _report(totals)
        assert totals.shared is not None
        index, table = totals.shared.index, totals.shared.to_numpy()
        own = sparse.csr_array((len(table), 0))
        if totals.own is not None:
            labels = totals.own.index
            entries = index.get_indexer(labels.droplevel(-1)), labels.codes[-1]
            own = sparse.csr_array((totals.own, entries), (len(table), len(labels.levels[-1])))
        groups = index[:: len(summation.settings)].to_frame(index=False).iloc[:, :-1]
        weights = table[:, :1]
        averages = table[:, 1:] / weights
        own = sparse.diags_array(1 / weights[:, 0]) @ own
        return cls(groups.set_axis(summation.by, axis=1), averages[:, 0], averages[:, 1:], own)

    def estimate(self, value: Floats, jacobian: Any) -> Estimate:
        """Some functions of the averages, by the delta method."""
        return Estimate(value, jacobian @ self.loadings, ((jacobian @ self.own) ** 2).sum(axis=1))

    def on_link_scale(self, family: Likelihood) -> Estimate:
        with np.errstate(all="ignore"):
            linked = np.asarray(family.link(self.value))
            return self.estimate(linked, sparse.diags_array(1 / family.mean_slope(linked)))

    def table(
        self, settings: Sequence[Mapping[str, Any]], results: Sequence[Floats]
    ) -> pd.DataFrame:
        """Each group's and setting's values, and then the `results`."""
        groups, numbers = np.divmod(np.arange(len(results[0])), len(settings))
        parts = self.groups.iloc[groups], pd.DataFrame(list(settings)).reindex(numbers)
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        table = table.rename(columns={name: name + "_" for name in _RESULT_COLUMNS})
        return table.assign(**dict(zip(_RESULT_COLUMNS, results, strict=False)))


def average_prediction(
    submodel: Submodel, summer: Summer, at: Any, by: Any, alpha: float
) -> pd.DataFrame:
    """The limits are found on the link's scale, which keeps them within the mean's range."""
    model = submodel.model
    multiple, settings = critical_value(alpha, model.df_scale), read_settings(model.spec, at)
    names = _names(by)
    if both := [name for name in names if name in settings[0]]:
        raise GamError(f"{both[0]} is in both at and by. Set it or group by it, but not both.")
    averages = Averages.of(Summation(submodel, settings, by=names), summer)
    se = averages.estimate(averages.value, sparse.eye_array(len(averages.value))).se
    linked = averages.on_link_scale(model.family)
    limits = linked.value[:, None] + multiple * linked.se[:, None] * [-1, 1]
    lower, upper = model.family.mean_limits(limits, linked.value).T
    return averages.table(settings, [averages.value, se, lower, upper])


def average_effect(
    submodel: Submodel, summer: Summer, column: Any, values: Any, scale: str, by: Any, alpha: float
) -> pd.DataFrame:
    """A ratio's limits and p-value are found on the log scale."""
    require_choice("scale", scale, ("difference", "ratio"))
    spec, df, names = submodel.spec, submodel.model.df_scale, _names(by)
    multiple = critical_value(alpha, df)
    _require_column(spec, column)
    values = _default_values(spec, column) if values is None else values
    if values is None:
        if scale == "ratio":
            raise GamError(f"A ratio compares values of {column}. Give them, as in values=[0, 1].")
        averages = Averages.of(Summation(submodel, slope_of=column, by=names), summer)
        effect = averages.estimate(averages.value, sparse.eye_array(len(averages.value)))
        labels: list[dict[str, Any]] = [{}]
    else:
        settings = read_settings(spec, {column: values})
        if len(settings) < 2:
            raise GamError(f"values must hold a reference value of {column} and at least one more.")
        averages = Averages.of(Summation(submodel, settings, by=names), summer)
        effect = _against_first(averages, len(settings), scale)
        # Grouped by the column itself, as for the effect on the treated, both must be shown.
        name = "value" if column in (*names, "reference") else column
        labels = [{name: each[column], "reference": settings[0][column]} for each in settings[1:]]
    value, se = effect.value, effect.se
    results = [value, se, value - multiple * se, value + multiple * se]
    if scale == "ratio":
        with np.errstate(over="ignore"):
            results = [np.exp(value), np.exp(value) * se, np.exp(results[2]), np.exp(results[3])]
    return averages.table(labels, [*results, wald_pvalues(value, se, df)])


def _against_first(averages: Averages, n_settings: int, scale: str) -> Estimate:
    """Within each group, each later average minus the first; on the log scale for a ratio."""
    one_group = np.hstack([-np.ones((n_settings - 1, 1)), np.eye(n_settings - 1)])
    contrasts = sparse.kron(sparse.eye_array(len(averages.groups)), one_group, format="csr")
    value = averages.value
    if scale == "difference":
        return averages.estimate(contrasts @ value, contrasts)
    if (value <= 0).any():
        raise GamError(f"A ratio needs positive averages, but one is {value.min():.4g}.")
    return averages.estimate(contrasts @ np.log(value), contrasts @ sparse.diags_array(1 / value))


def _report(totals: Totals) -> None:
    if totals.shared is None:
        raise DataError("There are no rows to average over: none is complete and has weight.")
    warn_of_missing(totals.n_missing)
    if totals.extrapolated:
        terms = ", ".join(sorted(totals.extrapolated))
        warn(
            f"Some points lie beyond the training range of {terms}. The curve is continued as a "
            "line there.",
            ExtrapolationWarning,
        )


def _names(by: Any) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names):
        raise GamError("by must be the name of a column, or a list of names.")
    return list(dict.fromkeys(names))


def _require_column(spec: ModelSpec, name: Any) -> None:
    if not isinstance(name, str):
        raise GamError(f"A column is named by one string, not by {name!r:.80}.")
    if name not in spec.variables:
        raise GamError(
            f"The model does not use {name!r}. " + unknown("column", name, spec.variables)
        )


def _factors(spec: ModelSpec, column: str) -> list[Predictor]:
    """The model's factors that are made from a column."""
    predictors = (variable.predictor for term in spec.written_terms for variable in term.variables)
    return [each for each in predictors if each.levels is not None and column in each.variables]


def _default_values(spec: ModelSpec, column: str) -> Sequence[Any] | None:
    """A factor's levels, or `None` for a number."""
    factors = _factors(spec, column)
    for factor in factors:
        if factor.name == column:
            return factor.levels
    if factors:
        raise GamError(
            f"{column} enters the model through the factor {factors[0].name}, so it has no slope. "
            "Give the values to compare."
        )
    return None


def read_settings(spec: ModelSpec, at: Any) -> list[dict[str, Any]]:
    """Every combination of the values in a dict, the last column fastest; or a frame's rows."""
    if at is None:
        return [{}]
    if not isinstance(at, Mapping | pd.DataFrame):
        raise GamError(f'at must be a dict such as {{"dose": [0, 1]}}, not {at!r:.80}.')
    columns = {name: _values(spec, name, values) for name, values in at.items()}
    is_frame = isinstance(at, pd.DataFrame) and bool(columns)
    rows = zip(*columns.values(), strict=True) if is_frame else itertools.product(*columns.values())
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _values(spec: ModelSpec, column: Any, given: Any) -> list[Any]:
    _require_column(spec, column)
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not values or any(np.ndim(value) or pd.isna(value) for value in values):
        raise GamError(f"{column} needs a value or a list of values, none of them missing.")
    for factor, value in itertools.product(_factors(spec, column), values):
        try:
            if factor.name == column:
                factor.encode([value])
        except DataError:
            raise DataError(unknown(f"level of {column}:", value, factor.levels or ())) from None
    return values
