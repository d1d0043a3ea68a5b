"""One curve's smoother at given weights and smoothness, and its update in a sweep."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.adaptive import Flexibility
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.shrinkage import Shrunken
from gamkit.smoothers.trends import TrendFit
from gamkit.smoothers.tuner import Tuner
from gamkit.terms.smooth import Component


class Smoothness(NamedTuple):
    value: Any
    """The value of the smoother's own option."""
    line_penalty: float = 0.0
    """Under `select=True`, the share 1/(1 + this) of the least-squares line is kept."""
    flexibility: Flexibility | None = None


class Anchor(NamedTuple):
    """Pseudo-observations on a pilot curve, which hold a fit where its own weights vanish."""

    weights: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class WeightedCurve:
    """A component under one set of node weights.

    This is modified backfitting (Buja, Hastie and Tibshirani 1989): the curve's trend belongs to
    the joint least-squares step, and its smoother supplies only what is orthogonal to that.
    """

    component: Component
    weights: Floats
    withheld: Matrix | None = None
    """Curves that belong to the parametric terms, which the smoother is not shown."""
    anchor: Anchor | None = None
    """Its weights are part of `weights`."""
    held: Floats | None = None
    """Partial residuals that it smooths whatever else changes; see `gamkit.fitting.shares`."""
    flexibility: Flexibility | None = None
    """How the penalty varies along x, if it does."""

    @cached_property
    def tuner(self) -> Tuner:
        tuner = self.component.smoother.tuner(self.component.nodes, self.weights)
        return tuner if self.flexibility is None else tuner.varying(self.flexibility)

    @property
    def constant(self) -> WeightedCurve:
        """With a penalty that does not vary along x."""
        return self if self.flexibility is None else replace(self, flexibility=None)

    @cached_property
    def trend(self) -> TrendFit:
        return TrendFit(self.component.nodes, self.weights, self.component.degree)

    @cached_property
    def lines(self) -> TrendFit:
        """The projection on the functions that the smoother reproduces."""
        return (
            TrendFit(self.component.nodes, self.weights, 1)
            if self.component.shrinks
            else self.trend
        )

    @cached_property
    def _per_weight(self) -> Floats:
        return np.asarray(1 / np.where(self.weights > 1e-300, self.weights, np.inf))

    def partial_residuals(self, values: Floats, scores: Floats) -> Floats:
        return np.asarray(values + scores * self._per_weight) if self.held is None else self.held

    def without_withheld(self, values: Floats) -> Floats:
        if self.withheld is None:
            return values
        weighted = self.withheld.T * self.weights
        inverse = np.linalg.pinv(weighted @ self.withheld)
        return np.asarray(values - self.withheld @ (inverse @ (weighted @ values)))

    def shrunken(self, operator: Operator, line_penalty: float) -> Operator:
        if not self.component.shrinks:
            return operator
        return Shrunken(operator, self.lines, 1 / (1 + line_penalty))

    def operator(self, smoothness: Smoothness) -> Operator:
        return self.shrunken(self.tuner.at(smoothness.value), smoothness.line_penalty)


@dataclass(frozen=True, eq=False)
class CurveFit:
    """A curve with its operator, and what that last smoothed."""

    weighted: WeightedCurve
    operator: Operator
    line_penalty: float
    response: Floats
    """The partial residuals on the nodes, less their trend."""

    @property
    def smoothness(self) -> Smoothness:
        return Smoothness(self.operator.smoothness, self.line_penalty, self.weighted.flexibility)

    @property
    def df_beyond_trend(self) -> float:
        return self.operator.df + 1 - int(self.weighted.trend.columns.shape[1])

    def at(self, smoothness: Smoothness) -> CurveFit:
        operator = self.weighted.operator(smoothness)
        return CurveFit(self.weighted, operator, smoothness.line_penalty, self.response)

    def adapted(self, response: Floats, scale: float) -> CurveFit | None:
        """With the flexibility along x that a `response` calls for, if that is a change."""
        curve = self.weighted
        found = curve.constant.tuner.adapted(response, scale)
        if found is None or found.flexibility is curve.flexibility is None:
            return None
        varying = replace(self, weighted=replace(curve, flexibility=found.flexibility))
        return varying.at(Smoothness(found.lam, self.line_penalty))

    def updated(self, values: Floats, scores: Floats) -> tuple[CurveFit, Floats, Floats]:
        """Smooth the partial residuals; also return the new values and their penalty's gradient.

        That gradient is the weights times what the smoother left, which for a spline is λPf.
        """
        weighted, trend = self.weighted, self.weighted.trend
        pull: Floats | float = 0.0
        if weighted.anchor:
            gap = weighted.anchor.values - values
            pull = weighted.anchor.weights * (gap - trend.fitted(gap))
        partial = weighted.partial_residuals(values, scores + pull)
        partial = partial - trend.fitted(partial)
        response = weighted.without_withheld(partial)
        smooth = self.operator.apply(response)
        smooth = smooth - trend.fitted(smooth)
        fit = CurveFit(weighted, self.operator, self.line_penalty, response)
        updated, gradient = smooth + trend.fitted(values), weighted.weights * (partial - smooth)
        if weighted.anchor:
            gradient -= pull - weighted.anchor.weights * (updated - values)
        return fit, updated, gradient

    def curve(self, values: Floats) -> NodeCurve:
        """The smoother's own curve through `values`, which its last update produced."""
        trend = self.weighted.trend.curve(values - self.operator.apply(self.response))
        return self.operator.curve(self.response).plus(trend)
