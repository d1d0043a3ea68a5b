"""From a formula and its data to results, for a family with one linear predictor."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gamkit.errors import GamError, MissingDataWarning, blaming, muting
from gamkit.fallback import or_with_splines
from gamkit.families import Likelihood
from gamkit.fitting.design_effects import fit_with_design_effects
from gamkit.fitting.extension import fit_extended
from gamkit.fitting.fit import Fit, fit_model, partitioned
from gamkit.fitting.solution import Controls
from gamkit.formula import Design, ModelSpec, SmoothTerm, learn
from gamkit.formula.clusters import CovType, with_clusters
from gamkit.grid.partitions import InMemory, Partitions
from gamkit.grid.threads import threads
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.outcome import describe, issue_warnings
from gamkit.inference.workspace import Workspace
from gamkit.interactions import interaction_terms
from gamkit.noise.proposals import Proposal
from gamkit.noise.search import Candidate, search, with_noise
from gamkit.noise.shared import SharedNoise
from gamkit.partitioned import PartitionedResults, Source
from gamkit.results import GAMResults
from gamkit.terms.base import TermSpec
from gamkit.terms.registry import make_options
from gamkit.terms.rows import Rows


@dataclass(frozen=True)
class Fitter:
    """The options of `gam()`. A family whose fit has other steps or results has a subclass."""

    family: Likelihood
    controls: Controls
    n_jobs: int | None
    noise: str | SharedNoise
    cov_type: str | None = None
    groups: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The options of `learn`."""
    family_options: Mapping[str, Any] = field(default_factory=dict)
    """Those that only some families take, such as `scale`."""
    earlier: Fit | None = None
    """A fit of the same rows, to which only interactions are being added."""

    def in_memory(self, formula: str, data: Any, n_pairs: int) -> GAMResults:
        """The fit, with at most `n_pairs` interactions added."""
        fit, results = self._of_formula(formula, data)
        if pairs := interaction_terms(results, n_pairs):
            found = SharedNoise.of([(results._model, results._design(None))])
            fitter = replace(self, noise=found, earlier=fit)
            with muting([MissingDataWarning]):  # The first fit has already warned.
                fit, results = fitter._of_formula(" + ".join([formula, *pairs]), data)
        issue_warnings(fit, results._model)
        return results

    def on_dask(self, formula: str, data: Any, on_pass: Callable[[], None]) -> GAMResults:
        source = Source.learn(formula, data, **self.reading).with_clusters(self.groups)
        cov_type = (
            source.clusters.cov_type if source.clusters else CovType(self.cov_type or "nonrobust")
        )
        designs = source.designs(on_pass)
        n_rows, n_missing = designs.total(lambda design: (len(design.rows), design.n_missing))
        pieces = designs.map(lambda design: design.rows)
        work, _ = self._run(source.spec, pieces, n_rows, n_missing, cov_type)
        source.spec = work.model.spec
        # Nothing is put off until first use: by then the cluster or the files may be gone.
        results = PartitionedResults(work.model, Precomputed.of(work), source)
        issue_warnings(work.fit, work.model)
        return results

    @staticmethod
    def loaded(parts: Sequence[tuple[FittedModel, Precomputed]]) -> GAMResults:
        """The results, from what a file holds for each linear predictor."""
        return GAMResults(*parts[0])

    def _results(self, work: Workspace, design: Design) -> GAMResults:
        return GAMResults(work.model, work, design, self.n_jobs)

    def _read(self, formula: str, data: Any) -> tuple[ModelSpec, Design, CovType]:
        spec, design = learn(formula, data, **self.reading)
        return spec, *with_clusters(design, data, self.cov_type, self.groups)

    def _of_formula(self, formula: str, data: Any) -> tuple[Fit, GAMResults]:
        with threads(self.n_jobs):
            return self.on_design(*self._read(formula, data))

    def on_design(
        self, spec: ModelSpec, design: Design, cov_type: CovType
    ) -> tuple[Fit, GAMResults]:
        counted = None
        if isinstance(self.noise, SharedNoise):
            (spec, design), counted = self.noise.added_to(spec, design), self.noise.counted
        rows = design.rows if counted is None else design.rows[counted]
        terms = [term_spec(term) for term in spec.smooth_terms]
        pieces = partitioned(rows, terms, whole=not self.family.is_sum_over_rows)
        work, proposals = self._run(
            spec, pieces, len(rows), design.n_missing, cov_type, InMemory([rows])
        )
        if isinstance(self.noise, SharedNoise):
            n_repeated = len(design.rows) - len(rows)
            work = replace(
                work, model=replace(work.model, added=self.noise.gains, n_repeated=n_repeated)
            )
        design = replace(design, rows=with_noise(design.rows, proposals))
        return work.fit, self._results(work, design)

    def _run(
        self,
        spec: ModelSpec,
        pieces: Partitions[Rows],
        n_rows: int,
        n_missing: int,
        cov_type: CovType,
        whole: Partitions[Rows] | None = None,
    ) -> tuple[Workspace, Sequence[Proposal]]:
        """The fit, and the noise terms that were added to the formula's."""
        engine: Callable[..., Fit] = fit_model
        if self.earlier:
            engine = partial(fit_extended, self.earlier)
        if cov_type.is_sandwich:
            engine = partial(fit_with_design_effects, n_clusters=cov_type.n_clusters)
            for label in (term.label for term in spec.smooth_terms if term.is_noise):
                raise GamError(f"{label} and cov_type both allow for dependent rows. Use one.")

        def fitter(spec: ModelSpec, data: Partitions[Rows], n_rows: int, **changes: Any) -> Fit:
            terms = [term_spec(term) for term in spec.smooth_terms]
            controls = replace(self.controls, **changes)
            return engine(data, n_rows, spec.layout, terms, self.family, controls)

        def best_of(specs: Sequence[ModelSpec]) -> Candidate:
            (spec,) = specs
            if self.noise == "auto" and self.family.has_deviance and not cov_type.is_sandwich:
                smoothers = [term_spec(term).smoother for term in spec.smooth_terms]
                return search(spec, smoothers, pieces, n_rows, whole, fitter)
            return Candidate(spec, pieces, fitter(spec, pieces, n_rows))

        with threads(self.n_jobs):
            best = or_with_splines(best_of, [spec], lambda each: each.fit.solution.converged)
        model = replace(
            describe(best.fit, best.spec, n_missing),
            cov_type=cov_type,
            added=dict(best.gains),
            n_repeated=n_rows - best.fit.problem.n_rows,
        )
        return Workspace(model, best.fit, best.data, self.n_jobs), best.proposals


def term_spec(term: SmoothTerm) -> TermSpec:
    with blaming(term.label):
        smoother = make_options(term.kind, term.options, len(term.predictors))
    levels = None if term.by is None else term.by.levels
    has_multiplier = term.by is not None and levels is None
    names = tuple(each.name for each in term.predictors)
    return TermSpec(term.label, smoother, len(names), levels, has_multiplier, names)
