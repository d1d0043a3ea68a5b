"""What is worked out from the training rows on first use, for all predictors together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gamkit.arrays import beside
from gamkit.fitting.fit import Fit
from gamkit.grid.partitions import Partitions
from gamkit.grid.threads import threads
from gamkit.inference.analysis import Analysis, Preparation
from gamkit.inference.covariance import ModelBased, covariances
from gamkit.inference.cross_information import joined
from gamkit.inference.fitted import FittedModel, Goodness
from gamkit.inference.limits import out_of_memory
from gamkit.inference.marginal import integration
from gamkit.inference.missingness import errors_as_contrasts
from gamkit.inference.prediction import evaluated
from gamkit.inference.workspace import Workspace
from gamkit.terms.rows import Rows


def with_etas(models: Sequence[FittedModel], rows: Sequence[Rows]) -> list[Rows]:
    """Each predictor's rows, with every predictor's η beside the response."""
    if len(models) == 1:
        return list(rows)
    response = beside(rows[0].y, list(map(evaluated, models, rows)))
    return [replace(own, response=response) for own in rows]


def workspaces(
    models: Sequence[FittedModel],
    fits: Sequence[Fit],
    data: Sequence[Partitions[Rows]],
    n_jobs: int | None,
) -> list[Workspace]:
    """One for each predictor. Each one's model counts the df of all."""
    df, integrated = sum(each.df for each in models), sum(each.integrated_df for each in models)
    models = [replace(model, df=df, integrated_df=integrated) for model in models]
    shared = _Shared(models, fits, data, n_jobs)
    return [
        _Part(*each, n_jobs, shared, k)
        for k, each in enumerate(zip(models, fits, data, strict=True))
    ]


@dataclass(frozen=True)
class _Shared:
    models: Sequence[FittedModel]
    fits: Sequence[Fit]
    data: Sequence[Partitions[Rows]]
    n_jobs: int | None

    @cached_property
    def first(self) -> Workspace:
        """The first predictor, given the others."""
        models, (own, *others) = self.models, self.data
        data = own.zipped(*others).map(lambda rows: with_etas(models, rows)[0])
        return Workspace(models[0], self.fits[0], data, self.n_jobs)

    @cached_property
    def llf(self) -> float:
        with threads(self.n_jobs):
            return -(self.first.goodness.deviance + sum(sum(integration(f)) for f in self.fits)) / 2

    @cached_property
    def analyses(self) -> list[Analysis]:
        model = self.models[0]
        with threads(self.n_jobs):
            try:
                prepared = list(map(Preparation, self.fits))
                solutions = [each.basis.solution for each in prepared]
                systems, constants = joined(solutions, [each.system for each in prepared])
                plain = [ModelBased(own, 1.0, model.df_scale) for own in systems]
                equations = list(map(Preparation.equations, prepared, plain))
                chosen, constants = covariances(equations, constants, model.cov_type)
                found = list(map(Preparation.analysis, prepared, plain, chosen))
            except MemoryError:
                raise out_of_memory((self.fits[0].pilot or self.fits[0]).solution) from None
        return [replace(found[0], constants=constants), *found[1:]]


@dataclass(frozen=True)
class _Part(Workspace):
    shared: _Shared
    number: int

    @cached_property
    def goodness(self) -> Goodness:
        return self.shared.first.goodness

    @cached_property
    def llf(self) -> float:
        return self.shared.llf

    @cached_property
    def null_deviance(self) -> float:
        return self.shared.first.null_deviance

    @cached_property
    def analysis(self) -> Analysis:
        return errors_as_contrasts(self.model.spec, self.shared.analyses[self.number])
