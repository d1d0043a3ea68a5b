"""`GAMResults`, which `gam()` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_choice, require_flag, require_number
from gamkit.formula import Design
from gamkit.formula.partitioned import is_dask_frame
from gamkit.grid.threads import threads, threads_for
from gamkit.inference import prediction, tables
from gamkit.inference.fitted import Derived, FittedModel, Precomputed
from gamkit.inference.lazy import LazyRows
from gamkit.inference.methods import Terms
from gamkit.inference.prediction import PredictionResults
from gamkit.inference.variance import predictor_variance
from gamkit.tabular.methods import TableMethods

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GAMResults(TableMethods):
    """A fitted generalized additive model, as `gamkit.gam` returns it.

    Standard errors, tests and the like are worked out when first asked for.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> cohort = datasets.load_nhefs()
    >>> fit = gam("death ~ s(age) + sex", cohort, "binomial")
    >>> fit.nobs, fit.converged
    (1629, True)
    """

    def __init__(
        self,
        model: FittedModel,
        derived: Derived,
        training: Design | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(model, derived)
        self._training, self._n_jobs = training, n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self._model,
            Precomputed.of(self._derived),
            self._training,
            self._n_jobs,
        )

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return (
            f"<GAMResults: {self.formula}, {self._model.family.name}, {self.nobs:,} rows, "
            f"{self._model.df:.1f} df{state}>"
        )

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    # The training rows

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows that were used."""
        return self._per_row("fitted")

    @property
    def resid_response(self) -> pd.Series:
        """y − μ."""
        return self._per_row("response")

    @property
    def resid_pearson(self) -> pd.Series:
        """(y − μ)·√(weight/V(μ))."""
        return self._per_row("pearson")

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed square root of each row's part of the deviance."""
        return self._per_row("deviance")

    @property
    def resid_working(self) -> pd.Series:
        """(y − μ)·g′(μ), on the scale of the link g."""
        return self._per_row("working")

    @property
    def resid_quantile(self) -> pd.Series:
        """Φ⁻¹(F(y)), a z-score under the fitted distribution; randomised if that is discrete."""
        return self._per_row("quantile")

    def _per_row(self, kind: str) -> pd.Series:
        design, family = self._design(None), self._model.family
        scale = self.scale if kind == "quantile" else 1.0
        return design.series(tables.per_row(kind, family, design.rows, self._eta, scale))

    @cached_property
    def _eta(self) -> Floats:
        with threads(self._n_jobs):
            return prediction.linear_predictor(self._model, self._design(None).rows)

    def _design(self, data: Any) -> Design:
        if data is not None:
            return self._model.spec.evaluate(data)
        if self._training is None:
            raise GamError("A model loaded from a file holds no training rows. Pass some data.")
        return self._training

    def _lazy_rows(self, data: Any) -> LazyRows | None:
        """For a Dask frame, its partitions, whose workers get the model without its rows."""
        if not is_dask_frame(data):
            return None
        bare = GAMResults(self._model, Precomputed.of(self._derived), None, 1)
        return LazyRows(data, self._model.spec.variables, lambda _: bare)

    # Prediction

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        exclude: Terms = None,
    ) -> Any:
        """Predictions on the index of `data`, NaN where a predictor is missing.

        Parameters
        ----------
        data : data frame or dict, optional
            By default, the training data. For a Dask frame the result is lazy.
        which : {"mean", "linear", "terms"}
            The mean, the linear predictor, or a frame of its terms with the `Intercept`.
        extrapolate : {"linear", "constant", "nan", "raise"}
            What a smooth does beyond its training range; "linear" also warns.
        exclude : str or list of str, optional
            Terms to leave out, whose columns are then not needed. "random" stands for all random
            and noise terms. An offset or the "Intercept" may be named too.

        Examples
        --------
        >>> fit.predict({"age": [40, 60], "sex": "male"}).round(2).tolist()
        [0.11, 0.56]
        """
        require_choice("which", which, ("mean", "linear", "terms"))
        submodel = self._submodel(exclude)
        if lazy := self._lazy_rows(data):
            return lazy.predict(data is not None, which, extrapolate, sorted(submodel.excluded))
        model, design = submodel.model, self._design_for(submodel, data)
        if which == "terms":
            terms = prediction.term_contributions(model, design, extrapolate)
            return terms.drop(columns=list(submodel.excluded & {"Intercept"}))
        with threads_for(len(design.rows), self._n_jobs):
            eta = prediction.linear_predictor(model, design.rows, extrapolate)
        values = eta if which == "linear" else model.family.mean(eta)
        return pd.Series(design.expand(values), index=design.index, copy=False)

    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        weights: Any = None,
        exclude: Terms = None,
    ) -> Any:
        """Predictions with standard errors; call `summary_frame()` on the result for intervals.

        `weights` are the new rows' prior weights, which narrow the limits for an observation:
        one number, a column of `data`, an array, or a Series, which is matched by label. They
        default to 1, or to the training rows' own. With a Dask frame they are one number or a
        Dask Series. The rest is as in `predict`.

        Examples
        --------
        >>> fit.get_prediction({"age": 60, "sex": "male"}).conf_int().round(2)
        array([[0.5 , 0.62]])
        """
        require_choice("which", which, ("mean", "linear"))
        if weights is not None and which == "linear" and not self._model.family.is_linear:
            raise GamError(
                "weights bear only on the limits for an observation, which the link's scale does "
                "not have. Leave them out, or use which='mean'."
            )
        submodel = self._submodel(exclude)
        if lazy := self._lazy_rows(data):
            excluded = sorted(submodel.excluded)
            return lazy.get_prediction(data is not None, which, extrapolate, weights, excluded)
        model, design = submodel.model, self._design_for(submodel, data)
        prior = self._prior_weights(design, data, weights)
        posterior, hold = submodel.posterior, extrapolate == "constant"
        with threads(self._n_jobs):
            eta = prediction.linear_predictor(model, design.rows, extrapolate)
            variance = predictor_variance(posterior, model.predictor.layout, design.rows, hold=hold)
        return PredictionResults(
            design.index,
            design.expand(eta),
            design.expand(np.where(np.isnan(eta), np.nan, np.sqrt(variance))),
            model.family,
            which == "linear",
            self.scale / prior,
            model.df_scale,
        )

    # Reports

    def summary(self, alpha: float = 0.05) -> Any:
        """A statsmodels `Summary`: print it, or call `as_html()`, `as_latex()` or `as_csv()`.

        The coefficients' limits have level 1 − alpha.

        Examples
        --------
        >>> "s(age)" in fit.summary().as_html()
        True
        """
        from gamkit.report.summary import summarise

        with threads(self._n_jobs):
            return summarise(self, self._model, alpha)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        which: str = "linear",
        data: Any = None,
        residuals: bool = False,
        ax: Any = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
        derivative: int = 0,
        reference: Any = None,
        exponentiate: bool = False,
        rug: bool = True,
        se: bool = False,
        figsize: tuple[float, float] | None = None,
        ncols: int | None = None,
        sharey: bool = True,
    ) -> Figure:
        """Draw a panel for each term, with its band and a rug, and return the figure.

        Parameters
        ----------
        terms : str or list of str, optional
            Terms or their variables, as in `partial_effect`; by default all.
        which : {"linear", "mean"}
            Partial effects on the link's scale, or `average_prediction` along each term's columns.
        data : data frame or dict, optional
            For "mean", the rows to average over; by default the training rows.
        residuals : bool
            Add partial residuals to curves and factors: of many rows, a seeded sample.
        ax : Axes or array of Axes, optional
            Where to draw, one for each panel.
        alpha, simultaneous, derivative
            As in `partial_effect`.
        reference : scalar, tuple or dict, optional
            As in `partial_effect`. For several terms, a dict such as `{"age": 50, "sex": "male"}`,
            from which each takes its own predictors.
        exponentiate : bool
            Draw odds or rate ratios, on a log axis.
        rug : bool
            Mark where the data lie.
        se : bool
            Follow each surface with a panel of its standard error.
        figsize, ncols : optional
            A new figure's size in inches, and its panels across.
        sharey : bool
            Give one vertical scale to the panels that are in the same units.

        Examples
        --------
        >>> fit.plot("age", reference=50, exponentiate=True).savefig("odds_ratio.png")
        """
        from gamkit.report import drawing, effect_plots
        from gamkit.report.panels import Request

        flags = {"residuals": residuals, "exponentiate": exponentiate, "rug": rug, "sharey": sharey}
        for name, flag in (flags | {"se": se}).items():
            require_flag(name, flag)
        require_choice("which", which, ("linear", "mean"))
        plotted = self._plotted(terms, which)
        if which == "mean":
            if residuals or derivative or exponentiate or reference is not None:
                raise GamError(
                    "residuals, derivative, reference and exponentiate are for partial effects, "
                    'not for which="mean".'
                )
        elif data is not None:
            raise GamError('data are the rows to average over, so they go with which="mean".')
        groups = []
        for part, own in plotted:
            variables = part._model.spec.variables
            population = part._population(data, None, variables) if which == "mean" else None
            request = Request(alpha, simultaneous, derivative, reference, residuals, population, se)
            design = part._design(None) if residuals else part._training
            rows = None if design is None else design.rows
            with threads(self._n_jobs):
                panels = effect_plots.tabulate(
                    part._submodel(None), rows, own, request, part._summation
                )
            groups.append((part, list(panels)))
        groups = self._arranged(groups)
        axes = iter(drawing.panel_axes(sum(len(own) for _, own in groups), ax, figsize, ncols))
        for part, panels in groups:
            figure = effect_plots.draw(
                [next(axes) for _ in panels],
                panels,
                part._model,
                derivative=derivative,
                exponentiate=exponentiate,
                rug=rug,
                sharey=sharey,
            )
        return figure

    def _summation(self, settings: Any) -> Any:
        from gamkit.inference.totals import Summation

        return Summation(self._submodel(None), settings)

    def _plotted(self, terms: Any, which: str) -> list[tuple[GAMResults, Any]]:
        """The linear predictors to draw, each with its terms."""
        return [(self, terms)]

    def _arranged(self, groups: list[tuple[GAMResults, Any]]) -> list[tuple[GAMResults, Any]]:
        """The panels of those predictors, in the order in which they are drawn."""
        return groups

    def plot_diagnostics(
        self, *, ax: Any = None, figsize: tuple[float, float] | None = None, seed: int = 0
    ) -> Figure:
        """Draw four checks of the residuals, and return the figure.

        They are a normal Q-Q plot, residuals against the linear predictor, a histogram, and
        observed against fitted values (in bins, for a binary response). A discrete response gets
        randomised quantile residuals, drawn with `seed`. `ax` may hold four axes to draw on.
        A series has a fifth, of the residuals' autocorrelation, unless `ax` has no room for it.

        Examples
        --------
        >>> figure = fit.plot_diagnostics()
        """
        from gamkit.noise.autocorrelation import autocorrelation
        from gamkit.report.diagnostics import draw_autocorrelation, draw_diagnostics
        from gamkit.report.drawing import panel_axes

        require_number("seed", seed, at_least=0, whole=True, required=True)
        rows, has_room = self._design(None).rows, ax is None or np.size(ax) > 4
        lags = autocorrelation(self._model, rows, self._eta, self.scale) if has_room else None
        axes = panel_axes(4 + (lags is not None), ax, figsize)
        if lags is not None:
            draw_autocorrelation(axes[4], lags)
        return draw_diagnostics(axes, self._model, rows, self._eta, self.scale, int(seed))

    def save(self, path: str | os.PathLike[str], *, keep_noise: bool | None = None) -> None:
        """Write the model, without its training rows, to a file that `gamkit.load` opens.

        Parameters
        ----------
        keep_noise : bool, optional
            Needed if an `ar1` or `tied` term has values estimated from fewer than five rows, which
            would give those rows away. True keeps them, so the file predicts as the fit does. False
            leaves them out, but for each series' last value, which forecasts need.

        Examples
        --------
        >>> fit.save("death.gam")
        """
        from gamkit.io import write_archive

        write_archive(path, self._model, Precomputed.of(self._derived), keep_noise=keep_noise)
