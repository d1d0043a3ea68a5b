"""`gam()`: from a formula, through the engine, to results."""

from __future__ import annotations

from typing import Any

from gamkit.engine.fit import fit_model, partitioned
from gamkit.engine.scoring import Controls
from gamkit.engine.terms import TermSpec
from gamkit.errors import blaming
from gamkit.families import make_family
from gamkit.formula import Environment, SmoothTerm, capture_environment, learn
from gamkit.grid.threads import threads
from gamkit.inference.outcome import describe, issue_warnings
from gamkit.inference.workspace import Workspace
from gamkit.results import GAMResults
from gamkit.smoothers.base import require_number
from gamkit.smoothers.registry import make_smoother


def gam(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: Any = None,
    weights: Any = None,
    missing: str = "warn",
    select: bool = False,
    exact: bool = False,
    tol: float = Controls.tol,
    max_iter: int = Controls.max_iter,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
    eval_env: int | Environment = 0,
) -> GAMResults:
    """Fit a generalized additive model, g(E y) = offset + X·β + Σ fⱼ(xⱼ).

    Parameters
    ----------
    formula : str
        A patsy formula with smooth terms, such as `"y ~ s(age) + lo(bmi) + sex"`. It is run as
        Python code, so never take one from someone you do not trust.
    data : data frame or dict
        A pandas, Polars, PyArrow or Dask frame, or a dict of arrays. It is not modified.
    family : str or statsmodels family
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
        "tweedie", "quasibinomial" or "quasipoisson".
    link : str or statsmodels link, optional
        By default identity, logit for the binomial families, and log for the rest.
    weights : str or array-like, optional
        Prior weights, which divide the variance; for a binomial proportion, the trials.
    missing : {"warn", "drop", "raise"}
        What to do about incomplete rows.
    select : bool
        Let automatic smoothing shrink whole terms to zero.
    exact : bool
        Put a node at every distinct value instead of on a grid.
    tol : float
        The change still to come, in standard errors, at which the fit has converged.
    max_iter : int
        The most scoring steps; backfitting may take five times as many sweeps in all.
    n_jobs : int, optional
        The number of threads, by default one per core. The result does not depend on it.
    progress : bool or "auto"
        Whether to show a progress bar; "auto" does in a terminal or notebook after two seconds.
    eval_env : int
        How many calls above the caller to look for the names in the formula, as in patsy.

    Returns
    -------
    GAMResults
    """
    require_number("tol", tol, above=0)
    require_number("max_iter", max_iter, at_least=1, whole=True)
    require_number("n_jobs", n_jobs, at_least=-1, whole=True)
    distribution = make_family(family, link)
    environment = capture_environment(eval_env + 1) if isinstance(eval_env, int) else eval_env
    spec, design = learn(
        formula,
        data,
        environment=environment,
        weights=weights,
        missing=missing,
        binomial=distribution.is_binomial,
        response_range=distribution.response_range,
    )
    terms = [_term_spec(term) for term in spec.smooth_terms]
    controls = Controls(tol, int(max_iter), select, exact)
    pieces = partitioned(design.rows, terms)
    with threads(n_jobs):
        fit = fit_model(pieces, len(design.rows), spec.layout, terms, distribution, controls)
    model = describe(fit, spec, design.n_missing)
    issue_warnings(fit, model)
    return GAMResults(model, Workspace(model, fit, pieces, n_jobs), design, n_jobs)


def _term_spec(term: SmoothTerm) -> TermSpec:
    with blaming(term.label):
        smoother = make_smoother(term.kind, term.options, len(term.predictors))
    levels = None if term.by is None else term.by.levels
    has_multiplier = term.by is not None and levels is None
    return TermSpec(term.label, smoother, len(term.predictors), levels, has_multiplier)
