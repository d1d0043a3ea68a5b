"""A scatterplot's fit, as the additive model of one term."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix, ones
from gamkit.errors import ConvergenceWarning, DataError, SeparationWarning, warn
from gamkit.families import Family, make_family
from gamkit.fitting.fit import Fit, fit_model, partitioned
from gamkit.fitting.solution import Controls
from gamkit.grid.threads import chunks, in_parallel, threads
from gamkit.inference.outcome import warn_of_missed_df
from gamkit.scatterplot.domain import Domain
from gamkit.scatterplot.linear_map import Binned, LinearMap
from gamkit.scatterplot.scatter import Scatter, as_floats
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve, Trend, is_within
from gamkit.smoothers.layout import Layout, stacked
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.robust import pseudo_residuals
from gamkit.smoothers.tails import with_limited_slopes
from gamkit.terms.base import TermSpec
from gamkit.terms.rows import ParametricLayout, Rows, SmoothColumns


@dataclass(frozen=True)
class FittedCurve:
    """What a built-in smoother's `fit` returns. It continues as a line beyond the data."""

    curve: NodeCurve
    domain: Domain
    df: float

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        count = len(self.domain.low)
        x = as_floats("x", x)
        if x.shape[1:] != (count,) and (count > 1 or x.ndim > 1):
            raise DataError(f"x must have {count} column(s), as in the fit, not shape {x.shape}.")
        x = x.ravel() if count == 1 else x
        known = np.isfinite(x).reshape(len(x), count).all(axis=1)
        values = np.full(len(x), np.nan)
        values[known] = self.domain.evaluate(self.curve, x[known], derivative)
        return values


@dataclass(frozen=True)
class LinearEstimate:
    """A single fit on the scale of the link, which is linear in its working response."""

    smoother: NodeSmoother
    rows: Scatter
    family: Family
    layout: Layout
    curve: NodeCurve
    operator: Operator
    response: Floats
    robustness: Floats | None

    @cached_property
    def domain(self) -> Domain:
        return Domain.of(self.smoother, self.layout)

    @property
    def df(self) -> float:
        """For a robust fit, that of an ordinary one."""
        return (self.operator if self.robustness is None else self._ordinary.operator).df

    @property
    def smoothness(self) -> Any:
        return self.operator.smoothness

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        domain = self.domain
        if not derivative and self._cubics and is_within(x, domain.low, domain.high):
            return self._cubics(x)
        return domain.evaluate(self.curve, x, derivative)

    @cached_property
    def _cubics(self) -> NodeCurve | None:
        """One table for the curve and its trend, which is quicker to evaluate than the two."""
        domain = self.domain
        is_simple = len(domain.low) == 1 and domain.period is None
        return self.curve.cubics(domain.low[0], domain.high[0]) if is_simple else None

    def row_kernel(self, x: Floats, derivative: int) -> Matrix:
        own = self._ordinary if self.robustness is None else self._map(self.robustness)
        return own.row_kernel(x, derivative) / self.family.mean_slope(self._eta)

    def variance(self, x: Floats, derivative: int) -> Floats:
        return self._ordinary.variance(x, derivative)

    def scale(self) -> float:
        """Pearson's estimate; for a robust fit, from an ordinary fit to its pseudo-values."""
        rows, mean = self.rows, self.family.mean(self._eta)
        residuals, df = rows.y - mean, len(rows) - self.df - 1
        if self.robustness is not None:
            pseudo = mean + pseudo_residuals(residuals, self.robustness)
            residuals = pseudo - self._ordinary.fitted(pseudo)(stacked(rows.x))
        if df < 1e-3:  # The curve interpolates, so only neighbours can show the noise.
            order = np.lexsort(rows.x[::-1])
            variances = 1 / rows.weights[order]
            return float(np.mean(np.diff(rows.y[order]) ** 2 / (variances[1:] + variances[:-1])))
        return float(rows.weights @ (residuals**2 / self.family.variance(mean))) / df

    @cached_property
    def _eta(self) -> Floats:
        with threads():
            parts = in_parallel(
                lambda part: self(stacked(self.rows[part].x)), chunks(len(self.rows))
            )
        return np.concatenate(parts)

    @cached_property
    def _ordinary(self) -> LinearMap:
        return self._map(1.0)

    def _map(self, factors: Floats | float) -> LinearMap:
        rows = self.rows
        weights = self.family.working(rows.y, self._eta, rows.weights).full_weights * factors
        binned = Binned(Scatter(rows.x, rows.y, weights), self.layout, self.operator.nodes)
        operator = self.operator
        if self.robustness is not None or not self.family.is_linear:
            operator = self.smoother.tuner(binned.nodes, binned.weights).at(self.smoothness)
        return LinearMap(binned, operator.linearised(self.response), self.domain)


def fit_single_term(smoother: NodeSmoother, rows: Scatter, family: Family, exact: bool) -> Fit:
    """The model of an intercept and one term."""
    weights = None if rows.given_weights is None or (rows.weights == 1).all() else rows.weights
    data = Rows(np.empty((0, len(rows))), (), (SmoothColumns(rows.x),), None, rows.y, weights)
    specs, intercept = [TermSpec("x", smoother, len(rows.x))], ParametricLayout.intercept_only()
    # The pieces share one column of ones.
    pieces = partitioned(data, specs).map(lambda own: replace(own, dense=ones(len(own))[None]))
    with threads():
        controls = Controls(exact=exact, keeps_origin=True)
        return fit_model(pieces, len(rows), intercept, specs, family, controls)


def by_local_scoring(
    smoother: NodeSmoother, scatter: Scatter, family: Family, exact: bool
) -> LinearEstimate:
    rows = scatter.seen_by(smoother)
    fit = fit_single_term(smoother, rows, family, exact)
    solution, term = fit.solution, fit.problem.terms[0]
    if solution.drift is not None:
        message = "Some rows are predicted perfectly, so the curve has no finite estimate there."
        warn(message, SeparationWarning)
    elif not solution.converged:
        warn("Local scoring did not converge. Try a smoother curve.", ConvergenceWarning)
    warn_of_missed_df(solution)
    if smoother.is_random:
        weights = solution.coupling.model.system.weights(0)
        (lam,) = fit.problem.random_terms[0].smoothness(solution.variances[0])
        operator, response = smoother.tuner(term.nodes[0], weights).at(lam), weights
        curve = fit.predictor.smooths[0].curves[0]
    else:
        ((part, own),) = solution.curves.items()
        operator, response = own.operator, own.response
        curve = with_limited_slopes(
            own.curve(solution.coefficients[fit.problem.cells[part]]), smoother, part.nodes
        )
    origin = np.zeros(len(rows.x))
    curve = curve.plus(Trend(origin, fit.predictor.params[0], origin))
    assert isinstance(solution.family, Family)
    return LinearEstimate(
        smoother, rows, solution.family, term.layout, curve, operator, response, fit.robustness
    )


def fit_curve(smoother: NodeSmoother, x: Floats, y: Floats, weights: Floats | None) -> FittedCurve:
    """A built-in smoother's `fit`."""
    estimate = by_local_scoring(
        smoother, Scatter.checked(x, y, weights), make_family(), exact=False
    )
    return FittedCurve(estimate.curve, estimate.domain, estimate.df)
