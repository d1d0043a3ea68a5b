"""The smoothness of a smoother that has no penalty, and so no likelihood to choose it by."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_HOPELESS = 30
"""The search ends at a score this far above the best, if the residuals could be all noise."""


def least_risk(tuner: Tuner, pilot: Callable[[Floats], Floats], scale: float) -> Operator:
    """The S that minimises ‖(S − I)m‖² + scale·tr(SSᵀ), its squared error if the truth were m.

    m is the `pilot` curve. The bias falls and the variance grows from one candidate to the next,
    so the search starts where they cross, and ends each way when one alone exceeds the best sum.
    """
    points, weights = tuner.nodes.points, tuner.weights
    values = pilot(points)
    level = weights @ values / weights.sum()

    tried: dict[int, tuple[float, float]] = {}

    def parts(position: int) -> tuple[float, float]:
        if position not in tried:
            operator = tuner.candidate(position)
            bias, variance = operator.risk(values - level, lambda x: pilot(x) - level)
            tried[position] = bias / scale, variance
        return tried[position]

    count = len(tuner.candidates)
    most = defaults.MOST_DF_PER_ROW[tuner.nodes.is_guarded] * tuner.nodes.n_rows
    start = bisect.bisect(
        range(count - 1), False, key=lambda k: parts(k)[1] > min(parts(k)[0], most)
    )
    # A window narrower than the gaps in x is biased too, and can lead the bisection astray.
    start = min([start, *tried], key=lambda k: sum(parts(k)) if parts(k)[1] <= most else np.inf)
    risks = np.full(count, np.inf)
    for position in range(start, -1, -1):
        risks[position] = sum(parts(position))
        if parts(position)[0] > risks.min() and parts(position)[1] <= most:
            break
    for position in range(start + 1, count):
        risks[position], variance = sum(parts(position)), parts(position)[1]
        if variance > tuner.variance_margin * risks.min():
            break
    risks[[k for k, (_, variance) in tried.items() if variance > most]] = np.inf
    return at_minimum(tuner, np.log(risks + 1e-200))


def by_criterion(tuner: Tuner, response: Floats, scale: float, criterion: str) -> Operator:
    """The operator that is best for a `response` by "aic", "cv" or "gcv"."""
    scores = np.full(len(tuner.candidates), np.inf)
    n_nodes = np.count_nonzero(tuner.weights)
    for position in range(len(scores)):
        operator = tuner.candidate(position)
        squares = tuner.weights * (response - operator.apply(response)) ** 2 / scale
        if criterion == "aic":
            scores[position] = squares.sum() + defaults.AIC_COST_PER_DF * operator.df
        else:
            scores[position] = _cross_validation(operator, squares, criterion == "gcv")
        is_past = scores[position] > scores.min() + _HOPELESS and squares.sum() < 1.5 * n_nodes
        if is_past or operator.df > n_nodes - 1.001:
            break
    return at_minimum(tuner, scores)


def _cross_validation(operator: Operator, squares: Floats, generalised: bool) -> float:
    """n·log of the leave-one-out sum of squares. Each further row of a node adds 1, on average."""
    nodes = operator.nodes
    leverages = operator.weights * operator.influence / np.maximum(nodes.counts, 1)
    if generalised:
        leverages = np.full(len(nodes), (operator.df + 1) / nodes.n_rows)
    if leverages.max() > 1 - 1e-9:  # An interpolated row says nothing of prediction.
        return math.inf
    errors = (squares + np.maximum(nodes.counts - 1, 0)) / (1 - leverages) ** 2
    return nodes.n_rows * math.log(errors.sum() + 1e-200)


def at_minimum(tuner: Tuner, scores: Floats) -> Operator:
    """At the lowest score, or at the foot of the parabola through it and its neighbours."""
    best = int(np.argmin(scores))
    if not (tuner.continuous and 0 < best < len(scores) - 1):
        return tuner.candidate(best)
    before, after = scores[best - 1] - scores[best], scores[best + 1] - scores[best]
    shift = (before - after) / (2 * (before + after)) if 0 < before + after < np.inf else 0.0
    return tuner.between(best + shift)
