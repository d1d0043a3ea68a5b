"""A fit's coefficients, measures of fit and tests: the results that need no rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.inference import prediction, tables
from gamkit.inference.fitted import Derived, FittedModel


class Estimates:
    """The numbers that a summary reports, under statsmodels' names."""

    _first_shown = 0
    """1 if the intercept only centres the linear predictor and is not reported, as in a Cox
    model."""

    def __init__(self, model: FittedModel, derived: Derived) -> None:
        self._model, self._derived = model, derived

    # The model

    @property
    def formula(self) -> str:
        return self._model.spec.formula

    @property
    def family(self) -> Any:
        """The statsmodels family; a negative binomial's `alpha` is the estimate."""
        return getattr(self._model.family, "distribution", self._model.family)

    @property
    def converged(self) -> bool:
        return self._model.converged

    @property
    def fit_history(self) -> dict[str, list[float]]:
        """For each scoring step: its starting `deviance`, `change` in errors, `sweeps` and `df`.

        `separated` is 1 at the step that found perfect separation.
        """
        return {name: list(values) for name, values in self._model.history.items()}

    @property
    def cov_type(self) -> str:
        """The covariance of every interval and test: "nonrobust", "HC1" or "cluster"."""
        return self._model.cov_type.name

    # The parametric part

    @property
    def params(self) -> pd.Series:
        """The parametric coefficients; NaN for a column that repeats others."""
        return self._by_column(self._params)

    @property
    def bse(self) -> pd.Series:
        """Standard errors, which allow for the smooth terms being estimated too."""
        return self._by_column(self._errors)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """From the normal distribution if the scale is known, else from Student's t.

        With clusters it is always t, on one df fewer than there are clusters.
        """
        return self._by_column(self._pvalues)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits for `params`, in columns 0 and 1.

        Examples
        --------
        >>> fit.conf_int().round(2)
                        0     1
        Intercept   -2.50 -1.99
        sex[T.male]  0.32  0.90
        """
        return pd.DataFrame(dict(enumerate(map(self._by_column, self._limits(alpha)))))

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`.

        Examples
        --------
        >>> fit.cov_params().round(3)
                     Intercept  sex[T.male]
        Intercept        0.017       -0.013
        sex[T.male]     -0.013        0.022
        """
        loadings = self._shown(self._derived.analysis.posterior.params)
        return pd.DataFrame(loadings @ loadings.T, index=self._names, columns=self._names)

    # The summary reads these arrays, since pandas would take longer than a small fit's inference.

    @property
    def _names(self) -> list[str]:
        return list(self._model.spec.column_names[self._first_shown :])

    @property
    def _params(self) -> Floats:
        return self._shown(self._model.predictor.params)

    @property
    def _errors(self) -> Floats:
        return self._shown(np.linalg.norm(self._derived.analysis.posterior.params, axis=1))

    @property
    def _pvalues(self) -> Floats:
        return tables.wald_pvalues(self._params, self._errors, self._model.df_scale)

    def _limits(self, alpha: float) -> tuple[Floats, Floats]:
        margin = prediction.critical_value(alpha, self._model.df_scale) * self._errors
        return self._params - margin, self._params + margin

    def _shown(self, values: Floats) -> Floats:
        values = values.copy()
        values[self._model.aliased] = np.nan
        return values[self._first_shown :]

    def _by_column(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._names)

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

    # Smooth terms

    @property
    def edf(self) -> pd.Series:
        """What each smooth adds to a constant: its smoother's trace minus 1, so 1 for a line."""
        labels = [term.label for term in self._model.spec.smooth_terms]
        return pd.Series([each.edf for each in self._model.smooths], labels, float, "edf")

    def smooth_table(self) -> pd.DataFrame:
        """A row per smooth term: its kind, `edf`, smoothness and two tests.

        `pvalue` tests no effect, and `pvalue_nonlinear` no more than a line.

        Examples
        --------
        >>> fit.smooth_table()[["kind", "automatic", "pvalue"]].round(3)
                  kind  automatic  pvalue
        s(age)  spline       True     0.0
        """
        return tables.smooth_table(self._model, self._derived.analysis)

    def level_table(self) -> pd.DataFrame:
        """The `edf` and the two tests of each level's own curve, for terms with a `by` factor.

        The index is the term and the level. Each test leaves the other levels' curves free.

        Examples
        --------
        >>> gam("bmi ~ sex + s(age, 3, by=sex)", cohort).level_table().index.tolist()
        [('s(age, 3, by=sex)', 'female'), ('s(age, 3, by=sex)', 'male')]
        """
        return tables.level_table(self._model, self._derived.analysis)

    def concurvity(self) -> pd.DataFrame:
        """The share of each smooth that the other terms could reproduce, from 0 to 1.

        `observed` is for the fitted curve, and `worst` for any curve about as smooth.

        Examples
        --------
        >>> gam("bmi ~ s(age, 4) + s(years_smoked, 4)", cohort).concurvity().round(1)
                            observed  worst
        s(age, 4)                0.8    0.8
        s(years_smoked, 4)       0.7    0.8
        """
        return tables.concurvity_table(self._model, self._derived.analysis)

    def variance_components(self) -> pd.DataFrame:
        """The random terms' standard deviations and correlations: `term`, `name` and `estimate`.

        They are on the link's scale. In a linear model the last row is that of the residuals.

        Examples
        --------
        >>> gam("bmi ~ re(years_of_school)", cohort).variance_components().round(1)
                          term           name  estimate
        0  re(years_of_school)  sd(Intercept)       0.2
        1             Residual   sd(Residual)       4.9
        """
        model = self._model
        rows = [
            (term.label, *component)
            for term, summary in zip(model.spec.smooth_terms, model.smooths, strict=True)
            for component in summary.variance_components(self.scale).items()
        ]
        if model.family.is_linear:
            rows.append(("Residual", "sd(Residual)", math.sqrt(self.scale)))
        return pd.DataFrame(rows, columns=["term", "name", "estimate"]).astype({"estimate": float})
