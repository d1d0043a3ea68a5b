"""The quantities that are worked out from the training rows on first use."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from gamkit.arrays import ROWS_IN_CACHE, Floats
from gamkit.families import Observed
from gamkit.fitting.fit import Fit, fit_model
from gamkit.fitting.solution import Controls
from gamkit.fitting.whole_fit import scale_beside_noise
from gamkit.grid.partitions import Partitions, add
from gamkit.grid.threads import chunks, threads
from gamkit.inference.analysis import Analysis, analyse
from gamkit.inference.contributions import contribution_sums, summarise_contributions
from gamkit.inference.fitted import Contributions, DataOutline, FittedModel, Goodness
from gamkit.inference.limits import out_of_memory
from gamkit.inference.marginal import integration
from gamkit.inference.missingness import errors_as_contrasts
from gamkit.inference.prediction import evaluated
from gamkit.inference.rugs import rug
from gamkit.terms.functions import AdditivePredictor
from gamkit.terms.rows import ParametricLayout, Rows

T = TypeVar("T")


@dataclass(frozen=True)
class Workspace:
    """A fit with its rows still at hand."""

    model: FittedModel
    fit: Fit
    data: Partitions[Rows]
    n_jobs: int | None

    @cached_property
    def _observed(self) -> Partitions[Observed]:
        model = self.model
        return self.data.map(
            lambda rows: Observed(rows.y, evaluated(model, rows), rows.prior_weights)
        )

    def _total(self, function: Callable[[Observed], T]) -> T:
        """The sum over the rows, so few at a time that the function's arrays stay in the cache."""
        most = ROWS_IN_CACHE if self.model.family.is_sum_over_rows else None

        def of_piece(piece: Observed) -> T:
            parts = chunks(len(piece.y), most) if most else [slice(None)]
            return reduce(add, (function(Observed(*(a[rows] for a in piece))) for rows in parts))

        return self._observed.total(of_piece)

    @cached_property
    def goodness(self) -> Goodness:
        family = self.model.family

        def sums(piece: Observed) -> Floats:
            y, weights = family.observed(piece.y), piece.weights
            with np.errstate(all="ignore"):
                return np.array([*family.goodness(*piece), weights.sum(), weights @ y, y @ y])

        with threads(self.n_jobs):
            deviance, pearson, *fingerprint = map(float, self._total(sums))
        estimate = pearson / max(self.model.df_resid, 0.5) * self.fit.variance_ratio
        without_noise = math.nan
        if self.fit.problem.noise_terms:
            estimate = scale_beside_noise((self.fit.pilot or self.fit).solution)
            without_noise = self._deviance_without_noise()
        scale = 1.0 if family.known_scale else estimate
        deviance = max(deviance, 0.0) if family.has_deviance else deviance
        return Goodness(deviance, pearson, scale, tuple(fingerprint), without_noise)

    def _deviance_without_noise(self) -> float:
        model = self.model

        def deviance(rows: Rows) -> float:
            eta = model.predictor(rows) - model.noise(rows)
            return model.family.goodness(rows.y, eta, rows.prior_weights)[0]

        return self.data.total(deviance) if model.family.has_deviance else math.nan

    @cached_property
    def llf(self) -> float:
        """Random effects are integrated out. The scale is the best, or as in R nearly so."""
        family, (penalty, determinants) = self.model.family, self._integration

        def at(scale: float) -> float:
            if scale == self._likely_scale:
                given = self._second_pass[0]
            else:
                given = self._total(lambda piece: family.log_likelihood(*piece, scale))
            return given - (penalty / scale + determinants) / 2

        with threads(self.n_jobs):
            return math.inf if self._likely_scale <= 0 else family.greatest(at, self._likely_scale)

    @cached_property
    def _integration(self) -> tuple[float, float]:
        with threads(self.n_jobs):
            return integration(self.fit)

    @property
    def _likely_scale(self) -> float:
        if self.model.family.known_scale:
            return 1.0
        return (self.goodness.deviance + self._integration[0]) / self.model.nobs

    @property
    def _null_level(self) -> float:
        """The null model's η, or NaN if it has to be fitted."""
        total, weighted, _ = self.goodness.fingerprint
        mean = math.nan if self.model.spec.offset_labels else weighted / total
        level = self.model.family.for_null_model.null_level(mean)
        return math.nan if level is None else level

    @cached_property
    def _second_pass(self) -> tuple[float, float]:
        """The log-likelihood and the null deviance, which both need the `goodness`."""
        family, scale, level = self.model.family, self._likely_scale, self._null_level

        def sums(piece: Observed) -> tuple[float, float]:
            given = family.log_likelihood(*piece, scale) if scale > 0 else math.inf
            if math.isnan(level):
                return given, math.nan
            null = family.for_null_model
            y = piece.y if null is family else family.observed(piece.y)
            return given, null.goodness(y, np.full(len(y), level), piece.weights)[0]

        with threads(self.n_jobs):
            return self._total(sums)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of an intercept and the offset."""
        if not (math.isnan(self._null_level) or self.model.spec.offset_labels):
            return self._second_pass[1]
        whole, family = self.model.family, self.model.family.for_null_model

        def bare(rows: Rows) -> Rows:
            # Further columns may hold other predictors, which the null model lacks.
            y = rows.y if family is whole else family.observed(rows.y)
            return replace(rows, dense=np.ones((1, len(rows))), factors=(), smooths=(), response=y)

        data, layout = self.data.map(bare), ParametricLayout.intercept_only()
        with threads(self.n_jobs):
            null, fitted = AdditivePredictor(layout, np.array([self._null_level]), ()), family
            if math.isnan(self._null_level):
                fit = fit_model(data, self.model.nobs, layout, (), family, Controls())
                null, fitted = fit.predictor, fit.solution.family
            return data.total(lambda rows: fitted.goodness(rows.y, null(rows), rows.weights)[0])

    @cached_property
    def analysis(self) -> Analysis:
        # In an exact fit, effects the size of rounding errors must not seem significant.
        scale = max(self.goodness.scale, 1e-4 * self.fit.solution.least_scale)
        with threads(self.n_jobs):
            try:
                found = analyse(self.fit, scale, self.model.df_scale, self.model.cov_type)
            except MemoryError:
                raise out_of_memory((self.fit.pilot or self.fit).solution) from None
        return errors_as_contrasts(self.model.spec, found)

    @cached_property
    def contributions(self) -> Contributions:
        with threads(self.n_jobs):
            return summarise_contributions(self.model, self.data, self._means[1])

    @cached_property
    def outline(self) -> DataOutline:
        marks = (tuple(map(rug, term.nodes)) for term in self.fit.problem.terms)
        return DataOutline(self._means[0], tuple(marks))

    @cached_property
    def _means(self) -> tuple[Floats, Floats]:
        """Of the parametric columns and of the terms, from one pass."""
        model, layout = self.model, self.model.predictor.layout

        def column_sums(rows: Rows) -> tuple[float, Floats, Floats]:
            sums, weights = np.zeros(len(layout.names)), rows.prior_weights
            sums[layout.dense_columns] = rows.dense @ weights
            factors = zip(rows.factors, layout.codings, layout.factor_columns, strict=True)
            for codes, coding, columns in factors:
                sums[columns] = np.bincount(codes, weights, len(coding)) @ coding
            return weights.sum(), sums, contribution_sums(model, rows)

        total, columns, terms = self.data.total(column_sums)
        return columns / total, terms / total
