"""The cubic smoothing spline."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import DataError
from gamkit.smoothers.adaptive import Flexibility, log_flexibility, without_outliers
from gamkit.smoothers.base import PenalisedSmoother
from gamkit.smoothers.chain import Chain, Smoothed
from gamkit.smoothers.choice import at_minimum
from gamkit.smoothers.cosines import harmonics
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.nodes import Nodes, Period
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Adapted, OnePenaltyTuner, Tuner
from gamkit.smoothers.warped import Warped

LEAST_PENALTY = 1e-60
"""On a `Chain`. It stands for 0."""


@dataclass(frozen=True, kw_only=True)
class SmoothingSpline(PenalisedSmoother):
    """The f that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″², a natural cubic spline.

    Parameters
    ----------
    df, lam : float, optional
        The smoothness; `lam` is in the units of x. With neither, it is chosen by REML, and varies
        along x if the data call for that.
    warp : bool
        Whether, with automatic smoothness, a long-tailed x may be smoothed on a compressed scale.

    References
    ----------
    Green and Silverman (1994). Nonparametric Regression and Generalized Linear Models: A Roughness
    Penalty Approach. Chapman and Hall.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, df=4)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.5, 25.3, 25.3]
    """

    can_warp: ClassVar[bool] = True

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _NaturalTuner(nodes, weights, nodes.compressed.points)

    def reproduces(self, nodes: Nodes) -> int:
        return 1


class ChainTuner(OnePenaltyTuner):
    """A spline on a `Chain`, where the penalty is lam/`unit`.

    Its `knots` are the nodes, and then any others that have no weight.
    """

    least_df: ClassVar[int]

    def __init__(
        self, nodes: Nodes, weights: Floats, knots: Floats, flexibility: Flexibility | None = None
    ) -> None:
        super().__init__(nodes, weights)
        self.knots = knots
        self.length, self.total = float(knots[-1] - knots[0]), float(weights.sum())
        self.unit = self.total * self.length**3
        gaps, shares = np.zeros((2, len(knots)))
        gaps[1:] = (knots[1:] - knots[:-1]) / self.length
        shares[: len(weights)] = weights / self.total
        self.middles = knots - gaps * (self.length / 2)
        factors = np.ones(len(knots)) if flexibility is None else flexibility(self.middles)
        self.chain = Chain(gaps, shares, factors)

    def search_grid(self) -> Floats:
        # A node is interpolated once the penalty is well below its weight times its gap cubed.
        thresholds = (self.chain.weights * self.chain.gaps**3 * self.chain.flexibility)[1:]
        thresholds = np.sort(thresholds[thresholds > 0])
        if not len(thresholds):
            raise DataError("All the rows that carry information have the same value. Drop it.")
        # Tied rows show the noise, and so may call for their means to be met all but exactly.
        margin = 1e8 if self.nodes.exact and self.nodes.n_rows >= 2 * len(self.nodes) else 1e3
        roughest = max(thresholds[len(thresholds) // 4] / margin, 1e-55)
        return np.asarray(self.unit * np.exp(np.arange(3.0, math.log(roughest), -1.0)))

    def for_df(self, df: float) -> Operator:
        if df <= self.least_df:
            return self.at(math.inf)
        if df >= np.count_nonzero(self.weights) - 1:
            return self.at(0.0)
        if self.candidate(len(self.candidates) - 1).df < df:
            self.candidates = np.append(self.candidates, self.unit * LEAST_PENALTY)
            for name in ("log_determinants", "dfs"):  # They have an entry for each candidate.
                self.__dict__.pop(name, None)
        return super().for_df(df)


class _NaturalTuner(ChainTuner):
    least_df = 1

    def at(self, smoothness: float) -> Operator:
        return _NaturalOperator(self, smoothness)

    def varying(self, flexibility: Flexibility) -> Tuner:
        return _NaturalTuner(self.nodes, self.weights, self.knots, flexibility)

    def adapted(self, response: Floats, scale: float) -> Adapted | None:
        constant = at_minimum(self, self.misfits(response) / scale + self.log_determinants)
        lam = constant.smoothness
        if constant.df < defaults.FEWEST_ADAPTIVE_DF:
            return Adapted(lam, None)
        y = without_outliers(constant, response, scale) * math.sqrt(self.total / scale)
        logs = log_flexibility(self.chain, y, lam / self.unit, self.weights * constant.influence)
        if logs is None:
            return Adapted(lam, None)
        # With a mean flexibility of 1, the largest candidate still gives a line.
        level = math.log(self.chain.gaps @ np.exp(logs))
        return Adapted(lam / math.exp(level), Flexibility(self.middles, logs - level))

    def misfits(self, response: Floats) -> Floats:
        return self.chain.filtered(response, self.candidates / self.unit).misfit * self.total

    @cached_property
    def log_determinants(self) -> Floats:
        end = self.chain.filtered(np.zeros(len(self.knots)), self.candidates / self.unit)
        return np.asarray(end.log_loss + np.log(end.level * end.tilt + 1e-290))


class _NaturalOperator(Operator):
    def __init__(self, tuner: ChainTuner, lam: float) -> None:
        super().__init__(tuner.nodes, tuner.weights, lam)
        self._chain, self._length, self._total = tuner.chain, tuner.length, tuner.total
        self._penalty = max(lam / tuner.unit, LEAST_PENALTY)

    def _solve(self, response: Floats) -> Smoothed:
        fit = self._chain.smoothed(response, self._penalty)
        self.__dict__["influence"] = fit.variances / self._total
        return fit

    @cached_property
    def influence(self) -> Floats:
        self._solve(self.weights)  # Any solve finds it in passing.
        return self.influence

    def probes(self, count: int, period: Period) -> Matrix:
        # The functions that a spline passes best oscillate evenly in its cumulative leverage.
        shares = self.weights * self.influence
        position = (np.cumsum(shares) - shares / 2) * (np.pi / shares.sum())
        return harmonics(position, count)[:, 1:]

    def apply(self, response: Floats) -> Floats:
        return self._solve(response).values

    def curve(self, response: Floats) -> NodeCurve:
        values, slopes, _ = self._solve(response)
        curve = Piecewise.hermite(self.nodes.compressed.points, values, slopes / self._length)
        return curve if self.nodes.warp is None else Warped(curve, self.nodes.warp)
