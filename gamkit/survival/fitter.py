"""From a survival formula to its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gamkit.families.cox import are_counts
from gamkit.fitter import Fitter
from gamkit.formula import Design, ModelSpec
from gamkit.formula.clusters import CovType
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.workspace import Workspace
from gamkit.survival.centring import centred, check_design
from gamkit.survival.results import CoxResults


class CoxFitter(Fitter):
    def _read(self, formula: str, data: Any) -> tuple[ModelSpec, Design, CovType]:
        """Fractional weights cannot be counts of rows, so by default their errors are robust."""
        spec, design, cov_type = super()._read(formula, data)
        if self.cov_type is None and not are_counts(design.rows.prior_weights):
            cov_type = CovType("HC1")
        return spec, design, cov_type

    def _results(self, work: Workspace, design: Design) -> CoxResults:
        check_design(work.model, design.rows)
        work = centred(work)
        return CoxResults(work.model, work, design, work.n_jobs)

    @staticmethod
    def loaded(parts: Sequence[tuple[FittedModel, Precomputed]]) -> CoxResults:
        return CoxResults(*parts[0])
