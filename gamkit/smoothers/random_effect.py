"""Random intercepts, in time and memory linear in the number of levels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.grid.grids import locate
from gamkit.smoothers.base import PenalisedSmoother
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner


@dataclass(frozen=True, kw_only=True)
class RandomIntercepts(PenalisedSmoother):
    """The μ + b[level] that minimises Σ wᵢ(yᵢ − μ − b[levelᵢ])² + lam·Σb².

    The predictor holds level numbers from 0. Any other number, such as −1, is an unseen level,
    for which the curve is μ.

    Parameters
    ----------
    df, lam : float, optional
        The shrinkage; `lam` is the scale over the variance of b. With neither, REML chooses it.

    References
    ----------
    Pinheiro and Bates (2000). Mixed-Effects Models in S and S-PLUS. Springer.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> g = np.repeat(np.arange(30), 10)
    >>> fit = gam("y ~ re(g)", {"g": g, "y": rng.normal(rng.normal(0, 2, 30)[g])})
    >>> fit.variance_components().round(1)
           term           name  estimate
    0     re(g)  sd(Intercept)       1.7
    1  Residual   sd(Residual)       1.0
    """

    is_random: ClassVar[bool] = True

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _VarianceTuner(nodes, weights)

    def reproduces(self, nodes: Nodes) -> int:
        return 0

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("distinct")


@dataclass(frozen=True)
class LevelEffects(NodeCurve):
    """A value for each of the increasing `levels`, and last the value for any other."""

    levels: Floats
    values: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative:
            raise GamError("Random intercepts have no derivative.")
        index = locate(x, self.levels, fractions=False)[0]
        return np.asarray(self.values[np.where(self.levels[index] == x, index, len(self.levels))])

    def continued(self, x: Floats, low: Floats, high: Floats, derivative: int = 0) -> Floats:
        return self(x, derivative)


class _VarianceTuner(Tuner):
    def at(self, smoothness: float) -> Operator:
        return _Shrinkage(self.nodes, self.weights, smoothness)

    def search_grid(self) -> Floats:
        smoothest = 1e5 * self.weights.sum()
        roughest = 1e-7 * np.median(self.weights[self.weights > 0])
        span = min(math.log(smoothest / roughest), 60)
        return np.asarray(smoothest * np.exp(-np.arange(0, span, 1.0)))


class _Shrinkage(Operator):
    def __init__(self, nodes: Nodes, weights: Floats, lam: float) -> None:
        super().__init__(nodes, weights, lam)
        heaviest = weights.max()
        self._lam = float(np.clip(lam, 1e-14 * heaviest, 1e100 * heaviest))
        self._kept = weights / (weights + self._lam)
        self._total = float(self._kept.sum())

    @cached_property
    def df(self) -> float:
        return self._total - float(self._kept @ self._kept) / self._total

    @cached_property
    def influence(self) -> Floats:
        inverse = 1 / (self.weights + self._lam)
        return np.asarray(inverse * (1 + self._lam * inverse / self._total))

    def _mean(self, response: Floats) -> Floats:
        return np.asarray(self._kept @ response / self._total)

    def apply(self, response: Floats) -> Floats:
        mean = self._mean(response)
        return np.asarray(mean + ((response - mean).T * self._kept).T)

    def curve(self, response: Floats) -> NodeCurve:
        values = np.concatenate([self.apply(response), self._mean(response)[None]])
        return LevelEffects(self.nodes.points, values)
