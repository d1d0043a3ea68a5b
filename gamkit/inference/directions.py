"""Any smoother as a penalised basis: the few directions that it lets through.

A symmetric smoother that multiplies a direction by θ acts as the penalty 1/θ − 1 on it. For the
others, such as loess, θ is a singular value. The directions are then still curves of the smoother's
own, and the variance that they give, (SSᵀ)^½, exceeds the sampling variance SSᵀ by an allowance for
smoothing bias, as a spline's Bayesian variance does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from gamkit.arrays import Floats, Matrix
from gamkit.engine.terms import Component, TuningScales
from gamkit.smoothers.cosines import cosines
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.operator import Operator

TUNE = {"leeway": 1.0}
_LEAST_GAIN = 0.005
_MOST_NUMBERS = 2**25


@dataclass(frozen=True)
class Directions:
    values: Matrix
    """At the nodes: orthonormal in the node weights, and orthogonal to the component's trend."""
    gains: Floats
    """θ for each."""
    curves: NodeCurve
    """The columns of the component's trend, then the directions, as functions."""


def plausible_operator(component: Component, scale: TuningScales) -> Operator:
    """The component's smoother, made as much rougher as its choice of smoothness is uncertain."""
    operator = component.operator
    if component.smoother.automatic:
        operator = component.chosen(scale, TUNE["leeway"])
    return operator.linearised(component.response)


def leading_directions(component: Component, scale: TuningScales) -> Directions:
    """Found from the smoother's action on test curves, with one round of subspace iteration."""
    operator, trend = plausible_operator(component, scale), component.trend
    root = np.sqrt(operator.weights)[:, None]

    def smoothed(columns: Matrix) -> Matrix:
        smooth = operator.apply(columns - trend.fitted(columns))
        return smooth - trend.fitted(smooth)

    size, df = len(root), max(operator.df, 1.0)
    wanted = min(3.5 * df + 12, max(1.5 * df + 20, 100), max(_MOST_NUMBERS / size, df + 12))
    if size <= 1.5 * wanted:
        spanning = np.eye(size)
    else:
        probes, _ = cosines(component.nodes, int(wanted), rank_share=0.5)
        spanning = qr(root * smoothed(probes), mode="economic", check_finite=False)[0]
    inputs = np.divide(spanning, root, out=np.zeros(spanning.shape), where=root > 0)
    outputs = smoothed(inputs)
    weighted = root * outputs
    squares, rotation = np.linalg.eigh(weighted.T @ weighted)
    passed = np.flatnonzero(squares > _LEAST_GAIN**2)[::-1]
    gains = np.sqrt(squares[passed])
    mixing = rotation[:, passed] / gains
    values = outputs @ mixing
    responses = np.hstack([np.zeros(trend.columns.shape), (inputs - trend.fitted(inputs)) @ mixing])
    missing = np.hstack([trend.columns, values]) - operator.apply(responses)
    return Directions(values, gains, operator.curve(responses).plus(trend.curve(missing)))
