"""`gam()`: from a formula, through the engine, to results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gamkit.distributional.fitter import DistributionFitter
from gamkit.errors import (
    GamError,
    require_choice,
    require_flag,
    require_number,
)
from gamkit.families import Conditional, Likelihood, make_likelihood
from gamkit.families.cox import Cox
from gamkit.families.quantile import Quantile
from gamkit.fitter import Fitter
from gamkit.fitting.solution import Controls
from gamkit.formula import Environment, capture_environment
from gamkit.formula.clusters import cluster_labels
from gamkit.formula.response import check_survival
from gamkit.inference.workspace import Workspace
from gamkit.interactions import most_interactions
from gamkit.noise.shared import SharedNoise
from gamkit.partitioned import is_dask_frame
from gamkit.quantiles.fitter import QuantileFitter
from gamkit.report.progress import Progress
from gamkit.results import GAMResults
from gamkit.survival.fitter import CoxFitter

_FITTERS: dict[type[Likelihood], type[Fitter]] = {
    Conditional: DistributionFitter,
    Cox: CoxFitter,
    Quantile: QuantileFitter,
}
"""For the families that need more than a plain `Fitter`. Every `Distribution` is the first kind."""


def gam(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: Any = None,
    scale: str | None = None,
    shape: str | None = None,
    zero: str | None = None,
    quantile: float | Sequence[float] | None = None,
    weights: Any = None,
    missing: str = "warn",
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    noise: str | SharedNoise = "auto",
    interactions: int | str = 0,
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
        "tweedie", "quasibinomial", "quasipoisson", "beta", "t", "multinomial", "ordinal",
        "zero_inflated_poisson", "zero_inflated_negative_binomial", "box_cox_normal", "quantile",
        or "cox", whose response is `Surv(time, event)`; or a `Distribution`.
    link : str or statsmodels link, optional
        By default identity, logit for the binomial families, and log for the rest.
    scale : str, optional
        A formula such as `"~ s(age)"` for the spread, on a log link: the standard deviation, a t's
        scale, a gamma's dispersion, a beta's precision, a negative binomial's alpha or a Box-Cox
        normal's coefficient of variation.
    shape : str, optional
        In the "box_cox_normal" family, a formula for the power, which sets the skewness.
    zero : str, optional
        In a zero-inflated family, a formula for the log odds of an excess zero; by default `"~ 1"`.
    quantile : float or list of float, optional
        For the "quantile" family; by default 0.5. A list gives a `QuantileSet`.
    weights : str or array-like, optional
        Prior weights, which divide the variance; for a binomial proportion, the trials. With a
        Dask frame, a column's name or a Dask Series.
    missing : {"warn", "drop", "raise", "level"}
        What to do about incomplete rows. "level" keeps those that lack only predictors, and gives
        each column's missingness a shrunken effect.
    cov_type : {"nonrobust", "HC1", "cluster"}, optional
        The covariance of every interval and test. "HC1" is the sandwich for independent rows,
        whose variance may be other than the family's and whose `weights` may be sampling weights.
        The default is "nonrobust", or as in R "HC1" for a Cox model with fractional weights.
    cov_kwds : dict, optional
        For "cluster", `{"groups": "clinic"}`: a column's name, or a label for each row.
    noise : {"auto", "independent"}
        "auto" adds serial or tied noise where an automatic curve would take it for signal, and
        counts copies of a row once. A sandwich `cov_type` takes the place of that.
    interactions : int or "auto"
        Add the pairwise interactions that the data support: at most this many, or 15 for "auto".
        The result's `formula` shows them.
    select : bool
        Let automatic smoothing shrink whole terms to zero.
    exact : bool
        Put a node at every distinct value instead of on a grid.
    tol : float
        The change still to come, in standard errors, at which the fit has converged.
    max_iter : int
        The most scoring steps; backfitting may take five times as many sweeps in all.
    n_jobs : int, optional
        The number of threads, by default one per core; -2 leaves one core free, as in joblib. The
        result does not depend on it. Not for a Dask frame, whose scheduler decides.
    progress : bool or "auto"
        Whether to show a progress bar; "auto" does in a terminal or notebook after two seconds.
    eval_env : int
        How many calls above the caller to look for the names in the formula, as in patsy.

    Returns
    -------
    GAMResults

    References
    ----------
    Hastie and Tibshirani (1990). Generalized Additive Models. Chapman and Hall.

    Wood (2011). Fast stable restricted maximum likelihood and marginal likelihood estimation of
    semiparametric generalized linear models. Journal of the Royal Statistical Society B 73, 3-36.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> cohort = datasets.load_nhefs()
    >>> fit = gam("death ~ s(age) + s(bmi) + sex", cohort, family="binomial")
    >>> fit.params.round(2)
    Intercept     -2.30
    sex[T.male]    0.68
    dtype: float64
    >>> fit.predict({"age": [40, 60], "bmi": 25, "sex": "female"}).round(2).tolist()
    [0.05, 0.37]
    """
    _check_options(select, exact, tol, max_iter, n_jobs)
    if not isinstance(noise, SharedNoise):
        require_choice("noise", noise, ("auto", "independent"))
    n_pairs = most_interactions(interactions, data)
    groups = cluster_labels(cov_type, cov_kwds)
    family_options = {"scale": scale, "shape": shape, "zero": zero, "quantile": quantile}
    likelihood = make_likelihood(family, link, **family_options)
    check_survival(formula, likelihood)
    environment = capture_environment(eval_env + 1) if isinstance(eval_env, int) else eval_env
    reading = {
        "environment": environment,
        "weights": weights,
        "missing": missing,
        "binomial": likelihood.is_binomial,
        "response_range": likelihood.response_range,
    }
    with Progress(progress, tol) as bar:
        controls = Controls(tol, int(max_iter), bool(select), bool(exact), bar.on_sweep)
        n_jobs = None if n_jobs is None else int(n_jobs)
        fitter = fitter_for(likelihood)(
            likelihood, controls, n_jobs, noise, cov_type, groups, reading, family_options
        )
        if not is_dask_frame(data):
            return fitter.in_memory(formula, data, n_pairs)
        if likelihood.needs_rows_in_memory:
            raise GamError(
                f"The {likelihood.name} family needs all its rows in memory. Pass a pandas frame, "
                "as from data.compute()."
            )
        if n_jobs not in (None, -1):
            raise GamError("n_jobs does not apply to a Dask frame: its scheduler sets the threads.")
        return fitter.on_dask(formula, data, bar.on_pass)


def fitter_for(family: Likelihood) -> type[Fitter]:
    return next((own for kind, own in _FITTERS.items() if isinstance(family, kind)), Fitter)


def refitted(fit: GAMResults, noise: SharedNoise) -> GAMResults:
    """The same model of the same rows, with some other fits' noise too."""
    model, design, work = fit._model, fit._design(None), fit._derived
    terms = work.fit.problem.terms if isinstance(work, Workspace) else []
    select, exact = any(t.select for t in terms), any(t.layout.exact for t in terms)
    controls, cov_type = Controls(select=select, exact=exact), model.cov_type
    fitter = fitter_for(model.family)(model.family, controls, fit._n_jobs, noise)
    return fitter.on_design(model.spec, design, cov_type)[1]


def _check_options(select: Any, exact: Any, tol: Any, max_iter: Any, n_jobs: Any) -> None:
    require_flag("select", select)
    require_flag("exact", exact)
    require_number("tol", tol, above=0, required=True)
    require_number("max_iter", max_iter, at_least=1, whole=True, required=True)
    require_number("n_jobs", n_jobs, whole=True)
    if n_jobs == 0:
        raise GamError("n_jobs cannot be 0. Give 1 for one thread, or -1 for one per core.")
