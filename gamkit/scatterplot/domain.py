"""Where a single curve was fitted, and how it is evaluated there and beyond."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Mask, Matrix
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.curves import NodeCurve
from gamkit.smoothers.layout import Layout, stacked, wrapped
from gamkit.smoothers.nodes import Nodes, Period

_PARTS_OF_A_CELL = {1: 8, 2: 2, 3: 2}
"""By the number of predictors."""


@dataclass(frozen=True)
class Domain:
    """A box, or one period."""

    low: Floats
    high: Floats
    period: Period

    @classmethod
    def of(cls, smoother: NodeSmoother, layout: Layout) -> Domain:
        return cls(*smoother.extent(layout.low, layout.high), smoother.cycle)

    def wrap(self, x: Floats) -> Floats:
        return x if self.period is None else stacked(wrapped(list(np.atleast_2d(x.T)), self.period))

    def nearest(self, x: Floats) -> tuple[Floats, Matrix]:
        """The nearest points within, and how far `x` lies beyond them along each axis."""
        x = self.wrap(x)
        edge = np.clip(x, self.low, self.high) if self.period is None or x.ndim > 1 else x
        return edge, (x - edge).reshape(len(x), len(self.low))

    def beyond(self, x: Floats) -> Mask:
        """Which points lie outside by more than rounding."""
        return np.asarray((np.abs(self.nearest(x)[1]) > 1e-9 * (self.high - self.low)).any(axis=1))

    def evaluate(self, curve: NodeCurve, x: Floats, derivative: int = 0) -> Floats:
        if self.period is not None and x.ndim == 1:
            return curve(self.wrap(x), derivative)
        return curve.continued(self.wrap(x), self.low, self.high, derivative)


def tabulated(function: Callable[[Floats], Floats], x: Floats, nodes: Nodes) -> Floats:
    """A costly function at `x`; at very many, interpolated on a finer grid than the fit's."""
    parts = _PARTS_OF_A_CELL[nodes.n_predictors]
    if nodes.exact or nodes.axes is None or len(x) <= 2 * len(nodes) * parts**nodes.n_predictors:
        distinct, position = np.unique(x, return_inverse=True, axis=0 if x.ndim > 1 else None)
        return function(distinct)[position.ravel()]
    grid = ProductGrid(
        tuple(Axis(along, False).subdivided(np.full(len(along) - 1, parts)) for along in nodes.axes)
    )
    edge = np.clip(x, grid.points[0], grid.points[-1]).reshape(len(x), -1)
    values = np.zeros(len(x))
    grid.basis(list(edge.T)).spread(function(grid.points), values)
    outside = (edge != x.reshape(edge.shape)).any(axis=1)
    if outside.any():
        values[outside] = function(x[outside])
    return values
