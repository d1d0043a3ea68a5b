"""Any smoother as a penalised basis: the few directions that it lets through.

A symmetric smoother that multiplies a direction by θ acts as the penalty 1/θ − 1 on it. For the
others, such as loess, θ is a singular value. The directions are then still curves of the smoother's
own, and the variance that they give, (SSᵀ)^½, exceeds the sampling variance SSᵀ by an allowance for
smoothing bias, as a spline's Bayesian variance does.

That allowance is the same everywhere, so it is too much on a plain and too little on a peak. Where
the smoothness was chosen from the data, pointwise bands use the sampling variance instead, and add
an estimate of the bias where there is one (see `bias`).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.smoothness import Choice
from gamkit.grid.matrices import orthonormal
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.operator import Operator
from gamkit.terms.smooth import Component

_NEGLIGIBLE_GAIN = 0.08
"""Directions below it hold about 0.2% of the sampling variance, and half the cost of predicting."""
_MOST_NUMBERS = 2**25


@dataclass(frozen=True)
class Directions:
    fit: CurveFit
    operator: Operator
    """The smoother that they come from."""
    inputs: Matrix
    """What it turns into the `values`, but for their trend."""
    values: Matrix
    """At the nodes: orthonormal in the node weights, and orthogonal to the component's trend."""
    gains: Floats
    """θ for each."""
    is_narrowed: bool
    """Whether pointwise bands use the sampling variance."""

    @cached_property
    def curves(self) -> NodeCurve:
        """The columns of the component's trend, then the directions, as functions."""
        trend = self.fit.weighted.trend
        responses = np.hstack([np.zeros(trend.columns.shape), self.inputs])
        missing = np.hstack([trend.columns, self.values]) - self.operator.apply(responses)
        return self.operator.curve(responses).plus(trend.curve(missing))

    @cached_property
    def narrowing(self) -> Floats:
        """For each of `curves`, what turns its error into the one that pointwise bands use."""
        fit, trend = self.fit, self.fit.weighted.trend
        factors = np.ones(len(self.gains))
        if self.is_narrowed and len(factors):
            chosen = fit.operator.linearised(fit.response).apply(self.inputs)
            sizes = np.sqrt(self.operator.weights @ (chosen - trend.fitted(chosen)) ** 2)
            # The sampling error of a direction that the chosen smoother passes with gain g is g.
            factors = np.minimum(sizes * np.sqrt(np.minimum(self.gains, 1)), 1)
            factors *= sizes * self.gains > _NEGLIGIBLE_GAIN
        return np.append(np.ones(trend.columns.shape[1]), factors)


def rougher_operator(fit: CurveFit, choice: Choice | None) -> Operator:
    """A curve's smoother, made as much rougher as its choice of smoothness is uncertain."""
    part = fit.weighted.component
    if choice and part in choice.spans:
        fit = fit.at(choice.smoothness(part, rougher=True))
    return fit.operator.linearised(fit.response)


def leading_directions(fit: CurveFit, choice: Choice | None, is_narrowed: bool) -> Directions:
    """Found from the smoother's action on test curves, with one round of subspace iteration."""
    operator, curve = rougher_operator(fit, choice), fit.weighted
    weights, trend = operator.weights, curve.trend

    def shown(columns: Matrix) -> Matrix:
        return curve.without_withheld(columns - trend.fitted(columns))

    def smoothed(columns: Matrix) -> Matrix:
        smooth = operator.apply(columns)
        return smooth - trend.fitted(smooth)

    size, df = len(weights), max(operator.df, 1.0)
    # Sampling variance falls as the square of the gain, so it needs fewer directions.
    least_gain, per_df = (0.025, 2.5) if is_judged_locally(curve.component) else (0.005, 3.5)
    wanted = min(per_df * (df + 3), max(1.5 * df + 20, 100), max(_MOST_NUMBERS / size, df + 12))
    if size <= 1.5 * wanted:
        inputs = shown(np.diag(1 / np.sqrt(np.where(weights > 0, weights, np.inf))))
    else:
        passed = smoothed(shown(operator.unshrunken.probes(int(wanted), None)))
        inputs = shown(orthonormal(passed, weights, 1e-12 * weights.sum()))
    outputs = smoothed(inputs) if inputs.size else inputs
    weighted = np.sqrt(weights)[:, None] * outputs
    squares, rotation = np.linalg.eigh(weighted.T @ weighted)
    kept = np.flatnonzero(squares > least_gain**2)[::-1]
    gains = np.sqrt(squares[kept])
    mixing = rotation[:, kept] / gains
    return Directions(fit, operator, inputs @ mixing, outputs @ mixing, gains, is_narrowed)


def is_judged_locally(component: Component) -> bool:
    """A term that selection may remove keeps the wider, Bayesian band: its own can be nothing.

    So does a spline surface, whose rows are too thinly spread to show where its bias lies.
    """
    is_surface = component.smoother.is_penalised and component.nodes.n_predictors > 1
    return component.smoother.automatic and not (component.shrinks or is_surface)
