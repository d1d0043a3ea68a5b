"""The curves of a local polynomial fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.smoothers.curves import NodeCurve, Piecewise
from gamkit.smoothers.local import LocalFit


@dataclass(frozen=True)
class LocalCurve(NodeCurve):
    """A polynomial is fitted at each point, and gives the value and the derivatives there."""

    fit: LocalFit
    response: Floats

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative and x.ndim > 1:
            raise GamError("Derivatives are for smooths of one predictor.")
        return self.direct(x, derivative)

    def slope(self, x: Floats, axis: int) -> Floats:
        if self.fit.degree == 0:
            return np.zeros((len(x), *self.response.shape[1:]))
        return self.direct(x, 1, axis)

    def direct(self, x: Floats, derivative: int = 0, axis: int = 0) -> Floats:
        points, position = np.unique(x, return_inverse=True, axis=0 if x.ndim > 1 else None)
        blocks = self.fit.blocks(points, derivative, axis)
        return self.fit.smooth(blocks, len(points), self.response)[position.ravel()]


@dataclass(frozen=True)
class TabulatedCurve(LocalCurve):
    """In each cell between `breaks`, the polynomial through a few of the fit's own values."""

    breaks: Floats

    @cached_property
    def _tables(self) -> dict[int, Piecewise]:
        return {}

    def __call__(self, x: Floats, derivative: int = 0) -> Floats:
        if derivative not in self._tables:
            self._tables[derivative] = self._table(derivative)
        return self._tables[derivative](x)

    def _table(self, derivative: int) -> Piecewise:
        order = max(self.fit.degree, 2)
        steps, widths = np.arange(order + 1) / order, np.diff(self.breaks)
        values = self.direct((self.breaks[:-1, None] + widths[:, None] * steps).ravel(), derivative)
        values = values.reshape(len(widths), order + 1, -1)
        coefficients = np.zeros((len(widths), 4, values.shape[2]))
        rises = values - values[:, :1]
        coefficients[:, : order + 1] = np.linalg.inv(np.vander(steps, increasing=True)) @ rises
        coefficients[:, 0] = values[:, 0]
        coefficients /= (widths[:, None] ** np.arange(4))[:, :, None]
        return Piecewise(self.breaks[:-1], coefficients.reshape(-1, 4, *self.response.shape[1:]))
