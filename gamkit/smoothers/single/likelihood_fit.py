"""Smoothing one scatterplot by local likelihood: the choice of smoothness, and inference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.errors import GamError, SeparationWarning, warn
from gamkit.families import Family
from gamkit.grid.threads import threads
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.local.likelihood import LocalLikelihood, LocalModels
from gamkit.smoothers.local.operator import LocalOperator, LocalWeights
from gamkit.smoothers.local.smoother import LocalSmoother
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.single.domain import Domain, tabulated
from gamkit.smoothers.single.lone import warn_if_out_of_reach
from gamkit.smoothers.single.scatter import Binned, Scatter
from gamkit.smoothers.tuner import COST_PER_DF, Tuner

_MOST_NODES_ON_A_LINE = 1500
_RUNGS_IN_A_BATCH = 3
_COST_OF_SEPARATION = 12.0
"""In units of deviance. A run of like responses at one end often separates a window by chance."""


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
            self.likelihood.check_derivative(derivative)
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
        self.likelihood.check_derivative(derivative)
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
    smoother: LocalSmoother, scatter: Scatter, family: Family, scale: float, exact: bool
) -> LikelihoodFit:
    """Maximise the local likelihood. Automatic smoothness minimises deviance/`scale` + 2.8·df."""
    if smoother.criterion not in (None, "aic"):
        raise GamError(f"criterion={smoother.criterion!r} is for the gaussian family only.")
    rows = scatter.seen_by(smoother)
    with threads():
        layout = rows.layout(smoother, exact)
        if len(rows.x) == 1:
            capped = replace(layout.resolution, most=_MOST_NODES_ON_A_LINE)
            layout = replace(layout, resolution=capped)
        tuner = _LikelihoodTuner(smoother, Binned.of(rows, layout), family)
        operator: Any = (
            tuner.choose(tuner.means, scale) if smoother.automatic else smoother.fixed(tuner)
        )
        if finer := layout.refined([(operator, operator.curve(tuner.means))], scale):
            tuner = _LikelihoodTuner(smoother, Binned.of(rows, finer), family)
            operator = tuner.at(operator.smoothness)
        df, curve = operator.df, operator.link_curve
    if operator.at_nodes.is_separated:
        warn(
            "In some windows the response is predicted perfectly, so the curve there lies at the "
            f"edge of its range, with no useful standard error. Try a larger {smoother.parameter}.",
            SeparationWarning,
        )
    else:
        warn_if_out_of_reach(smoother.df, df)
    domain = Domain.of(smoother, layout)
    return LikelihoodFit(tuner.binned, operator.likelihood, curve, domain, operator.smoothness, df)


class _LikelihoodTuner(Tuner):
    """Borrows the windows and the ladder of the least-squares fit."""

    def __init__(self, smoother: LocalSmoother, binned: Binned, family: Family) -> None:
        super().__init__(binned.nodes, binned.weights)
        self.binned, self.family = binned, family
        self._least_squares = smoother.tuner(binned.nodes, binned.weights)
        self.slack = self._least_squares.slack
        self.means = np.clip(binned.means, binned.rows.y.min(), binned.rows.y.max())

    def at(self, smoothness: Any) -> _LikelihoodOperator:
        return _LikelihoodOperator(self._least_squares.at(smoothness), self.family, self.means)

    def candidates(self) -> Floats:
        return self._least_squares.ladder

    def scores(self, response: Floats, scale: float) -> Floats:
        scores, used = np.full(len(self.ladder), np.inf), self.nodes.counts > 0
        trials = self._sketched() if self.nodes.n_predictors == 1 else self._in_full()
        for position, (trial, least_df) in enumerate(trials):
            # Separation shrinks the trace, which must not make narrow windows look cheap.
            df = max(trial.df, least_df)
            if position and df > self.nodes.n_rows / 2:
                break
            deviances = self.family.unit_deviance(response[used], self.family.mean(trial.eta))
            misfit = trial.weights @ np.nan_to_num(deviances) / scale
            scores[position] = misfit + COST_PER_DF * df + _COST_OF_SEPARATION * trial.is_separated
            # While much of the signal is unfitted, a rising score may yet fall.
            is_past = scores[position] > scores.min() + 25 and misfit < 2 * len(self.nodes)
            if is_past or COST_PER_DF * df > scores.min():
                break
        return scores

    def _in_full(self) -> Iterator[tuple[_Estimates, float]]:
        """Each rung at the nodes that have rows, and the df of least squares in its windows."""
        for operator in map(self.at, self.ladder):
            yield operator.at_nodes.only(self.nodes.counts > 0), operator.least_squares.df

    def _sketched(self) -> Iterator[tuple[_Estimates, float]]:
        """Likewise, but interpolated from a few fits per window."""
        fit, weights = (
            self._least_squares.fit_for(self.ladder[0]),
            self.weights[self.nodes.counts > 0],
        )
        likelihood = LocalLikelihood(fit, self.family, self.means)
        for first in range(0, len(self.ladder), _RUNGS_IN_A_BATCH):
            sketch = self._least_squares.sketch(range(first, first + _RUNGS_IN_A_BATCH))
            eta, variance = likelihood.estimates(sketch.points, sketch.radii)
            linear = LocalWeights(fit, sketch.points, 0, sketch.radii).influence
            dfs = sketch.influence(linear, 1 / (weights + 1e-300)) @ weights - 1
            rungs = sketch.bounded_values(eta), sketch.influence(variance, np.inf), dfs
            for own_eta, own_variance, df in zip(*rungs, strict=True):
                yield _Estimates(likelihood, weights, own_eta, own_variance), df


@dataclass(frozen=True)
class _Estimates:
    """η at some weighted nodes, and its variance per unit of scale."""

    likelihood: LocalLikelihood
    weights: Floats
    eta: Floats
    variance: Floats

    def only(self, kept: Mask) -> _Estimates:
        return _Estimates(self.likelihood, self.weights[kept], self.eta[kept], self.variance[kept])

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
    """The fit to the `means`, on their scale, which is the scale on which binning blurs."""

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
