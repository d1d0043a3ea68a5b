"""From a formula to its quantiles, which all share one pilot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from gamkit.errors import MissingDataWarning, muting
from gamkit.families import make_likelihood
from gamkit.families.quantile import Quantile
from gamkit.fitter import Fitter, term_spec
from gamkit.fitting.fit import partitioned
from gamkit.formula import Design, ModelSpec
from gamkit.formula.clusters import CovType
from gamkit.grid.threads import threads
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.outcome import issue_warnings
from gamkit.inference.workspace import Workspace
from gamkit.interactions import interaction_terms
from gamkit.noise.proposals import Proposal
from gamkit.quantiles.dependence import pilot_beside_noise
from gamkit.quantiles.pilot import LocationScale
from gamkit.quantiles.results import QuantileResults
from gamkit.quantiles.several import QuantileSet
from gamkit.terms.rows import Rows


class QuantileFitter(Fitter):
    family: Quantile

    def in_memory(self, formula: str, data: Any, n_pairs: int) -> Any:
        """The interactions are those of the middle quantile."""
        parts = self._each_quantile(formula, data)
        if pairs := interaction_terms(parts[len(parts) // 2], n_pairs):
            with muting([MissingDataWarning]):
                parts = self._each_quantile(" + ".join([formula, *pairs]), data)
        is_list = isinstance(self.family_options["quantile"], Iterable)
        return QuantileSet(parts) if is_list else parts[0]

    @staticmethod
    def loaded(parts: Sequence[tuple[FittedModel, Precomputed]]) -> Any:
        each = [QuantileResults(*part) for part in parts]
        return QuantileSet(each) if len(each) > 1 else each[0]

    def _results(self, work: Workspace, design: Design) -> QuantileResults:
        return QuantileResults(work.model, work, design, self.n_jobs)

    def _each_quantile(self, formula: str, data: Any) -> list[Any]:
        with threads(self.n_jobs):
            spec, design, cov_type = self._read(formula, data)
            pilot, cov_type = self._pilot(spec, design.rows, cov_type)
            parts = []
            for family, rows in map(pilot.calibrated, self.family.wanted or [self.family.quantile]):
                fitter = replace(self, family=family)
                fit, results = fitter.on_design(spec, replace(design, rows=rows), cov_type)
                issue_warnings(fit, results._model)
                parts.append(results)
        return parts

    def _pilot(
        self, spec: ModelSpec, rows: Rows, cov_type: CovType
    ) -> tuple[LocationScale, CovType]:
        """With clusters, if the rows prove to share noise."""
        terms = [term_spec(term) for term in spec.smooth_terms]

        def make_pilot(rows: Rows, cov_type: CovType) -> LocationScale:
            return LocationScale.of(rows, spec.layout, terms, self.controls, cov_type)

        def fit_mean(rows: Rows) -> tuple[Workspace, Sequence[Proposal]]:
            gaussian = replace(self, family=make_likelihood())
            return gaussian._run(spec, partitioned(rows, terms), len(rows), 0, CovType())

        is_chosen = any(term.smoother.automatic for term in terms)
        if self.noise == "auto" and is_chosen and not cov_type.is_sandwich:
            return pilot_beside_noise(rows, make_pilot, fit_mean)
        return make_pilot(rows, cov_type), cov_type
