"""From the engine's fit to a Cox model: its checks, and the origin of its linear predictor."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from gamkit.errors import DataError
from gamkit.families.risk_sets import FollowUp
from gamkit.inference.analysis import Analysis
from gamkit.inference.fitted import FittedModel
from gamkit.inference.workspace import Workspace
from gamkit.terms.rows import Rows


def check_design(model: FittedModel, rows: Rows) -> None:
    strata = FollowUp.of_columns(rows.y).strata
    example = np.zeros(strata.max() + 1, np.intp)
    example[strata] = np.arange(len(strata))
    for term, own in zip(model.spec.smooth_terms, rows.smooths, strict=True):
        if term.by is None and all(np.array_equal(x, x[example][strata]) for x in own.x):
            raise DataError(
                f"{term.label} is constant within each stratum, so the baseline hazards already "
                "hold its effect. Remove the term, or its strata()."
            )


def centred(work: Workspace) -> Workspace:
    """The intercept is free, so it is set to give η a mean of zero, with no error."""
    params = work.model.predictor.params.copy()
    params[0] = -work.outline.column_means[1:] @ params[1:]
    model = replace(work.model, predictor=replace(work.model.predictor, params=params))
    return _Centred(model, work.fit, work.data, work.n_jobs)


class _Centred(Workspace):
    @cached_property
    def analysis(self) -> Analysis:
        analysis = super().analysis
        loadings = analysis.posterior.params.copy()
        loadings[0] = -self.outline.column_means[1:] @ loadings[1:]
        return replace(analysis, posterior=replace(analysis.posterior, params=loadings))
