"""`gam()`: from a formula, through the engine, to results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from gamkit.distributional.fitter import DistributionFitter, all_formulas
from gamkit.errors import (
    GamError,
    MissingDataWarning,
    blaming,
    muting,
    require_choice,
    require_flag,
    require_number,
)
from gamkit.families import Conditional, Likelihood, make_likelihood
from gamkit.families.quantile import Quantile
from gamkit.fitting.design_effects import fit_with_design_effects
from gamkit.fitting.extension import fit_extended
from gamkit.fitting.fit import Fit, fit_model, partitioned
from gamkit.fitting.solution import Controls
from gamkit.formula import Design, Environment, ModelSpec, SmoothTerm, capture_environment, learn
from gamkit.formula.clusters import CovType, cluster_labels, with_clusters
from gamkit.formula.response import check_survival
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.threads import threads
from gamkit.inference.fitted import Precomputed
from gamkit.inference.outcome import describe, issue_warnings
from gamkit.inference.workspace import Workspace
from gamkit.interactions import interaction_terms, most_interactions
from gamkit.noise.borrowed import Borrowed
from gamkit.noise.offers import Offer
from gamkit.noise.search import Candidate, search, with_noise
from gamkit.partitioned import PartitionedResults, Source, is_dask_frame
from gamkit.quantiles.dependence import pilot_beside_noise
from gamkit.quantiles.pilot import LocationScale
from gamkit.quantiles.results import QuantileResults
from gamkit.quantiles.several import QuantileSet
from gamkit.report.progress import Progress
from gamkit.results import GAMResults
from gamkit.smoothers.registry import make_smoother
from gamkit.survival.results import CoxResults
from gamkit.terms.base import TermSpec
from gamkit.terms.rows import Rows


def gam(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: Any = None,
    scale: str | None = None,
    zero: str | None = None,
    quantile: float | Sequence[float] | None = None,
    weights: Any = None,
    missing: str = "warn",
    cov_type: str = "nonrobust",
    cov_kwds: Mapping[str, Any] | None = None,
    noise: str | Borrowed = "auto",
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
        "zero_inflated_poisson", "zero_inflated_negative_binomial", "quantile", or "cox", whose
        response is `Surv(time, event)`; or a `Distribution`.
    link : str or statsmodels link, optional
        By default identity, logit for the binomial families, and log for the rest.
    scale : str, optional
        A formula such as `"~ s(age)"` for the spread, on a log link: the standard deviation, a t's
        scale, a gamma's dispersion, a beta's precision or a negative binomial's alpha.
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
    cov_type : {"nonrobust", "HC1", "cluster"}
        The covariance of every interval and test. "HC1" is the sandwich for independent rows,
        whose variance may be other than the family's and whose `weights` may be sampling weights.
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
    """
    _check_options(select, exact, tol, max_iter, n_jobs)
    if not isinstance(noise, Borrowed):
        require_choice("noise", noise, ("auto", "independent"))
    n_pairs = most_interactions(interactions, data)
    groups = cluster_labels(cov_type, cov_kwds)
    distribution = make_likelihood(family, link, scale=scale, zero=zero, quantile=quantile)
    check_survival(formula, distribution.name)
    environment = capture_environment(eval_env + 1) if isinstance(eval_env, int) else eval_env
    reading = {
        "environment": environment,
        "weights": weights,
        "missing": missing,
        "binomial": distribution.is_binomial,
        "response_range": distribution.response_range,
    }
    with Progress(progress, tol) as bar:
        controls = Controls(tol, int(max_iter), bool(select), bool(exact), bar.on_sweep)
        fitter = _Fitter(
            distribution, controls, None if n_jobs is None else int(n_jobs), cov_type, groups, noise
        )
        if isinstance(distribution, Conditional):
            formulas = all_formulas(formula, distribution, {"scale": scale, "zero": zero})
            own = DistributionFitter(
                distribution,
                formulas,
                reading,
                controls,
                fitter.n_jobs,
                _term_spec,
                cov_type,
                groups,
            )
            if is_dask_frame(data):
                return own.on_dask(data, bar.on_pass)
            results = own.in_memory(data)
            if pairs := interaction_terms(results, n_pairs):
                with muting([MissingDataWarning]):
                    extended = [" + ".join([formula, *pairs]), *formulas[1:]]
                    return replace(own, formulas=extended).in_memory(data)
            return results
        if is_dask_frame(data):
            fit, results = fitter.on_dask(formula, data, reading, bar.on_pass)
        elif isinstance(distribution, Quantile):
            wanted = distribution.wanted or [distribution.quantile]
            parts = fitter.quantiles(formula, data, reading, wanted)
            if pairs := interaction_terms(parts[len(parts) // 2], n_pairs):
                with muting([MissingDataWarning]):
                    formula = " + ".join([formula, *pairs])
                    parts = fitter.quantiles(formula, data, reading, wanted)
            is_list = isinstance(quantile, Iterable)
            return cast("GAMResults", QuantileSet(parts)) if is_list else parts[0]
        else:
            fit, results = fitter.in_memory(formula, data, reading)
        if pairs := interaction_terms(results, n_pairs):
            found = Borrowed.of([(results._model, results._design(None))])
            fitter = replace(fitter, noise=found, earlier=fit)
            with muting([MissingDataWarning]):  # It has been given once.
                fit, results = fitter.in_memory(" + ".join([formula, *pairs]), data, reading)
    issue_warnings(fit, results._model)
    return results


def refitted(fit: GAMResults, noise: Borrowed) -> GAMResults:
    """The same model of the same rows, with some other fits' noise too."""
    model, design, work = fit._model, fit._design(None), fit._derived
    terms = work.fit.problem.terms if isinstance(work, Workspace) else []
    select, exact = any(t.select for t in terms), any(t.layout.exact for t in terms)
    controls, cov_type = Controls(select=select, exact=exact), model.cov_type
    fitter = _Fitter(model.family, controls, fit._n_jobs, "nonrobust", None, noise)
    return fitter.on_design(model.spec, design, cov_type)[1]


def _check_options(select: Any, exact: Any, tol: Any, max_iter: Any, n_jobs: Any) -> None:
    require_flag("select", select)
    require_flag("exact", exact)
    require_number("tol", tol, above=0, required=True)
    require_number("max_iter", max_iter, at_least=1, whole=True, required=True)
    require_number("n_jobs", n_jobs, whole=True)
    if n_jobs == 0:
        raise GamError("n_jobs cannot be 0. Give 1 for one thread, or -1 for one per core.")


@dataclass(frozen=True)
class _Fitter:
    family: Likelihood
    controls: Controls
    n_jobs: int | None
    cov_type: str
    groups: Any
    noise: str | Borrowed
    earlier: Fit | None = None
    """A fit of the same rows, to which only interactions are being added."""

    def in_memory(self, formula: str, data: Any, reading: dict[str, Any]) -> tuple[Fit, GAMResults]:
        with threads(self.n_jobs):
            spec, design = learn(formula, data, **reading)
            design, cov_type = with_clusters(design, data, self.cov_type, self.groups)
            return self.on_design(spec, design, cov_type)

    def quantiles(
        self, formula: str, data: Any, reading: dict[str, Any], wanted: Sequence[float]
    ) -> list[QuantileResults]:
        """All the quantiles share one pilot."""
        with threads(self.n_jobs):
            spec, design = learn(formula, data, **reading)
            design, cov_type = with_clusters(design, data, self.cov_type, self.groups)
            terms = [_term_spec(term) for term in spec.smooth_terms]

            def make_pilot(rows: Rows, cov_type: CovType) -> LocationScale:
                return LocationScale.of(rows, spec.layout, terms, self.controls, cov_type)

            def fit_mean(rows: Rows) -> tuple[Workspace, Sequence[Offer]]:
                gaussian = replace(self, family=make_likelihood())
                return gaussian._run(spec, partitioned(rows, terms), len(rows), 0, CovType())

            is_chosen = any(term.smoother.automatic for term in terms)
            if self.noise == "auto" and is_chosen and not cov_type.is_sandwich:
                pilot, cov_type = pilot_beside_noise(design.rows, make_pilot, fit_mean)
            else:
                pilot = make_pilot(design.rows, cov_type)
            parts = []
            for family, rows in map(pilot.calibrated, wanted):
                fitter = replace(self, family=family)
                fit, own = fitter.on_design(spec, replace(design, rows=rows), cov_type)
                issue_warnings(fit, own._model)
                parts.append(QuantileResults(own._model, own._derived, own._training, self.n_jobs))
        return parts

    def on_design(
        self, spec: ModelSpec, design: Design, cov_type: CovType
    ) -> tuple[Fit, GAMResults]:
        counted = None
        if isinstance(self.noise, Borrowed):
            (spec, design), counted = self.noise.given_to(spec, design), self.noise.counted
        rows = design.rows if counted is None else design.rows[counted]
        terms = [_term_spec(term) for term in spec.smooth_terms]
        pieces = partitioned(rows, terms, whole=not self.family.is_sum_over_rows)
        work, offers = self._run(
            spec, pieces, len(rows), design.n_missing, cov_type, InMemory([rows])
        )
        if isinstance(self.noise, Borrowed):
            n_repeated = len(design.rows) - len(rows)
            work = replace(
                work, model=replace(work.model, added=self.noise.gains, n_repeated=n_repeated)
            )
        design = replace(design, rows=with_noise(design.rows, offers))
        if self.family.name == "cox":
            return work.fit, CoxResults.of(work, design)
        return work.fit, GAMResults(work.model, work, design, self.n_jobs)

    def on_dask(
        self, formula: str, data: Any, reading: dict[str, Any], on_pass: Callable[[], None]
    ) -> tuple[Fit, GAMResults]:
        if self.family.name in ("cox", "quantile"):
            raise GamError(
                f"The {self.family.name} family needs all its rows in memory. Pass a pandas frame, "
                "as from data.compute()."
            )
        if self.n_jobs not in (None, -1):
            raise GamError("n_jobs does not apply to a Dask frame: its scheduler sets the threads.")
        source = Source.learn(formula, data, **reading).with_clusters(self.groups)
        cov_type = source.clusters.cov_type if source.clusters else CovType(self.cov_type)
        designs = source.designs(on_pass)
        n_rows, n_missing = designs.total(lambda design: (len(design.rows), design.n_missing))
        pieces = designs.map(lambda design: design.rows)
        work, _ = self._run(source.spec, pieces, n_rows, n_missing, cov_type)
        source.spec = work.model.spec
        # Nothing is put off until first use: by then the cluster or the files may be gone.
        return work.fit, PartitionedResults(work.model, Precomputed.of(work), source)

    def _run(
        self,
        spec: ModelSpec,
        pieces: Partitions[Rows],
        n_rows: int,
        n_missing: int,
        cov_type: CovType,
        whole: Partitions[Rows] | None = None,
    ) -> tuple[Workspace, Sequence[Offer]]:
        """The fit, and the noise terms that were added to the formula's."""
        engine: Callable[..., Fit] = fit_model
        if self.earlier:
            engine = partial(fit_extended, self.earlier)
        if cov_type.is_sandwich:
            engine = partial(fit_with_design_effects, n_clusters=cov_type.n_clusters)
            for label in (term.label for term in spec.smooth_terms if term.is_noise):
                raise GamError(f"{label} and cov_type both allow for dependent rows. Use one.")

        def fitter(spec: ModelSpec, data: Partitions[Rows], n_rows: int, is_trial: bool) -> Fit:
            terms = [_term_spec(term) for term in spec.smooth_terms]
            controls = replace(self.controls, is_trial=is_trial)
            return engine(data, n_rows, spec.layout, terms, self.family, controls)

        with threads(self.n_jobs):
            if self.noise == "auto" and self.family.has_deviance and not cov_type.is_sandwich:
                smoothers = [_term_spec(term).smoother for term in spec.smooth_terms]
                best = search(spec, smoothers, pieces, n_rows, whole, fitter)
            else:
                best = Candidate(spec, pieces, fitter(spec, pieces, n_rows, False))
        model = replace(
            describe(best.fit, best.spec, n_missing),
            cov_type=cov_type,
            added=dict(best.gains),
            n_repeated=n_rows - best.fit.problem.n_rows,
        )
        return Workspace(model, best.fit, best.data, self.n_jobs), best.offers


def _term_spec(term: SmoothTerm) -> TermSpec:
    with blaming(term.label):
        smoother = make_smoother(term.kind, term.options, len(term.predictors))
    levels = None if term.by is None else term.by.levels
    has_multiplier = term.by is not None and levels is None
    names = tuple(each.name for each in term.predictors)
    return TermSpec(term.label, smoother, len(names), levels, has_multiplier, names)
