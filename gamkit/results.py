"""What a user holds after a fit."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.formula import Design, as_vector
from gamkit.grid.threads import threads
from gamkit.inference import prediction, tables
from gamkit.inference.effect_table import effect_table
from gamkit.inference.effects import all_effects, find_effect
from gamkit.inference.fitted import Derived, FittedModel, Settled
from gamkit.inference.prediction import PredictionResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GAMResults:
    """A fitted generalized additive model, as `gamkit.gam` returns it.

    Standard errors, tests and the like are worked out when first asked for.
    """

    def __init__(
        self,
        model: FittedModel,
        derived: Derived,
        training: Design | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._model, self._derived, self._training, self._n_jobs = model, derived, training, n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, Settled.of(self._derived), self._training, self._n_jobs)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return (
            f"<GAMResults: {self.formula}, {self._model.family.name}, {self.nobs:,} rows, "
            f"{self._model.df:.1f} df{state}>"
        )

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    # The model

    @property
    def formula(self) -> str:
        return self._model.spec.formula

    @property
    def family(self) -> Any:
        """The statsmodels family; a negative binomial's `alpha` is the estimate."""
        return self._model.family.distribution

    @property
    def converged(self) -> bool:
        return self._model.converged

    @property
    def fit_history(self) -> dict[str, list[float]]:
        """For each scoring step: its starting `deviance`, `change` in errors, `sweeps` and `df`."""
        return {name: list(values) for name, values in self._model.history.items()}

    # The parametric part

    @property
    def params(self) -> pd.Series:
        """The parametric coefficients; NaN for a column that repeats others."""
        return self._by_column(self._model.predictor.params)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, which allow for the smooth terms being estimated too."""
        return self._by_column(np.linalg.norm(self._derived.analysis.posterior.params, axis=1))

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """From the normal distribution if the scale is known, else from Student's t."""
        return self._by_column(tables.two_sided(self.tvalues.to_numpy(), self._model.df_scale))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits for `params`, in columns 0 and 1."""
        margin = prediction.critical_value(alpha, self._model.df_scale) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(self) -> pd.DataFrame:
        loadings = self._derived.analysis.posterior.params.copy()
        loadings[self._model.aliased] = np.nan
        names = list(self._model.spec.column_names)
        return pd.DataFrame(loadings @ loadings.T, index=names, columns=names)

    def _by_column(self, values: Floats) -> pd.Series:
        values = values.copy()
        values[self._model.aliased] = np.nan
        return pd.Series(values, index=list(self._model.spec.column_names))

    # Measures of fit

    @property
    def nobs(self) -> int:
        """The rows that were used: complete, and of positive weight."""
        return self._model.nobs

    @property
    def df_model(self) -> float:
        """The degrees of freedom beyond a constant, the smooths' included."""
        return self._model.df - self._model.has_constant

    @property
    def df_resid(self) -> float:
        return self._model.df_resid

    @property
    def deviance(self) -> float:
        return self._derived.goodness.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of an intercept and the offset alone."""
        return self._derived.null_deviance

    @property
    def pearson_chi2(self) -> float:
        return self._derived.goodness.pearson

    @property
    def scale(self) -> float:
        """The dispersion, a variance: 1, or Pearson's χ² over `df_resid`."""
        return self._derived.goodness.scale

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self._derived.llf

    @property
    def aic(self) -> float:
        """−2·llf + 2k, where k counts the model's df and any estimated dispersion, as R does."""
        return -2 * self.llf + 2 * self._model.n_parameters

    @property
    def bic(self) -> float:
        """−2·llf + k·log(nobs)."""
        return -2 * self.llf + math.log(self.nobs) * self._model.n_parameters

    @property
    def gcv(self) -> float:
        """nobs·deviance/df_resid²."""
        return self.nobs * self.deviance / self.df_resid**2 if self.df_resid else math.inf

    # The training rows

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows that were used."""
        return self._per_row("fitted")

    @property
    def resid_response(self) -> pd.Series:
        return self._per_row("response")

    @property
    def resid_pearson(self) -> pd.Series:
        return self._per_row("pearson")

    @property
    def resid_deviance(self) -> pd.Series:
        return self._per_row("deviance")

    @property
    def resid_working(self) -> pd.Series:
        return self._per_row("working")

    def _per_row(self, kind: str) -> pd.Series:
        design = self._design(None)
        return design.series(tables.per_row(kind, self._model.family, design.rows, self._eta))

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

    # Smooth terms

    @property
    def edf(self) -> pd.Series:
        """What each smooth adds to a constant: its smoother's trace minus 1, so 1 for a line."""
        labels = [term.label for term in self._model.spec.smooth_terms]
        return pd.Series([each.edf for each in self._model.smooths], labels, float, "edf")

    def smooth_table(self) -> pd.DataFrame:
        """A row per smooth term: its kind, `edf`, smoothness and two tests.

        `pvalue` tests no effect, and `pvalue_nonlinear` no more than a line.
        """
        return tables.smooth_table(self._model, self._derived.analysis)

    def concurvity(self) -> pd.DataFrame:
        """The share of each smooth that the other terms could reproduce, from 0 to 1.

        `observed` is for the fitted curve, and `worst` for any curve about as smooth.
        """
        return tables.concurvity_table(self._model, self._derived.analysis)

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
        """One term's part of the linear predictor: its predictors, `effect`, `se`, `lower`, `upper`.

        Parameters
        ----------
        term : str
            The term's text in the formula or, where that is unambiguous, its variable.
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
        """
        with threads(self._n_jobs):
            return effect_table(
                find_effect(all_effects(self._model, self._derived), term),
                self._model.df_scale,
                at,
                derivative=derivative,
                reference=reference,
                exponentiate=exponentiate,
                alpha=alpha,
                simultaneous=simultaneous,
            )

    # Prediction

    def predict(self, data: Any = None, which: str = "mean", extrapolate: str = "linear") -> Any:
        """Predictions on the index of `data`, NaN where a predictor is missing.

        Parameters
        ----------
        data : data frame or dict, optional
            By default, the training data.
        which : {"mean", "linear", "terms"}
            The mean, the linear predictor, or a frame of its terms with the `Intercept`.
        extrapolate : {"linear", "constant", "nan", "raise"}
            What a smooth does beyond its training range; "linear" also warns.
        """
        prediction.require_choice("which", which, ("mean", "linear", "terms"))
        design = self._design(data)
        if which == "terms":
            return prediction.term_contributions(self._model, design, extrapolate)
        with threads(self._n_jobs):
            eta = prediction.linear_predictor(self._model, design.rows, extrapolate)
        values = eta if which == "linear" else self._model.family.mean(eta)
        return pd.Series(design.expand(values), index=design.index, copy=False)

    def get_prediction(
        self,
        data: Any = None,
        which: str = "mean",
        extrapolate: str = "linear",
        weights: Any = None,
    ) -> PredictionResults:
        """Predictions with standard errors; call `summary_frame()` on the result for intervals.

        `weights` are the new rows' prior weights, which narrow the limits for an observation.
        They default to 1, or to the training rows' own. The rest is as in `predict`.
        """
        prediction.require_choice("which", which, ("mean", "linear"))
        model, design = self._model, self._design(data)
        prior = (
            design.expand(design.rows.prior_weights)
            if weights is None
            else as_vector(weights, "weights")
        )
        if len(prior) not in (1, len(design.index)) or (prior <= 0).any():
            raise GamError("weights must be positive, and one for each row.")
        posterior, hold = self._derived.analysis.posterior, extrapolate == "constant"
        with threads(self._n_jobs):
            eta = prediction.linear_predictor(model, design.rows, extrapolate)
            se = np.sqrt(posterior.variance(model.predictor, design.rows, hold=hold))
        return PredictionResults(
            design.index,
            design.expand(eta),
            design.expand(np.where(np.isnan(eta), np.nan, se)),
            model.family,
            which == "linear",
            self.scale / prior,
            model.df_scale,
        )

    # Reports

    def summary(self, alpha: float = 0.05) -> Any:
        """A statsmodels `Summary`: print it, or call its `as_html()` or `as_latex()`."""
        from gamkit.report.summary import summarise

        return summarise(self, alpha)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        residuals: bool = False,
        ax: Any = None,
        **options: Any,
    ) -> Figure:
        """Draw a panel for each term, with its band and a rug, and return the figure."""
        from gamkit.report.effect_plots import plot_effects

        return plot_effects(self, terms, residuals=residuals, ax=ax, **options)

    def plot_diagnostics(self) -> Figure:
        """Draw the residuals, as quantile residuals if the response is discrete."""
        from gamkit.report.diagnostics import plot_diagnostics

        return plot_diagnostics(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to a file that `gamkit.load` opens."""
        from gamkit.archive import write_archive

        write_archive(path, self._model, Settled.of(self._derived))
