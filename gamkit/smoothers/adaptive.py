"""Smoothness that varies along x, for curves with both sharp features and flat stretches.

The penalty becomes λ·∫f″²/q(x). The flexibility q is exp Σθₖ·Bₖ, where the Bₖ are linear B-splines,
about one for each df, and θ has a random-walk prior. θ minimises the curve's own −2·REML plus that
prior's penalty. Laplace's approximation gives the Bayes factor against a constant q. θ is scaled by
a factor that rises from 0 to 1 with it, so that the fit never jumps between the two models.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.chain import Chain
from gamkit.smoothers.operator import Operator

_MOST_STEPS = 40
_LONGEST_STEP, _SHORT_STEP = 2.0, 0.03
_DIFFERENCE = 1e-3
"""The change in θ by which derivatives are found."""


class Flexibility(NamedTuple):
    """q(x), whose logarithm is linear between these points."""

    x: Floats
    logs: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.exp(np.interp(x, self.x, self.logs)))


def without_outliers(operator: Operator, response: Floats, scale: float) -> Floats:
    """The `response` with large deleted residuals cut down, so that no one row makes a peak."""
    left = np.maximum(1 - operator.weights * operator.influence, 1e-9)
    deleted = (response - operator.apply(response)) / left
    errors = np.sqrt(scale / (operator.weights * left + 1e-200))
    most = defaults.OUTLYING_RESIDUAL * errors * np.sqrt(np.maximum(operator.nodes.counts, 1))
    return np.asarray(response - deleted + np.clip(deleted, -most, most))


def log_flexibility(chain: Chain, y: Floats, lam: float, leverages: Floats) -> Floats | None:
    """log q in each gap, or `None` if a constant will do. y has the variance 1/`chain.weights`."""
    tents = _tents(leverages, chain.weights)
    size = tents.shape[1]
    differences = np.diff(np.eye(size), axis=0) / defaults.FLEXIBILITY_STEP
    prior = differences.T @ differences
    lams = lam * np.exp(-_DIFFERENCE * np.column_stack([np.zeros(len(y)), tents]))

    def at(theta: Floats) -> tuple[float, Floats, Floats]:
        """The criterion, half its gradient, and half its curvature without the prior's."""
        end = Chain(chain.gaps, chain.weights, np.exp(tents @ theta)).filtered(y, lams)
        determinants = end.log_loss + np.log(end.level * end.tilt + 1e-290)
        # Under each tent: the fit's penalty, and the df that it would have on average.
        penalties = np.maximum(end.misfit[0] - end.misfit[1:], 0) / _DIFFERENCE
        dfs = np.maximum(determinants[1:] - determinants[0], 1e-9) / _DIFFERENCE
        value = end.misfit[0] + determinants[0] + theta @ prior @ theta
        return float(value), (dfs - penalties) / 2 + prior @ theta, (dfs + penalties) / 4

    theta = np.zeros(size)
    constant, gradient, information = at(theta)
    value, level_information = constant, information.sum()
    for _ in range(_MOST_STEPS):
        step = lapack.dgesv(np.diag(information) + prior, gradient)[2]
        theta = theta - step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        value, gradient, information = at(theta)
        if np.abs(step).max() < _SHORT_STEP:
            break
    # Both models leave the level of θ free, so only its differences are charged for.
    volume = np.linalg.slogdet(np.diag(information / 2) + prior)[1] - np.log(level_information / 2)
    volume += 2 * (size - 1) * np.log(defaults.FLEXIBILITY_STEP)
    share = min((constant - value - volume) / defaults.EVIDENCE_FOR_FLEXIBILITY, 1)
    return np.asarray(share * tents @ theta) if share > 0 else None


def _tents(leverages: Floats, weights: Floats) -> Matrix:
    """At the gaps. They are spaced evenly in the mean of the leverages' and the weights' shares."""
    shares = leverages / leverages.sum() + weights
    position = np.cumsum(shares) - shares
    # They spread out from the middle, so that nothing jumps as their number grows.
    half = np.clip(leverages.sum() - 1, 3, defaults.MOST_TENTS - 1.001) / 2
    position = (2 * position / position[-1] - 1) * half
    return np.asarray(
        np.maximum(1 - np.abs(position[:, None] - np.arange(-np.ceil(half), half + 1)), 0)
    )
