"""What a user holds after a Cox model's fit."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Indices
from gamkit.errors import DataError, GamError, LimitError
from gamkit.families.cox import Cox
from gamkit.families.partial_likelihood import PartialLikelihood
from gamkit.families.risk_sets import FollowUp
from gamkit.formula.response import read_strata
from gamkit.grid.threads import threads
from gamkit.inference.averages import read_settings
from gamkit.inference.fitted import Precomputed, SurvivalSummary
from gamkit.inference.loadings import Loadings
from gamkit.inference.methods import Terms
from gamkit.results import GAMResults
from gamkit.survival.baseline import ExactBaseline, SavedBaseline
from gamkit.survival.concordance import concordance
from gamkit.survival.curves import Curves, Group
from gamkit.survival.proportional import TimeTrends

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CURVES = 24


class CoxResults(GAMResults):
    """A fitted Cox model, as `gam(..., family="cox")` returns it.

    The baseline hazard takes the place of the intercept. `predict` gives each row's hazard relative
    to the training rows' geometric mean, and `survival` gives probabilities. `llf` is the log
    partial likelihood, and `deviance` is −2 times that.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> age, treated = rng.uniform(40, 80, 500), rng.integers(0, 2, 500)
    >>> life = rng.exponential(8 * np.exp(0.5 * treated - (age - 60) / 20))
    >>> trial = {"years": life.clip(max=10), "died": life < 10, "age": age, "treated": treated}
    >>> fit = gam("Surv(years, died) ~ s(age) + treated", trial, "cox")
    >>> np.exp(fit.params).round(2).to_dict()
    {'treated': 0.6}
    """

    _first_shown = 1

    # Measures of fit

    @property
    def n_events(self) -> int:
        """The rows that end in an event."""
        return self._saved.n_events if self._saved else len(self._at_fit.sets.events)

    @cached_property
    def concordance(self) -> float:
        """Harrell's C: the chance that, of two rows, the first to fail had the higher hazard."""
        return self._saved.concordance if self._saved else concordance(self._at_fit.sets, self._eta)

    @property
    def aic(self) -> float:
        """−2·llf + 2k, where k is the model's df."""
        return -2 * self.llf + 2 * (self._model.n_parameters - 1)

    @property
    def bic(self) -> float:
        """−2·llf + k·log(n_events), as in R."""
        return -2 * self.llf + math.log(self.n_events) * (self._model.n_parameters - 1)

    @property
    def resid_martingale(self) -> pd.Series:
        """The event, less the row's cumulative hazard over its follow-up; also `resid_response`."""
        return self.resid_response

    def proportional_hazards_test(self, transform: str = "km") -> pd.DataFrame:
        """For each term and for all, a test that its hazard ratios do not change with time.

        It is the score test for adding the term times g(time), as in R's `cox.zph`. A smooth term
        enters as its fitted curve, on 1 df. Under a sandwich `cov_type` the test is robust too.

        Parameters
        ----------
        transform : {"km", "identity", "log"}
            g: the Kaplan-Meier share that has failed, the time itself, or its logarithm.

        Returns
        -------
        DataFrame
            The χ² `statistic`, its `df` and the `pvalue`.

        References
        ----------
        Grambsch and Therneau (1994), Proportional hazards tests and diagnostics based on weighted
        residuals, Biometrika 81, 515-26.

        Examples
        --------
        >>> fit.proportional_hazards_test()["df"].to_dict()
        {'s(age)': 1, 'treated': 1, 'all terms': 2}
        """
        rows, units = self._design(None).rows, None
        if self._model.cov_type.is_sandwich:
            units = np.arange(len(rows)) if rows.clusters is None else rows.clusters.astype(np.intp)
        return self._trends.table(transform, units, self._model.df_scale)

    # Survival curves

    def survival(
        self,
        data: Any = None,
        times: Any = None,
        *,
        start: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Each row's chance of surviving to each time: `row`, `time`, `survival`, `lower`, `upper`.

        The limits allow for the errors of all terms and of the baseline hazard. Beyond the end of
        follow-up, and where a predictor is missing, the values are NaN.

        Parameters
        ----------
        data : data frame or dict, optional
            By default, the training data. It needs the strata too. `row` is its index.
        times : number or list, optional
            By default the event times, or 500 of them.
        start : number, optional
            Take the rows to have survived this long, as when the time scale is age.
        exclude : str or list of str, optional
            As in `predict`: "random" leaves the frailties out.
        alpha : float
            The limits have level 1 − alpha.

        Examples
        --------
        >>> fit.survival({"age": 60, "treated": 1}, [1, 5])["survival"].round(2).tolist()
        [0.93, 0.7]
        """
        curves = self._curves(data, times, start, exclude, alpha)
        design = self._design_for(curves.loadings.submodel, data)
        with threads(self._n_jobs):
            return curves.of_rows(design, self._strata(data))

    def average_survival(
        self,
        times: Any = None,
        at: Any = None,
        data: Any = None,
        *,
        start: Any = None,
        weights: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The mean of the rows' survival curves: `time`, `survival`, `lower`, `upper` and `se`.

        With `at={"treated": [0, 1]}` every row is given each value in turn, which makes curves
        that are adjusted for the other terms. The rows are taken as given. The other arguments are
        as in `survival` and `average_prediction`.

        Examples
        --------
        >>> fit.average_survival(5, at={"treated": [0, 1]})["survival"].round(2).tolist()
        [0.51, 0.65]
        """
        curves = self._curves(data, times, start, exclude, alpha)
        with threads(self._n_jobs):
            groups = self._groups(curves, at, data, weights)
            return _labelled((setting, curves.of_average(group)) for setting, group in groups)

    def survival_difference(
        self,
        column: str,
        values: Any,
        times: Any = None,
        data: Any = None,
        *,
        start: Any = None,
        weights: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The change in `average_survival` from the first of a column's `values` to each later one.

        The result has the `time`, `estimate`, `se`, `lower`, `upper` and `pvalue`.

        Examples
        --------
        >>> fit.survival_difference("treated", [0, 1], times=5)["estimate"].round(2).tolist()
        [0.14]
        """
        curves = self._curves(data, times, start, exclude, alpha)
        with threads(self._n_jobs):
            (base, reference), *others = self._groups(curves, {column: values}, data, weights)
            if not others:
                raise GamError(f"values must hold a reference value of {column} and one more.")
            return _labelled(
                (setting | {"reference": base[column]}, curves.difference(group, reference))
                for setting, group in others
            )

    def _groups(
        self, curves: Curves, at: Any, data: Any, weights: Any
    ) -> Iterator[tuple[dict[str, Any], Group]]:
        spec, strata = curves.loadings.submodel.spec, self._model.spec.strata
        # The strata are read, and may be set, as if they were an offset's variable.
        whole = replace(spec, offsets=spec.offsets | {"": strata}) if strata else spec
        for setting in read_settings(whole, at):
            needed = [name for name in whole.variables if name not in setting]
            rows = (
                self._population(data, weights, needed).with_values(setting).complete_cases(whole)
            )
            if not rows.weights.sum() > 0:
                raise DataError(
                    "There are no rows to average over: none is complete and has weight."
                )
            codes = read_strata(strata, rows.data(whole.variables))
            yield setting, Group(rows.design(spec), codes, rows.weights)

    def _curves(self, data: Any, times: Any, start: Any, exclude: Terms, alpha: float) -> Curves:
        if self._lazy_rows(data):
            raise GamError("Survival curves need their rows in memory. Pass a pandas frame.")
        baseline = SavedBaseline(self._saved.baseline) if self._saved else self._baseline
        loadings = Loadings(self._submodel(exclude))
        return Curves(baseline, loadings, self._is_calendar, times, start, alpha)

    def _strata(self, data: Any) -> Indices:
        if data is not None:
            return read_strata(self._model.spec.strata, data)
        design = self._design(None)
        codes = design.expand(FollowUp.of_columns(design.rows.y).strata)
        return np.asarray(np.nan_to_num(codes, nan=-1).astype(np.intp))

    # Plots

    def plot_survival(
        self,
        data: Any = None,
        *,
        at: Any = None,
        start: Any = None,
        exclude: Terms = None,
        alpha: float = 0.05,
        ax: Any = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Draw survival curves with their bands, and return the figure.

        Given `data` alone, there is a curve for each of its rows, named by its index. Otherwise
        the curves are those of `average_survival`, one for each value in `at`.
        """
        from gamkit.report.drawing import panel_axes
        from gamkit.survival.plots import draw_curves

        options = {"start": start, "exclude": exclude, "alpha": alpha}
        if data is not None and at is None:
            count, keys = len(self._strata(data)), ["row"]
            table = self.survival(data, **options) if count <= _MOST_CURVES else None
        else:
            table = self.average_survival(None, at, data, **options)
            keys = list(table.columns[:-5])
            count = len(table[keys].drop_duplicates()) if keys else 1
        if table is None or count > _MOST_CURVES:
            raise LimitError(
                f"{count:,} curves are too many to draw; the limit is {_MOST_CURVES}. Pass fewer "
                "rows, or use at= for averages."
            )
        if keys == ["row"]:
            parts = [table.iloc[each] for each in np.split(np.arange(len(table)), count)]
        else:
            parts = [part for _, part in table.groupby(keys, sort=False)] if keys else [table]
        curves = [(", ".join(str(part[key].iloc[0]) for key in keys), part) for part in parts]
        (axes,), time = panel_axes(1, ax, figsize), self._model.spec.response_name
        title = "" if keys == ["row"] else ", ".join(keys)
        return draw_curves(axes, curves, time, title, steps=self._saved is None)

    def plot_proportional_hazards(
        self,
        *,
        ax: Any = None,
        figsize: tuple[float, float] | None = None,
        ncols: int | None = None,
    ) -> Figure:
        """Draw each coefficient in successive periods, beside its overall value.

        A smooth term is drawn as a multiple of its fitted curve. Return the figure.
        """
        from gamkit.report.drawing import panel_axes
        from gamkit.survival.plots import draw_time_trends

        trends, time = self._trends, self._model.spec.response_name
        axes = panel_axes(len(trends.names), ax, figsize, ncols)
        return draw_time_trends(axes, trends, trends.names, time, self._is_calendar)

    def plot_diagnostics(
        self, *, ax: Any = None, figsize: tuple[float, float] | None = None, seed: int = 0
    ) -> Figure:
        """Draw four checks, and return the figure.

        They are the Cox-Snell residuals, the deviance residuals, the linear predictor's effect in
        successive periods, and observed over expected events. Nothing here depends on `seed`.
        """
        from gamkit.report.drawing import panel_axes
        from gamkit.survival.plots import draw_diagnostics

        deviance, time = self.resid_deviance.to_numpy(), self._model.spec.response_name
        axes = panel_axes(4, ax, figsize)
        return draw_diagnostics(axes, self._at_fit, self._eta, deviance, time, self._is_calendar)

    def summary(self, alpha: float = 0.05) -> Any:
        """A statsmodels `Summary`, whose limits are those of the hazard ratios."""
        from gamkit.report.summary import summarise

        strata = self._model.spec.strata
        lines = {"Events": f"{self.n_events:,}", "Concordance": f"{self.concordance:.3f}"}
        lines |= {"Strata": f"{len(strata.levels or ()):,}"} if strata else {}
        return summarise(self, self._model, alpha, lines, "hazard ratio")

    def save(self, path: str | os.PathLike[str], *, keep_noise: bool | None = None) -> None:
        """Write the model, without its training rows, to a file that `gamkit.load` opens.

        Each step of the baseline hazard would give away one row's time and hazard. So the file
        holds it at knots that are ten or more events apart, and is linear between them.
        """
        from gamkit.io import write_archive

        saved = self._saved or SurvivalSummary(
            self.n_events, self.concordance, self._is_calendar, self._baseline.coarse()
        )
        write_archive(
            path,
            self._model,
            replace(Precomputed.of(self._derived), survival=saved),
            keep_noise=keep_noise,
        )

    # The training rows, or else what a file holds of them

    @property
    def _saved(self) -> SurvivalSummary | None:
        return self._derived.survival if isinstance(self._derived, Precomputed) else None

    @property
    def _is_calendar(self) -> bool:
        response = self._model.spec.response
        return (
            self._saved.is_calendar if self._saved else bool(response and response.times[0].is_date)
        )

    @cached_property
    def _at_fit(self) -> PartialLikelihood:
        rows, family = self._design(None).rows, self._model.family
        assert isinstance(family, Cox)
        return family.at(rows.y, self._eta, rows.weights)

    @cached_property
    def _baseline(self) -> ExactBaseline:
        return ExactBaseline(self._at_fit, self._design(None), Loadings(self._submodel(None)))

    @property
    def _trends(self) -> TimeTrends:
        return TimeTrends.of(self._at_fit, self._model, self._design(None).rows)


def _labelled(parts: Iterable[tuple[dict[str, Any], pd.DataFrame]]) -> pd.DataFrame:
    tables = [pd.concat([pd.DataFrame(labels, own.index), own], axis=1) for labels, own in parts]
    return pd.concat(tables, ignore_index=True)
