"""From a survival formula to its results."""

from __future__ import annotations

from collections.abc import Sequence

from gamkit.fitter import Fitter
from gamkit.formula import Design
from gamkit.inference.fitted import FittedModel, Precomputed
from gamkit.inference.workspace import Workspace
from gamkit.survival.centring import centred, check_design
from gamkit.survival.results import CoxResults


class CoxFitter(Fitter):
    def _results(self, work: Workspace, design: Design) -> CoxResults:
        check_design(work.model, design.rows)
        work = centred(work)
        return CoxResults(work.model, work, design, work.n_jobs)

    @staticmethod
    def loaded(parts: Sequence[tuple[FittedModel, Precomputed]]) -> CoxResults:
        return CoxResults(*parts[0])
