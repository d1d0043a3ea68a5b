"""Residuals, and the tables of terms."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.families import Likelihood
from gamkit.inference.analysis import Analysis
from gamkit.inference.fitted import FittedModel
from gamkit.inference.quadratic_forms import chi_square_tail
from gamkit.terms.rows import Rows


def two_sided(statistics: Floats, df: float) -> Floats:
    below = -np.abs(statistics)
    return np.asarray(2 * (ndtr(below) if math.isinf(df) else stdtr(df, below)))


def wald_pvalues(values: Floats, errors: Floats, df: float) -> Floats:
    """Two-sided p-values; NaN where a point is compared with itself."""
    with np.errstate(all="ignore"):
        return two_sided(values / errors, df)


def per_row(kind: str, family: Likelihood, rows: Rows, eta: Floats, scale: float = 1.0) -> Floats:
    """The "fitted" means, or residuals of the `kind` "response", "quantile" and so on."""
    if kind == "quantile":
        return family.quantile_residuals(rows.y, eta, rows.prior_weights, scale).values
    if kind == "fitted":
        return family.fitted(rows.y, eta)
    return family.residuals(kind, rows.y, eta, rows.prior_weights)


def smooth_table(model: FittedModel, analysis: Analysis) -> pd.DataFrame:
    records = [
        (
            term.kind,
            term.edf,
            term.parameter,
            term.smoothness[0] if len(term.smoothness) == 1 else term.smoothness,
            term.automatic,
            tests.pvalue,
            tests.pvalue_nonlinear,
        )
        for term, tests in zip(model.smooths, analysis.tests, strict=True)
    ]
    columns = ["kind", "edf", "parameter", "smoothness", "automatic", "pvalue", "pvalue_nonlinear"]
    table = pd.DataFrame(records, index=_labels(model), columns=columns)
    return table.astype(
        {"edf": float, "automatic": bool, "pvalue": float, "pvalue_nonlinear": float}
    )


def level_table(model: FittedModel, analysis: Analysis) -> pd.DataFrame:
    """A row for each level of each term that has a `by` factor."""
    records = []
    for term, own, tests in zip(
        model.spec.smooth_terms, model.smooths, analysis.tests, strict=True
    ):
        levels = term.by.levels or () if term.by else ()
        values = own.level_edfs, tests.level_pvalues, tests.level_pvalues_nonlinear
        # An older file, or a term that was left out, has no values.
        records += [(term.label, *each) for each in zip(levels, *values, strict=False)]
    columns = ["term", "level", "edf", "pvalue", "pvalue_nonlinear"]
    table = pd.DataFrame(records, columns=columns).set_index(["term", "level"])
    return table.astype(float)


def term_tests(model: FittedModel, analysis: Analysis) -> pd.DataFrame:
    records = {
        label: ("score", term.edf, math.nan, tests.pvalue)
        for label, term, tests in zip(_labels(model), model.smooths, analysis.tests, strict=True)
    }
    for term in model.spec.parametric_terms:
        records[term.label] = wald_test(model, analysis, term.columns)
    index = pd.Index(model.spec.term_labels, name="term")
    table = pd.DataFrame([records[k] for k in index], index, ["test", "df", "statistic", "pvalue"])
    return table.astype({"df": float, "statistic": float, "pvalue": float})


def wald_test(
    model: FittedModel, analysis: Analysis, columns: Indices
) -> tuple[str, float, float, float]:
    """The test's name, df, statistic and p-value, that some parametric coefficients are all 0."""
    columns, df_scale = np.setdiff1d(columns, model.aliased), model.df_scale
    statistic, df = _wald(model.predictor.params[columns], analysis.posterior.params[columns])
    name, divisor = ("chi2", 1) if math.isinf(df_scale) else ("F", df)
    if not df:
        return name, df, math.nan, math.nan
    if model.cov_type.n_clusters:  # Hotelling's T², as the whole matrix comes from the clusters.
        df_scale = max(df_scale - df + 1, 1)
        statistic *= df_scale / model.df_scale
    return name, df, statistic / divisor, chi_square_tail(statistic, df, df_scale)


def _wald(values: Floats, loadings: Matrix) -> tuple[float, int]:
    """bᵀV⁻b and the rank of V = loadings·loadingsᵀ, which a sandwich of few clusters may lack."""
    errors = np.linalg.norm(loadings, axis=1) + 1e-300
    standard, _, rank, _ = np.linalg.lstsq(loadings / errors[:, None], values / errors, rcond=1e-10)
    return float(standard @ standard), int(rank)


def concurvity_table(model: FittedModel, analysis: Analysis) -> pd.DataFrame:
    shares = [(tests.concurvity, tests.worst_concurvity) for tests in analysis.tests]
    return pd.DataFrame(shares, index=_labels(model), columns=["observed", "worst"], dtype=float)


def _labels(model: FittedModel) -> list[str]:
    return [term.label for term in model.spec.smooth_terms]
