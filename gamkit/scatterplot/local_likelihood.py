"""Smoothing one scatterplot by local likelihood: the choice of smoothness, and inference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, SeparationWarning, warn
from gamkit.families import Family
from gamkit.grid.partitions import InMemory
from gamkit.grid.threads import threads
from gamkit.inference.outcome import warn_if_out_of_reach
from gamkit.scatterplot.domain import Domain, tabulated
from gamkit.scatterplot.estimate import fit_single_term
from gamkit.scatterplot.linear_map import Binned
from gamkit.scatterplot.scatter import Scatter
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.layout import Layout, lay_out
from gamkit.smoothers.local.likelihood import LocalLikelihood, LocalModels
from gamkit.smoothers.local.operator import LocalOperator
from gamkit.smoothers.local.smoother import LocalSmoother
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_MOST_NODES_ON_A_LINE = 1500
_WIDENINGS = 1, 1.4, 2, 2.8


@dataclass(frozen=True)
class LikelihoodFit:
    """A local-likelihood estimate of η."""

    binned: Binned
    likelihood: LocalLikelihood
    curve: NodeCurve
    domain: Domain
    smoothness: Any
    df: float

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        def direct(points: Floats) -> Floats:
            self.likelihood.fit.check_derivative(derivative)
            return self.domain.evaluate(self.curve, points, derivative)

        return tabulated(direct, self.domain.wrap(x), self.binned.nodes)

    def row_kernel(self, x: Floats, derivative: int) -> Matrix:
        """The derivative of the estimate with respect to each row's response."""
        parts = ((m.rows, m.columns, weights) for m, weights in self._sensitivities(x, derivative))
        return self.binned.to_rows(self.likelihood.fit.by_node(parts, len(x)))

    def variance(self, x: Floats, derivative: int) -> Floats:
        """The sandwich variance per unit of scale."""

        def direct(points: Floats) -> Floats:
            fit = self.likelihood.fit
            variances = np.empty(len(points))
            for models, weights in self._sensitivities(points, derivative):
                spread = weights * np.sqrt(
                    models.site_variances / fit.sites.weights[models.columns]
                )
                if self.domain.period is not None:  # A window may meet a node more than once.
                    part = np.arange(len(spread)), models.columns, spread
                    spread = fit.by_node([part], len(spread))
                variances[models.rows] = np.vecdot(spread, spread)
            return variances

        return tabulated(direct, self.domain.wrap(x), self.binned.nodes)

    def _sensitivities(self, x: Floats, derivative: int) -> Iterator[tuple[LocalModels, Matrix]]:
        self.likelihood.fit.check_derivative(derivative)
        edge, excess = self.domain.nearest(x)
        for models in self.likelihood.models(edge):
            weights = models.sensitivity(derivative)
            if derivative > 1:
                weights[excess[models.rows].any(axis=1)] = 0.0
            elif derivative == 0 and excess[models.rows].any():
                for axis, distance in enumerate(excess[models.rows].T):
                    weights += distance[:, None] * models.sensitivity(1, axis)
            yield models, weights


def fit_local_likelihood(
    smoother: LocalSmoother, scatter: Scatter, family: Family, exact: bool
) -> tuple[Family, LikelihoodFit]:
    """Maximise the local likelihood. The one-term model gives its smoothness and dispersion."""
    if smoother.criterion not in (None, "aic"):
        raise GamError(f"criterion={smoother.criterion!r} is for the gaussian family only.")
    rows, smoothness, scale = scatter.seen_by(smoother), smoother.smoothness, 1.0
    if smoother.automatic or family.n_extra or not family.known_scale:
        solution = fit_single_term(smoother, rows, family, exact and smoother.automatic).solution
        assert isinstance(solution.family, Family)
        family = solution.family.for_null_model
        scale = 1.0 if family.known_scale else solution.scale
        smoothness = next(iter(solution.curves.values())).operator.smoothness
    with threads():
        (layout,) = lay_out(
            [smoother], ["x"], InMemory([[rows.x]]), [len(rows.x)], len(rows), exact
        )
        if len(rows.x) == 1:
            layout = replace(
                layout, resolution=replace(layout.resolution, most=_MOST_NODES_ON_A_LINE)
            )
        tuner = _LikelihoodTuner(smoother, rows, layout, family)
        operator: Any = (
            tuner.unseparated(smoothness) if smoother.automatic else smoother.fixed(tuner)
        )
        if finer := layout.refined([(operator, operator.curve(tuner.means))], scale):
            tuner = _LikelihoodTuner(smoother, rows, finer, family)
            operator = tuner.at(operator.smoothness)
        df, curve = operator.df, operator.link_curve
    if operator.at_nodes.is_separated:
        warn(
            "In some windows the response is predicted perfectly, so the curve there lies at the "
            f"edge of its range, with no useful standard error. Try a larger {smoother.parameter}.",
            SeparationWarning,
        )
    else:
        warn_if_out_of_reach("x", smoother.df, df)
    domain = Domain.of(smoother, layout)
    return family, LikelihoodFit(
        tuner.binned, operator.likelihood, curve, domain, operator.smoothness, df
    )


class _LikelihoodTuner(Tuner):
    """Borrows the windows and the candidates of the least-squares fit."""

    def __init__(
        self, smoother: LocalSmoother, rows: Scatter, layout: Layout, family: Family
    ) -> None:
        counts = layout.grid.basis(rows.x).collect(np.ones(len(rows)))
        binned = Binned(rows, layout, replace(layout.nodes(counts), is_guarded=True))
        super().__init__(binned.nodes, binned.weights)
        self.binned, self.family = binned, family
        self._least_squares = smoother.tuner(binned.nodes, binned.weights)
        self.means = np.clip(binned.means(rows.y), rows.y.min(), rows.y.max())

    def at(self, smoothness: Any) -> _LikelihoodOperator:
        operator = self._least_squares.at(smoothness)
        assert isinstance(operator, LocalOperator)
        return _LikelihoodOperator(operator, self.family, self.means)

    def search_grid(self) -> Floats:
        return self._least_squares.candidates

    def unseparated(self, smoothness: float) -> _LikelihoodOperator:
        """At this smoothness, or a little more if that avoids a chance run of equal responses."""
        wider = (self.at(smoothness * factor) for factor in _WIDENINGS)
        return next((each for each in wider if not each.at_nodes.is_separated), self.at(smoothness))


@dataclass(frozen=True)
class _Estimates:
    """η at some weighted nodes, and its variance per unit of scale."""

    likelihood: LocalLikelihood
    weights: Floats
    eta: Floats
    variance: Floats

    @property
    def influence(self) -> Floats:
        return np.asarray(self.likelihood.family.mean_slope(self.eta) ** 2 * self.variance)

    @property
    def df(self) -> float:
        family = self.likelihood.family
        variances = np.maximum(np.abs(family.variance(family.mean(self.eta))), 1e-300)
        return max(float(np.minimum(self.weights * self.influence / variances, 1).sum()) - 1, 0.0)

    @property
    def is_separated(self) -> bool:
        family, mean = self.likelihood.family, self.likelihood.overall_mean
        fitted = family.mean(self.eta)
        room = np.minimum(fitted, 1 - fitted) if family.is_binomial else fitted / max(mean, 1)
        at_the_edge = (room < 1e-6) & (self.variance > 1e3) & (self.weights > 0)
        return family.has_boundary and bool(at_the_edge.any())


class _LikelihoodOperator(Operator):
    """The fit to the nodes' `means`. Its curve is on their scale, where the grid is checked."""

    def __init__(self, least_squares: LocalOperator, family: Family, means: Floats) -> None:
        super().__init__(least_squares.nodes, least_squares.weights, least_squares.smoothness)
        self.least_squares = least_squares
        self.likelihood = LocalLikelihood(least_squares.fit, family, means)

    @cached_property
    def at_nodes(self) -> _Estimates:
        estimates = self.likelihood.estimates(self.nodes.points)
        return _Estimates(self.likelihood, self.weights, *estimates)

    @cached_property
    def link_curve(self) -> NodeCurve:
        """On a grid, parabolas through the fit's values in each cell, unless η may leap there."""
        nodes, direct = self.nodes, _LinkCurve(self.likelihood)
        if nodes.exact or nodes.n_predictors > 1 or self.at_nodes.is_separated:
            return direct
        x, eta = nodes.points, self.at_nodes.eta
        gaps, rises = np.diff(x), np.diff(eta)
        bulges = 4 * (direct(x[:-1] + gaps / 2) - eta[:-1] - rises / 2)
        powers = eta[:-1], (rises + bulges) / gaps, -bulges / gaps**2, 0 * gaps
        return _TabulatedCurve(self.likelihood, Piecewise(x[:-1], np.column_stack(powers)), x[-1])

    def curve(self, response: Floats) -> NodeCurve:
        assert response is self.likelihood.means
        return _MeanCurve(self.link_curve, self.likelihood.family)

    @property
    def influence(self) -> Floats:
        return self.at_nodes.influence

    @cached_property
    def df(self) -> float:
        return self.at_nodes.df


@dataclass(frozen=True)
class _LinkCurve(NodeCurve):
    likelihood: LocalLikelihood

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self._estimates(x, derivative, 0)

    def slope(self, x: Floats, axis: int) -> Floats:
        return self._estimates(x, 1, axis)

    def _estimates(self, x: Floats, derivative: int, axis: int) -> Floats:
        values = np.empty(len(x))
        for models in self.likelihood.models(x):
            values[models.rows] = models.estimate(derivative, axis)
        return values


@dataclass(frozen=True)
class _TabulatedCurve(_LinkCurve):
    table: Piecewise
    end: float

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            return super().__call__(x, derivative)
        values, beyond = self.table(x), (x < self.table.breaks[0]) | (x > self.end)
        values[beyond] = super().__call__(x[beyond])
        return values


@dataclass(frozen=True)
class _MeanCurve(NodeCurve):
    link: NodeCurve
    family: Family

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        return self.family.mean(self.link(x))
