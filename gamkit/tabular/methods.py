"""The part of `GAMResults` that explains predictions, and takes a model out of Python."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.errors import (
    DataError,
    ExtrapolationWarning,
    GamError,
    muting,
    require_choice,
    require_number,
)
from gamkit.formula import Design
from gamkit.formula.tables import Subset, Table
from gamkit.grid.threads import threads
from gamkit.inference.contributions import with_missingness
from gamkit.inference.disclosure import for_export
from gamkit.inference.fitted import Contributions
from gamkit.inference.methods import InferenceMethods, Terms
from gamkit.inference.prediction import term_contributions
from gamkit.inference.submodel import Submodel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gamkit.tabular.experience import Experience

Size = tuple[float, float] | None


class TableMethods(InferenceMethods):
    # Contributions

    def explain(self, data: Any = None, extrapolate: str = "linear") -> pd.DataFrame:
        """Each term's contribution to each row, measured from its average over the training rows.

        `Baseline` is the average linear predictor, and each row sums to its own. Without
        interactions, these are the Shapley values of the linear predictor.

        Examples
        --------
        >>> fit.explain({"age": [40, 60], "sex": "male"}).round(1)
           Baseline  s(age)  sex
        0      -1.9    -0.5  0.3
        1      -1.9     1.9  0.3
        """
        means = self._contributions().means
        terms = term_contributions(self._model, self._rows_in_memory(data), extrapolate)
        values = with_missingness(self._model.spec, dict(terms.items()))
        centred = {label: (each - means[label]).to_numpy() for label, each in values.items()}
        baseline = centred.pop("Intercept") + sum(means.values())
        table = np.column_stack([baseline, *centred.values()])
        return pd.DataFrame(table, terms.index, ["Baseline", *centred])

    def importance(self) -> pd.Series:
        """Each term's mean absolute contribution over the training rows, the greatest first.

        Examples
        --------
        >>> fit.importance().round(1).to_dict()
        {'s(age)': 1.2, 'sex': 0.3}
        """
        sizes = pd.Series(self._contributions().deviations, name="importance").rename_axis("term")
        terms = sizes[sizes.index.isin(self._model.spec.term_labels)]
        return terms.sort_values(ascending=False, kind="stable")

    def plot_importance(self, top: int = 20, *, ax: Any = None, figsize: Size = None) -> Figure:
        """Draw the `top` terms of `importance` as bars, and return the figure.

        Examples
        --------
        >>> figure = fit.plot_importance()
        """
        from gamkit.tabular.plots import draw_importance

        require_number("top", top, at_least=1, whole=True, required=True)
        sizes = pd.DataFrame(self.importance()).mean(axis=1)  # Of any classes.
        return draw_importance(sizes.head(int(top)), self._unit, ax, figsize)

    def plot_explanation(
        self, row: Any, top: int = 12, *, ax: Any = None, figsize: Size = None
    ) -> Figure:
        """Draw the steps from the baseline to one row's linear predictor, and return the figure.

        `row` is a Series, a dict or a frame of one row. Terms beyond the `top` are drawn as one.

        Examples
        --------
        >>> figure = fit.plot_explanation(cohort.head(1))
        """
        from gamkit.tabular.explanation import steps_of
        from gamkit.tabular.plots import draw_explanation

        require_number("top", top, at_least=1, whole=True, required=True)
        table = self.explain(row)
        if len(table) != 1:
            raise GamError(f"Give one row to explain, as in data.iloc[0], not {len(table):,}.")
        if table.isna().any(axis=None):
            raise DataError("This row lacks a predictor, so it has no prediction to explain.")
        steps = steps_of(self._model.spec, Table(row), table.iloc[0, 1:], int(top))
        return draw_explanation(table.iloc[0, 0], steps, self._unit, ax, figsize)

    def _contributions(self) -> Contributions:
        if (found := self._derived.contributions) is None:
            raise GamError("This model's file does not hold its terms' averages. Fit it again.")
        return found

    @property
    def _unit(self) -> str:
        name, words = self._model.spec.response_name, self._model.family.effect_words[0]
        return f"{name} ({words})" if words else name

    # Rates

    def rating_table(
        self, bins: Any = None, data: Any = None, *, exclude: Terms = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """A base value, and each term's relativity in each level or band, with its limits.

        The base level of a column is the one with the most exposure. A band is rated `at` its
        median, where the base times the relativities is the prediction for an offset of zero.
        Under a logit link they are odds; under any but that and the log, an `effect` that adds.

        Parameters
        ----------
        bins : int or dict, optional
            The most bands for a number, 10 by default. A dict gives, for any column, that number or
            the values at which to cut, as in `{"age": [25, 40, 65]}`.
        data : data frame or dict, optional
            The rows that set the bands and their `exposure`; by default the training rows.
        exclude, alpha
            As in `predict` and `partial_effect`.

        Examples
        --------
        >>> fit.rating_table({"age": [40, 60]})[["term", "level", "relativity"]].round(1)
             term     level  relativity
        0    Base       NaN         0.2
        1  s(age)  [25, 40)         0.2
        2  s(age)  [40, 60)         1.0
        3  s(age)  [60, 74]         6.8
        4     sex    female         1.0
        5     sex      male         1.8
        """
        from gamkit.tabular.rating import rating_table

        with threads(self._n_jobs):
            return rating_table(self._submodel(exclude), self._rows_in_memory(data), bins, alpha)

    def actual_vs_expected(
        self,
        by: str | None = None,
        data: Any = None,
        bins: Any = None,
        *,
        actual: str | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The `actual` and `expected` response per unit of `exposure`, in bands, and their `ratio`.

        If the model is right, `actual` lies between `lower` and `upper` in about 1 − alpha of the
        bands. Exposure is the prior weight, times exp(offset) under a log link.

        Parameters
        ----------
        by : str, optional
            Any column of `data`. By default the bands are of the prediction: a lift table.
        data : data frame or dict, optional
            Rows with the response and any weights; by default the training rows.
        bins : int or list, optional
            The most bands, 10 by default, or the values at which to cut.
        actual : str, optional
            The column of outcomes, which a model that was loaded from a file needs to be told.

        Examples
        --------
        >>> fit.actual_vs_expected("sex")["ratio"].round(2).tolist()
        [1.0, 1.0]
        """
        design, experience = self._experience(data, actual)
        if by is None:
            column = experience.rates
        elif data is not None:
            kept = None if design.used is None else np.flatnonzero(design.used)
            column = Subset(Table(data), kept)[by]
        elif (column := design.columns.get(by)) is None:  # type: ignore[assignment]
            raise DataError(
                f"A fit keeps only the columns of its terms. Pass data that have {by!r}."
            )
        return experience.by(column, bins, alpha)

    def plot_actual_vs_expected(
        self,
        by: str | None,
        data: Any = None,
        bins: Any = None,
        *,
        ax: Any = None,
        figsize: Size = None,
        **options: Any,
    ) -> Figure:
        """Draw `actual_vs_expected`, which takes the `options`, and return the figure.

        Examples
        --------
        >>> figure = fit.plot_actual_vs_expected("bmi", cohort)
        """
        from gamkit.tabular.plots import draw_experience

        table, model = self.actual_vs_expected(by, data, bins, **options), self._model
        is_rate = model.spec.offsets and model.family.link_name == "log"
        name = model.spec.response_name
        y = f"{name} per unit of exposure" if is_rate else f"Mean {name}"
        return draw_experience(table, by or "Band of the prediction", y, ax, figsize)

    def plot_lift(self, data: Any = None, bins: Any = None, **options: Any) -> Figure:
        """Draw actual and expected from the lowest band of the prediction to the highest.

        Examples
        --------
        >>> figure = fit.plot_lift(bins=5)
        """
        return self.plot_actual_vs_expected(None, data, bins, **options)

    def _experience(self, data: Any, actual: str | None) -> tuple[Design, Experience]:
        from gamkit.tabular.experience import Experience

        spec, family = self._model.spec, self._model.family
        if not family.predicts_mean:
            raise GamError(f"The {family.name} family has no mean to compare with the actual one.")
        if data is None and actual is not None:
            raise GamError("actual names a column of the data, so pass the data too.")
        design = self._rows_in_memory(data)
        if data is not None and actual is not None:
            y = Table(data)[actual].as_numbers().finite_floats()
            y = y if design.used is None else y[design.used]
            if np.isnan(y).any():
                raise DataError(f"{actual} has missing values. Drop those rows first.")
            design = replace(design, rows=replace(design.rows, response=y))
        elif data is not None and spec.response is None:
            raise GamError("A loaded model cannot read its response. Name its column in actual=.")
        elif data is not None:
            design = spec.training_design(data)
        with muting([ExtrapolationWarning]):  # Any holdout has a few such rows.
            mean = np.asarray(self.predict(data), np.float64)
        mean = mean if design.used is None else mean[design.used]
        return design, Experience.of(family, design.rows, mean, self.scale)

    @abstractmethod
    def predict(self, data: Any = None) -> Any: ...

    # Deployment

    def to_sql(
        self,
        dialect: str = "duckdb",
        which: str = "mean",
        *,
        extrapolate: str = "linear",
        exclude: Terms = None,
        keep_noise: bool | None = None,
    ) -> Any:
        """One SQL expression over the data's columns that equals `predict`.

        It is NULL where `predict` gives NaN, or refuses an unseen level. It needs the `sql` extra.
        Where `predict` gives a column for each class, this gives a dict of expressions.

        Parameters
        ----------
        dialect : str
            "duckdb", "postgres" or "sqlite", which are tested; or another that sqlglot knows.
        which : {"mean", "linear"}
        extrapolate : {"linear", "constant"}
        exclude : str or list of str, optional
            As in `predict`.
        keep_noise : bool, optional
            As in `save`.

        Examples
        --------
        >>> import sqlite3
        >>> query = f"SELECT {fit.to_sql('sqlite')} FROM (SELECT 60 AS age, 'male' AS sex)"
        >>> database = sqlite3.connect(":memory:")
        >>> round(database.execute(query).fetchone()[0], 2)
        0.56
        >>> database.close()
        """
        from gamkit.sql import model_sql

        require_choice("which", which, ("mean", "linear"))
        require_choice("extrapolate", extrapolate, ("linear", "constant"))
        models = [
            for_export(each.model, each.posterior, keep_noise)[0]
            if any(term.is_noise for term in each.spec.smooth_terms)
            else each.model
            for each in self._submodels(exclude)
        ]
        return model_sql(models, dialect, is_mean=which == "mean", hold=extrapolate == "constant")

    def _submodels(self, exclude: Terms) -> list[Submodel]:
        """One for each linear predictor."""
        return [self._submodel(exclude)]

    def _rows_in_memory(self, data: Any) -> Design:
        if self._lazy_rows(data):
            raise GamError("This needs its rows in memory. Pass some as a pandas frame.")
        return self._design(data)
