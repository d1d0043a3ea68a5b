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

import numpy as np
from scipy.linalg import qr

from gamkit.arrays import Floats, Matrix
from gamkit.fitting.curve_fit import CurveFit
from gamkit.fitting.smoothness import Choice
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.operator import Operator
from gamkit.terms.smooth import Component

_NEGLIGIBLE_GAIN = 0.08
"""Directions below it hold about 0.2% of the sampling variance, and half the cost of predicting."""
_MOST_NUMBERS = 2**25


@dataclass(frozen=True)
class Directions:
    values: Matrix
    """At the nodes: orthonormal in the node weights, and orthogonal to the component's trend."""
    gains: Floats
    """θ for each."""
    curves: NodeCurve
    """The columns of the component's trend, then the directions, as functions."""
    narrowing: Floats
    """For each of `curves`, what turns its error into the one that pointwise bands use."""
    operator: Operator
    """The smoother that they come from."""


def rougher_operator(fit: CurveFit, choice: Choice | None) -> Operator:
    """A curve's smoother, made as much rougher as its choice of smoothness is uncertain."""
    part = fit.weighted.component
    if choice and part in choice.spans:
        fit = fit.at(choice.smoothness(part, rougher=True))
    return fit.operator.linearised(fit.response)


def leading_directions(fit: CurveFit, choice: Choice | None) -> Directions:
    """Found from the smoother's action on test curves, with one round of subspace iteration."""
    operator, component, trend = (
        rougher_operator(fit, choice),
        fit.weighted.component,
        fit.weighted.trend,
    )
    root = np.sqrt(operator.weights)[:, None]

    def shown(columns: Matrix) -> Matrix:
        return fit.weighted.without_withheld(columns - trend.fitted(columns))

    def smoothed(columns: Matrix) -> Matrix:
        smooth = operator.apply(shown(columns))
        return smooth - trend.fitted(smooth)

    size, df = len(root), max(operator.df, 1.0)
    # Sampling variance falls as the square of the gain, so it needs fewer directions.
    least_gain, per_df = (0.025, 2.5) if is_judged_locally(component) else (0.005, 3.5)
    wanted = min(per_df * (df + 3), max(1.5 * df + 20, 100), max(_MOST_NUMBERS / size, df + 12))
    if size <= 1.5 * wanted:
        spanning = np.eye(size)
    else:
        probes = operator.unshrunken.probes(int(wanted), None)
        spanning = qr(root * smoothed(probes), mode="economic", check_finite=False)[0]
    inputs = np.divide(spanning, root, out=np.zeros(spanning.shape), where=root > 0)
    outputs = smoothed(inputs)
    weighted = root * outputs
    squares, rotation = np.linalg.eigh(weighted.T @ weighted)
    passed = np.flatnonzero(squares > least_gain**2)[::-1]
    gains = np.sqrt(squares[passed])
    mixing = rotation[:, passed] / gains
    values = outputs @ mixing
    responses = np.hstack([np.zeros(trend.columns.shape), shown(inputs) @ mixing])
    missing = np.hstack([trend.columns, values]) - operator.apply(responses)
    narrowing = np.ones(responses.shape[1])
    if is_judged_locally(component):
        chosen = fit.operator.linearised(fit.response).apply(responses)
        sizes = np.linalg.norm(root * (chosen - trend.fitted(chosen)), axis=0)
        # The sampling error of a direction that the chosen smoother passes with gain g is g.
        first = trend.columns.shape[1]
        narrowing[first:] = sizes[first:] * np.sqrt(np.minimum(gains, 1))
        narrowing[first:] *= sizes[first:] * gains > _NEGLIGIBLE_GAIN
    curves = operator.curve(responses).plus(trend.curve(missing))
    return Directions(values, gains, curves, np.minimum(narrowing, 1), operator)


def is_judged_locally(component: Component) -> bool:
    """A term that selection may remove keeps the wider, Bayesian band: its own can be nothing.

    So does a spline surface, whose rows are too thinly spread to show where its bias lies.
    """
    is_surface = component.smoother.is_penalised and component.nodes.n_predictors > 1
    return component.smoother.automatic and not (component.shrinks or is_surface)
