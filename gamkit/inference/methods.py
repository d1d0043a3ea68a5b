"""The methods of `GAMResults` for effects, averages, draws and tests of terms."""

from __future__ import annotations

import functools
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_choice, require_number
from gamkit.formula import Design, new_weights
from gamkit.grid.threads import threads
from gamkit.inference import tables
from gamkit.inference.effects import all_effects
from gamkit.inference.estimates import Estimates
from gamkit.inference.lazy import LazyRows
from gamkit.inference.lookup import find_effect, in_named_units
from gamkit.inference.partial_effects import partial_effect_table
from gamkit.inference.population import Population
from gamkit.inference.prediction import linear_predictor
from gamkit.inference.submodel import Submodel

if TYPE_CHECKING:
    from gamkit.inference.totals import Summation, Totals

Terms = str | Sequence[str] | None


class InferenceMethods(Estimates, ABC):
    """A base class of `GAMResults`, which supplies the rows through the abstract methods."""

    _n_jobs: int | None

    @abstractmethod
    def _design(self, data: Any) -> Design: ...

    @abstractmethod
    def _lazy_rows(self, data: Any) -> LazyRows | None: ...

    def _submodel(self, exclude: Terms) -> Submodel:
        return Submodel.of(self._model, self._derived, exclude)

    def _design_for(self, submodel: Submodel, data: Any) -> Design:
        return (
            submodel.restrict(self._design(None)) if data is None else submodel.spec.evaluate(data)
        )

    @staticmethod
    def _prior_weights(design: Design, data: Any, weights: Any) -> Floats:
        """For every input row; by default 1, or the training rows' own."""
        if weights is None:
            return design.expand(design.rows.prior_weights)
        return new_weights(pd.DataFrame(index=design.index) if data is None else data, weights)

    # Terms

    def partial_effect(
        self,
        term: str,
        at: Any = None,
        *,
        derivative: int = 0,
        reference: Any = None,
        exponentiate: bool = False,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """One term's part of the linear predictor: its predictors, `effect`, `se` and limits.

        Parameters
        ----------
        term : str
            The term's text in the formula or, where that is unambiguous, its variable. Named by
            its column, `s(log(dose))` is in that column's units; named by its text, in log(dose).
        at : array-like, dict or DataFrame, optional
            Values of the term's predictors; by default a grid over the training data. A factor
            that is left out runs through its levels.
        derivative : int
            1 for the slope, 2 for the curvature.
        reference : scalar, tuple or dict, optional
            Measure from this point instead of from the mean over the training rows. Predictors
            that it leaves out are held equal, so `{"sex": "male"}` gives differences between
            the curves of `s(age, by=sex)`.
        exponentiate : bool
            Give odds ratios under a logit link, or rate ratios under a log link.
        alpha : float
            The limits have level 1 − alpha.
        simultaneous : bool
            Make the band hold for the whole curve at once.

        Examples
        --------
        >>> fit.partial_effect("age", [40, 60], reference=50, exponentiate=True).round(1)
            age  effect   se  lower  upper
        0  40.0     0.3  0.0    0.2    0.4
        1  60.0     3.6  0.3    3.0    4.2
        """
        with threads(self._n_jobs):
            effect = find_effect(all_effects(self._model, self._derived), term)
            return partial_effect_table(
                in_named_units(effect, term, at, reference),
                self._model.df_scale,
                at,
                derivative=derivative,
                reference=reference,
                exponentiate=exponentiate,
                alpha=alpha,
                simultaneous=simultaneous,
            )

    def effect_table(
        self,
        at: Mapping[str, Any] | None = None,
        reference: Mapping[str, Any] | None = None,
        exponentiate: bool = False,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Every term in one frame: `term`, `value`, `effect`, limits, `pvalue` and `reference`.

        By default a factor gives each level against its baseline, a curve its quartiles against
        its median, and a plain number its effect per unit. Random terms are left out unless named.

        Parameters
        ----------
        at, reference : dict, optional
            For any of the predictors, the values to show and the one to compare them with, as in
            `at={"age": [40, 60]}, reference={"age": 50}`.
        exponentiate, alpha
            As in `partial_effect`.

        Examples
        --------
        >>> fit.effect_table({"age": [60]}, {"age": 50})[["term", "value", "effect"]].round(1)
             term   value  effect
        0  s(age)    60.0     1.3
        1     sex  female     0.0
        2     sex    male     0.6
        """
        from gamkit.inference.effect_table import effect_table

        effects, df = all_effects(self._model, self._derived), self._model.df_scale
        with threads(self._n_jobs):
            return effect_table(effects, df, at, reference, exponentiate, alpha)

    def term_tests(self) -> pd.DataFrame:
        """A test of no effect for each term, given the rest: `test`, `df`, `statistic`, `pvalue`.

        A parametric term has the Wald test that all its coefficients are zero: χ² if the scale is
        known, and otherwise F. A smooth has the score test of `smooth_table`, and its `edf`.

        Examples
        --------
        >>> fit.term_tests()["test"].to_dict()
        {'s(age)': 'score', 'sex': 'chi2'}
        """
        return tables.term_tests(self._model, self._derived.analysis)

    # Averages

    def average_prediction(
        self,
        at: Any = None,
        by: Terms = None,
        data: Any = None,
        *,
        weights: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The mean prediction over the rows: `estimate`, `se`, `lower` and `upper`.

        The errors are by the delta method on the Bayesian covariance, with the rows taken as given.

        Parameters
        ----------
        at : dict or DataFrame, optional
            Values that every row is given in turn, as in `{"dose": [0, 1]}`: all combinations of a
            dict's values, or a frame's rows. `data` need not have these columns.
        by : str or list of str, optional
            Columns within whose groups to average.
        data : data frame or dict, optional
            The rows, which may be a Dask frame; by default the training rows.
        weights : str, array-like or 1, optional
            The rows' weights in the average. They default to 1, or to the training rows' own.
        exclude : str or list of str, optional
            As in `predict`.
        alpha : float
            The limits have level 1 − alpha.

        Examples
        --------
        >>> fit.average_prediction({"age": [40, 60]}).round(2)
           age  estimate    se  lower  upper
        0   40      0.08  0.01   0.07   0.10
        1   60      0.48  0.03   0.44   0.53
        """
        from gamkit.inference.averages import average_prediction

        tabulate = functools.partial(average_prediction, at=at, by=by, alpha=alpha)
        return self._average(tabulate, data, weights, exclude)

    def average_effect(
        self,
        column: str,
        values: Any = None,
        scale: str = "difference",
        by: Terms = None,
        data: Any = None,
        *,
        weights: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The average change in the mean with one column: `estimate`, `se`, limits and `pvalue`.

        Parameters
        ----------
        column : str
            A column of the data, which changes in every term that reads it.
        values : list, optional
            Every row is given each value in turn, and each later average is compared with the
            first. By default a factor's levels; for a number, the result is the average slope.
        scale : {"difference", "ratio"}
            How the averages are compared, as for a risk difference or a risk ratio.
        by, data, weights, exclude, alpha
            As in `average_prediction`.

        Examples
        --------
        >>> fit.average_effect("sex")[["estimate", "lower", "upper"]].round(2)
           estimate  lower  upper
        0      0.07   0.04    0.1
        """
        from gamkit.inference.averages import average_effect

        options = {"column": column, "values": values, "scale": scale, "by": by, "alpha": alpha}
        return self._average(functools.partial(average_effect, **options), data, weights, exclude)

    def _average(
        self, tabulate: Callable[..., pd.DataFrame], data: Any, weights: Any, exclude: Terms
    ) -> pd.DataFrame:
        return tabulate(self._submodel(exclude), functools.partial(self._sum, data, weights))

    def _sum(self, data: Any, weights: Any, summation: Summation) -> Totals:
        is_new = data is not None
        if (lazy := self._lazy_rows(data)) is None:
            with threads(self._n_jobs):
                return summation(self._population(data, weights, summation.columns))
        summation = summation.without_rows()
        if is_new:
            lazy = replace(lazy, columns={*summation.columns})
        lazy, column = lazy.weights_as_column(weights)
        weights = weights if column is None else None

        def of_partition(fit: InferenceMethods, frame: pd.DataFrame) -> Totals:
            own = weights if column is None else frame[column]
            return summation(fit._population(frame if is_new else None, own, summation.columns))

        return lazy.total(of_partition)

    def _population(self, data: Any, weights: Any, columns: Sequence[str]) -> Population:
        if isinstance(weights, numbers.Real):  # Equal weights, of whatever size.
            require_number("weights", weights, above=0)
            population = self._population(data, None, columns)
            return replace(population, weights=np.ones(len(population)))
        if data is not None:
            return Population.read(data, columns, weights)
        design = self._design(None)
        population = Population.of_training(design)
        if isinstance(weights, str):
            raise GamError(f"To weight by the column {weights!r}, pass data that have it.")
        if weights is None:
            return population
        given = Population.read(pd.DataFrame(index=design.index), (), weights).weights
        return replace(population, weights=given if design.used is None else given[design.used])

    # The response's distribution

    @property
    def predictors(self) -> dict[Any, Any]:
        """Each linear predictor's own results, by its name: "mean", "scale", "zero" or a class."""
        return {"mean": self}

    def predict_quantiles(
        self,
        data: Any = None,
        q: Any = (0.03, 0.5, 0.97),
        extrapolate: str = "linear",
        weights: Any = None,
        exclude: Terms = None,
    ) -> Any:
        """Centiles of the response under the fitted distribution: a column for each of `q`.

        They take the estimates as known; `get_prediction` has limits that allow for their errors.
        The other arguments are as there.

        Examples
        --------
        >>> fit = gam("bmi ~ s(age)", cohort, "gamma")
        >>> fit.predict_quantiles({"age": [30, 50]}, q=[0.03, 0.5, 0.97]).round(1)
           0.03  0.50  0.97
        0  16.2  24.1  34.2
        1  16.7  24.8  35.2
        """
        shares = list(q) if pd.api.types.is_list_like(q) else [q]
        if not shares or not all(isinstance(x, numbers.Real) and 0 < float(x) < 1 for x in shares):
            raise GamError(f"q must be numbers between 0 and 1, such as 0.97, not {q!r:.80}.")
        if lazy := self._lazy_rows(data):
            lazy, column = lazy.weights_as_column(weights)
            is_new, weights = data is not None, weights if column is None else None

            def of_partition(fit: InferenceMethods, frame: pd.DataFrame) -> Any:
                own, rows = weights if column is None else frame[column], frame if is_new else None
                return fit.predict_quantiles(rows, shares, extrapolate, own, exclude)

            return lazy.apply(of_partition)
        table = self._quantiles(data, np.array(shares, float), extrapolate, weights, exclude)
        return table.set_axis(shares, axis=1)

    def _quantiles(
        self, data: Any, q: Floats, extrapolate: str, weights: Any, exclude: Terms
    ) -> pd.DataFrame:
        submodel = self._submodel(exclude)
        design = self._design_for(submodel, data)
        prior = self._prior_weights(design, data, weights)
        with threads(self._n_jobs):
            eta = design.expand(linear_predictor(submodel.model, design.rows, extrapolate))
        return pd.DataFrame(self._model.family.quantiles(q, eta, prior, self.scale), design.index)

    # Draws

    def draws(
        self,
        data: Any = None,
        n: int = 1000,
        which: str = "mean",
        exclude: Terms = None,
        seed: int = 0,
        *,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Joint posterior draws: a frame on the index of `data`, with a column for each draw.

        Parameters
        ----------
        data : data frame or dict, optional
            By default, the training data.
        n : int
            The number of draws.
        which : {"mean", "linear", "response"}
            The mean, the linear predictor, or new observations.
        exclude : str or list of str, optional
            As in `predict`.
        seed : int
            With the same `seed` and `n`, a column is the same draw of the model in every call.
        weights : optional
            For new observations, their prior weights or trials, as in `get_prediction`.

        Examples
        --------
        >>> fit.draws({"age": [40, 60], "sex": "male"}, n=500).shape
        (2, 500)
        """
        require_choice("which", which, ("mean", "linear", "response"))
        require_number("n", n, at_least=1, whole=True, required=True)
        require_number("seed", seed, at_least=0, whole=True, required=True)
        if weights is not None and which != "response":
            raise GamError('weights bear only on new observations, which="response".')
        if self._lazy_rows(data):
            raise GamError("draws needs its rows in memory. Pass some as a pandas frame.")
        return self._draws(data, int(n), which, exclude, int(seed), weights)

    def _draws(
        self, data: Any, n: int, which: str, exclude: Terms, seed: int, weights: Any
    ) -> pd.DataFrame:
        from gamkit.inference.draws import posterior_draws

        submodel = self._submodel(exclude)
        design = self._design_for(submodel, data)
        prior = self._prior_weights(design, data, weights)
        prior = prior if design.used is None else prior[design.used]
        with threads(self._n_jobs):
            values = posterior_draws(submodel, design, prior, n, which, seed)
        return pd.DataFrame(design.expand(values), design.index, copy=False)
