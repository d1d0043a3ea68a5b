"""Weighted least-squares constants and planes on nodes."""

from __future__ import annotations

import numpy as np

from gamkit.arrays import Floats, Mask
from gamkit.smoothers.curves import Trend
from gamkit.smoothers.nodes import Nodes


class TrendFit:
    """The weighted projection on constants (`degree` 0), or on lines or planes (`degree` 1).

    On nodes that have a warp, the lines are straight on its scale.
    """

    def __init__(self, nodes: Nodes, weights: Floats, degree: int) -> None:
        x = nodes.compressed.points.reshape(len(nodes), -1)
        shares = weights / weights.sum()
        self._origin = shares @ x
        self._sloping: slice | Mask = slice(None if degree else 0)
        if degree and isinstance(nodes.period, tuple):
            self._sloping = np.array([each is None for each in nodes.period])
        offsets = (x - self._origin)[:, self._sloping]
        self._units = np.sqrt(shares @ offsets**2) + 1e-300
        self.columns = np.empty((len(x), 1 + len(self._units)))
        """A constant, then each predictor with weighted mean 0 and variance 1."""
        self.columns[:, 0], self.columns[:, 1:] = 1.0, offsets / self._units
        self.solver = self.columns.T * shares
        if self.columns.shape[1] > 2:
            self.solver = np.linalg.pinv(self.solver @ self.columns, 1e-10) @ self.solver

    def coefficients(self, response: Floats) -> Floats:
        return np.asarray(self.solver @ response)

    def fitted(self, response: Floats) -> Floats:
        return np.asarray(self.columns.dot(self.solver.dot(response)))

    def curve(self, response: Floats) -> Trend:
        coefficients = self.coefficients(response)
        slopes = np.zeros((len(self._origin), *response.shape[1:]))
        if len(coefficients) > 1:
            slopes[self._sloping] = (coefficients[1:].T / self._units).T
        return Trend(self._origin, np.asarray(coefficients[0]), slopes)
