"""Term selection: letting a smoother shrink its line too, so that a whole term can vanish."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.trends import TrendFit
from gamkit.smoothers.tuner import Tuner

_WARINESS = 1.25
"""A factor on the scale, so that a bend needs more evidence when terms are being selected."""


@dataclass(frozen=True)
class _Smoothness:
    """The wrapped smoother's smoothness, and the share of the least-squares line that is kept."""

    own: Any
    kept: float


class ShrinkingTuner(Tuner):
    """Gives the line a variance of its own, as Marra and Wood's (2011) second penalty does.

    The share max(0, 1 − 2d/χ²) of the least-squares line is kept, where χ² is that line's sum of
    squares in units of the scale, on d degrees of freedom. REML would have d where this has AIC's
    2d, and would keep a third of the lines that are only noise.
    """

    def __init__(self, inner: Tuner) -> None:
        super().__init__(inner.nodes, inner.weights)
        self._inner = inner
        self._lines = TrendFit(inner.nodes, inner.weights, degree=1)

    def candidates(self) -> Floats:
        return self._inner.ladder

    def at(self, smoothness: _Smoothness) -> Operator:
        return Shrunken(self._inner.at(smoothness.own), self._lines, smoothness.kept)

    def choose(self, response: Floats, scale: float, leeway: float = 0.0) -> Operator:
        chi_squared = self.weights @ _tilt(self._lines, self.weights, response) ** 2 / scale
        cost = 2 * self.nodes.n_predictors
        kept = 1 - cost / max(chi_squared + 2 * leeway, cost)
        curve = self._inner.choose(response, _WARINESS * scale, leeway)
        return Shrunken(curve, self._lines, kept)


class Shrunken(Operator):
    """(I − H)·S + H₀ + kept·(H − H₀), where H projects on lines and H₀ on constants."""

    def __init__(self, inner: Operator, lines: TrendFit, kept: float) -> None:
        super().__init__(inner.nodes, inner.weights, _Smoothness(inner.smoothness, kept))
        self.inner, self._lines, self._kept = inner, lines, kept

    @property
    def influence(self) -> Floats:
        return self.inner.influence

    @cached_property
    def df(self) -> float:
        return max(self.inner.df - (1 - self._kept) * self.nodes.n_predictors, 0.0)

    def _correction(self, response: Floats, smooth: Floats) -> Floats:
        lost = (1 - self._kept) * _tilt(self._lines, self.weights, response)
        return self._lines.fitted(response - smooth) - lost

    def apply(self, response: Floats) -> Floats:
        smooth = self.inner.apply(response)
        return smooth + self._correction(response, smooth)

    def curve(self, response: Floats) -> NodeCurve:
        correction = self._correction(response, self.inner.apply(response))
        return self.inner.curve(response).plus(self._lines.curve(correction))

    def linearised(self, response: Floats) -> Operator:
        inner = self.inner.linearised(response)
        return self if inner is self.inner else Shrunken(inner, self._lines, self._kept)


def _tilt(lines: TrendFit, weights: Floats, response: Floats) -> Floats:
    """The least-squares line less the mean."""
    return np.asarray(lines.fitted(response) - weights @ response / weights.sum())
