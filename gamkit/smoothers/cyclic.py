"""The periodic cubic smoothing spline, in linear time.

The cycle is cut open at its first node. If both ends are clamped to one value and slope θ, what is
left is an ordinary chain, whose least penalised sum of squares is a quadratic in θ:

    Q(y, θ) = Q(y, 0) − 2θᵀb + θᵀMθ,   b = HᵀWy.

The columns of H are the splines that the clamps alone produce. So the periodic spline is the one
clamped to 0, plus H·M⁻¹·b.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.errors import require_number
from gamkit.smoothers.base import PenalisedSmoother
from gamkit.smoothers.chain import Chain, Clamp, Smoothed
from gamkit.smoothers.curves import Piecewise
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.spline import LEAST_PENALTY, ChainTuner
from gamkit.smoothers.tuner import Tuner

_MOST_PENALTY = 1e14
"""On a `Chain`. It leaves a constant, to rounding error."""


@dataclass(frozen=True, kw_only=True)
class CyclicSpline(PenalisedSmoother):
    """The periodic f that minimises Σ wᵢ(yᵢ − f(xᵢ))² + lam·∫f″² over one period.

    Parameters
    ----------
    period : float
        x and x + `period` are the same point.
    df, lam : float, optional
        The smoothness; `lam` is in the units of x. With neither, it is chosen by REML.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> hour = rng.uniform(0, 24, 300)
    >>> fit = gam("y ~ s(hour, period=24)", {"hour": hour, "y": rng.normal(np.cos(hour / 3.82))})
    >>> fit.predict({"hour": [0, 12, 24]}).round(1).tolist()
    [1.0, -0.9, 1.0]
    """

    period: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("period", self.period, above=0)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        return _CyclicTuner(nodes, weights, np.append(nodes.points, nodes.points[0] + self.period))

    @property
    def cycle(self) -> float | None:
        return self.period

    def reproduces(self, nodes: Nodes) -> int:
        return 0


class _Closure:
    """Where the chain's ends meet, for each of the `penalties`."""

    def __init__(self, chain: Chain, penalties: Floats) -> None:
        self._chain, self._penalties = chain, penalties
        zeros = np.zeros(len(chain.gaps))
        diagonal = np.array([self.least(zeros, clamp)[0] for clamp in ((1.0, 0.0), (0.0, 1.0))])
        self._units = diagonal**-0.5
        both, log_loss = self.least(zeros, tuple(self._units))
        self._correlation = both / 2 - 1
        self._independence = np.maximum(1 - self._correlation**2, 1e-14)
        # The clamp's own stiffness is no part of the system, and the penalty has one more mode.
        clamp = 2 * np.log1p(penalties) - np.log(penalties)
        self.log_determinant = log_loss - clamp + np.log(diagonal.prod(0) * self._independence)

    def least(self, y: Floats, clamp: Clamp) -> tuple[Floats, Floats]:
        """Q(y, θ) for θ = `clamp`, and the filter's log-determinant."""
        end, (value, slope) = self._chain.filtered(y, self._penalties, clamp), clamp
        closing = end.level * (value - end.lag * slope - end.mean) ** 2
        return end.misfit + closing + end.tilt * (slope - end.slope) ** 2, end.log_loss

    def whitened(self, value: Floats, slope: Floats) -> Matrix:
        """R·(value, slope), where RᵀR = M⁻¹."""
        first, second = value * self._units[0], slope * self._units[1]
        return np.array([first, (second - self._correlation * first) / np.sqrt(self._independence)])

    def misfit(self, y: Floats) -> Floats:
        """The least Q(y, θ). Each part of b is read from a θ that costs as much as y does."""
        at_zero = self.least(y, (0.0, 0.0))[0]
        value, slope = self._units * np.sqrt(at_zero + 1e-300)
        pulls = [
            (2 * at_zero - self.least(y, clamp)[0]) / (2 * size)
            for clamp, size in (((value, 0.0), value), ((0.0, slope), slope))
        ]
        return np.asarray(at_zero - (self.whitened(*pulls) ** 2).sum(axis=0))


class _CyclicTuner(ChainTuner):
    least_df = 0

    def at(self, smoothness: float) -> Operator:
        return _CyclicOperator(self, smoothness)

    def misfits(self, response: Floats) -> Floats:
        centred = np.append(response - self.weights @ response / self.total, 0.0)
        return self._closure.misfit(centred) * self.total

    @property
    def log_determinants(self) -> Floats:
        return np.asarray(self._closure.log_determinant)

    @cached_property
    def _closure(self) -> _Closure:
        return _Closure(self.chain, self.candidates / self.unit)


class _CyclicOperator(Operator):
    def __init__(self, tuner: ChainTuner, lam: float) -> None:
        super().__init__(tuner.nodes, tuner.weights, lam)
        self._chain, self._knots, self._total = tuner.chain, tuner.knots, tuner.total
        self._penalty = min(max(lam / tuner.unit, LEAST_PENALTY), _MOST_PENALTY)

    @cached_property
    def _modes(self) -> Smoothed:
        """The columns of H·Rᵀ, and the variances of the whole fit."""
        closure = _Closure(self._chain, np.array([self._penalty]))
        clamps = tuple(closure.whitened(*np.eye(2)).T)
        modes = self._chain.smoothed(np.zeros((len(self._knots), 2)), self._penalty, clamps)
        return modes._replace(variances=modes.variances + (modes.values**2).sum(axis=1))

    @cached_property
    def influence(self) -> Floats:
        return self._modes.variances[:-1] / self._total

    def _solve(self, response: Floats) -> tuple[Floats, Floats]:
        """The values and slopes at the knots, of which the last repeats the first."""
        mean = self.weights @ response / self._total
        closed = np.concatenate([response, response[:1]]) - mean
        values, slopes, _ = self._chain.smoothed(closed, self._penalty, (0.0, 0.0))
        amounts = self._modes.values.T * self._chain.weights @ closed
        return values + self._modes.values @ amounts + mean, slopes + self._modes.slopes @ amounts

    def apply(self, response: Floats) -> Floats:
        return self._solve(response)[0][:-1]

    def curve(self, response: Floats) -> Piecewise:
        values, slopes = self._solve(response)
        # The last piece is repeated before the first, so that all of 0 to the period is covered.
        period, order = self._knots[-1] - self._knots[0], [-2, *range(len(values))]
        knots = np.append(self._knots[-2] - period, self._knots)
        return Piecewise.hermite(knots, values[order], slopes[order] / period)
