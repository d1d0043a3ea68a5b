"""The cubic smoothing spline, computed in linear time by a square-root information filter.

The spline is the posterior mean of an integrated Wiener process (Wahba 1978; Wecker and Ansley
1983). What the nodes on one side say about the level f and the slope f′ at a point is the quadratic

    level·(f − lag·f′ − mean)² + tilt·(f′ − slope)².

Both updates of that form only add and divide positive numbers, so nothing cancels, however close
the knots or extreme the penalty.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix, OutFloats, OutMatrix
from gamkit.grid.jit import compiled, inlined
from gamkit.smoothers.base import PenalisedSmoother
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_TINY = 1e-290


@dataclass(frozen=True, kw_only=True)
class SmoothingSpline(PenalisedSmoother):
    """The f that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″², a natural cubic spline.

    Parameters
    ----------
    df, lam : float, optional
        The smoothness; `lam` is in the units of x. With neither, it is chosen by REML.
    """

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _SplineTuner(nodes, weights)

    def reproduces(self, nodes: Nodes) -> int:
        return 1


class _SplineTuner(Tuner):
    """Works with a range of 1 and a total weight of 1, where the penalty is lam/`unit`."""

    def __init__(self, nodes: Nodes, weights: Floats) -> None:
        super().__init__(nodes, weights)
        self.range = float(nodes.points[-1] - nodes.points[0])
        self.total = float(weights.sum())
        self.unit = self.total * self.range**3
        self.gaps = np.zeros(len(nodes))
        self.gaps[1:] = (nodes.points[1:] - nodes.points[:-1]) / self.range
        self.shares = weights / self.total

    def at(self, smoothness: float) -> Operator:
        return _SplineOperator(self, smoothness)

    def candidates(self) -> Floats:
        # A node is interpolated once the penalty is well below its weight times its gap cubed.
        thresholds = (self.shares * self.gaps**3)[1:]
        thresholds = np.sort(thresholds[thresholds > 0])
        roughest = max(thresholds[len(thresholds) // 4] / 1e3, 1e-55)
        return np.asarray(self.unit * np.exp(np.arange(3.0, math.log(roughest), -1.0)))

    def scores(self, response: Floats, scale: float) -> Floats:
        """−2 × the restricted log-likelihood, up to a constant."""
        state = np.zeros((8, len(self.ladder)))
        _evidence(self.gaps, self.shares, response, self.unit / self.ladder, state)
        return np.asarray(state[5] * (self.total / scale) + state[7])

    def for_df(self, df: float) -> Operator:
        if df <= 1:
            return self.at(math.inf)
        if df >= np.count_nonzero(self.weights) - 1:
            return self.at(0.0)
        if self.rung(len(self.ladder) - 1).df < df:
            self.ladder = np.append(self.ladder, self.unit * 1e-60)
        return super().for_df(df)


class _SplineOperator(Operator):
    def __init__(self, tuner: _SplineTuner, lam: float) -> None:
        super().__init__(tuner.nodes, tuner.weights, lam)
        self._gaps, self._shares = tuner.gaps, tuner.shares
        self._range, self._total = tuner.range, tuner.total
        self._noise = 1 / max(lam / tuner.unit, 1e-60)

    def _solve(self, response: Floats) -> tuple[Floats, Floats]:
        size = len(self._gaps)
        columns = np.ascontiguousarray(response).reshape(size, -1)
        values, slopes, variances = np.empty(columns.shape), np.empty(columns.shape), np.empty(size)
        work = np.empty((size, 3)), np.zeros((4, columns.shape[1]))
        _smooth(self._gaps, self._shares, columns, self._noise, *work, values, slopes, variances)
        self.__dict__["influence"] = variances / self._total
        return values.reshape(response.shape), slopes.reshape(response.shape)

    @cached_property
    def influence(self) -> Floats:
        self._solve(self._shares)  # Any solve finds it in passing.
        return self.influence

    def apply(self, response: Floats) -> Floats:
        return self._solve(response)[0]

    def curve(self, response: Floats) -> Piecewise:
        values, slopes = self._solve(response)
        return Piecewise.hermite(self.nodes.points, values, slopes / self._range)


@inlined
def _advance(
    level: float, lag: float, tilt: float, gap: float, noise: float
) -> tuple[float, float, float, float, float]:
    """Move on by `gap`: the new level, lag, pull, tilt, and the loss in the determinant.

    The mean gains the pull times the slope.
    """
    diffusion, arm = gap * noise, lag + gap / 2
    slope_loss = 1 + tilt * diffusion
    kept = 1 / slope_loss
    level_loss = 1 + level * diffusion * (gap * gap / 12 + arm * arm * kept)
    pull = arm * tilt * diffusion * kept
    lag = arm * kept + gap / 2
    return level / level_loss, lag, pull, tilt * kept, slope_loss * level_loss


@inlined
def _observe(
    level: float, lag: float, mean: float, tilt: float, slope: float, weight: float, y: float
) -> tuple[float, float, float, float, float, float]:
    """Add weight·(f − y)²; also return the misfit that no f or f′ can remove."""
    per_total = 1 / (level + weight + _TINY)
    old, new = level * per_total, weight * per_total
    contrast = level * new
    new_tilt = tilt + contrast * lag * lag
    surprise = y - mean - lag * slope
    per_tilt = 1 / (new_tilt + _TINY)
    new_slope = (tilt * slope + contrast * lag * (y - mean)) * per_tilt
    misfit = contrast * (tilt * per_tilt) * surprise * surprise
    return level + weight, old * lag, old * mean + new * y, new_tilt, new_slope, misfit


@compiled
def _evidence(gaps: Floats, weights: Floats, y: Floats, noises: Floats, state: OutMatrix) -> None:
    """For each 1/lam in `noises`: the penalised RSS in row 5, a log-determinant in row 7."""
    level, lag, mean, tilt, slope = state[0], state[1], state[2], state[3], state[4]
    misfits, product, log_determinant = state[5], state[6], state[7]
    for k in range(noises.size):
        product[k] = 1.0
    for node in range(gaps.size):
        gap, weight, value = gaps[node], weights[node], y[node]
        for k in range(noises.size):
            moved, arm, pull, kept, loss = _advance(level[k], lag[k], tilt[k], gap, noises[k])
            level[k], lag[k], mean[k], tilt[k], slope[k], misfit = _observe(
                moved, arm, mean[k] + pull * slope[k], kept, slope[k], weight, value
            )
            misfits[k] += misfit
            product[k] *= loss
        # The last penalty is the roughest, and so the first whose product could overflow.
        if product[noises.size - 1] > 1e150:
            for k in range(noises.size):
                log_determinant[k] += math.log(product[k])
                product[k] = 1.0
    for k in range(noises.size):
        log_determinant[k] += math.log(product[k] * level[k] * tilt[k] + _TINY)


@compiled
def _smooth(
    gaps: Floats,
    weights: Floats,
    y: Matrix,
    noise: float,
    forward: OutMatrix,
    state: OutMatrix,
    values: OutMatrix,
    slopes: OutMatrix,
    variances: OutFloats,
) -> None:
    """Filter from the left, then from the right, and join the two at each node.

    Level, lag and tilt are the same for every column of y. The means and slopes are in `state`,
    which starts at zero: rows 0 and 1 from the left, and 2 and 3 from the right.
    """
    level = lag = tilt = 0.0
    for node in range(gaps.size):
        gap, weight = gaps[node], weights[node]
        level, lag, pull, tilt, _ = _advance(level, lag, tilt, gap, noise)
        for k in range(y.shape[1]):
            mean = state[0, k] + pull * state[1, k]
            _, _, mean, _, slope, _ = _observe(
                level, lag, mean, tilt, state[1, k], weight, y[node, k]
            )
            state[0, k] = values[node, k] = mean
            state[1, k] = slopes[node, k] = slope
        level, lag, _, tilt, _, _ = _observe(level, lag, 0.0, tilt, 0.0, weight, 0.0)
        forward[node, 0], forward[node, 1], forward[node, 2] = level, lag, tilt
    # From the right, x runs backwards, and the slope is −f′.
    level = lag = tilt = pull = 0.0
    for node in range(gaps.size - 1, -1, -1):
        left_level, left_lag, left_tilt = forward[node, 0], forward[node, 1], forward[node, 2]
        per_level = 1 / (left_level + level + _TINY)
        left, right, weight = left_level * per_level, level * per_level, weights[node]
        contrast, span, lever = left * level, left_lag + lag, left * left_lag - right * lag
        per_tilt = 1 / (left_tilt + tilt + contrast * span * span + _TINY)
        variances[node] = per_level + lever * lever * per_tilt
        for k in range(y.shape[1]):
            mean, slope, left_mean = state[2, k] + pull * state[3, k], state[3, k], values[node, k]
            pulls = (
                left_tilt * slopes[node, k] - tilt * slope + contrast * span * (mean - left_mean)
            )
            slopes[node, k] = pulls * per_tilt
            values[node, k] = left * left_mean + right * mean + lever * pulls * per_tilt
            _, _, state[2, k], _, state[3, k], _ = _observe(
                level, lag, mean, tilt, slope, weight, y[node, k]
            )
        level, lag, _, tilt, _, _ = _observe(level, lag, 0.0, tilt, 0.0, weight, 0.0)
        level, lag, pull, tilt, _ = _advance(level, lag, tilt, gaps[node], noise)
