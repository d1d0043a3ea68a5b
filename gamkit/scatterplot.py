"""Smoothing one scatterplot."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.linear_map import LinearMap
from gamkit.smoothers.lone import at_rows, fit_alone
from gamkit.smoothers.registry import make_smoother
from gamkit.smoothers.scatter import Scatter


class SmoothCurve:
    """A smoothed scatterplot."""

    def __init__(self, smoother: Any, rows: Scatter, exact: bool) -> None:
        self._rows, self._fit = rows, fit_alone(smoother, rows, exact)
        self.df = self._fit.ordinary.operator.df
        setattr(self, smoother.parameter, self._fit.final.operator.smoothness)

    def _points(self, x: Any) -> Floats:
        return stacked(np.asarray(x, float).reshape(-1, len(self._rows.x)).T)

    def __call__(self, x: Any, derivative: int = 0) -> Floats:
        return self._fit.fitted_curve(x, derivative)

    @cached_property
    def fittedvalues(self) -> Floats:
        return self(stacked(self._rows.x))

    @cached_property
    def scale(self) -> float:
        fit = self._fit.ordinary
        rows = fit.binned.rows
        residuals = rows.y - at_rows(fit.operator.curve(fit.response), rows)
        return float(rows.weights @ residuals**2) / max(fit.df_resid, 1e-9)

    def se(self, x: Any, derivative: int = 0) -> Floats:
        linear = LinearMap(self._fit.ordinary, self._fit.domain)
        return np.sqrt(self.scale * linear.variance(self._points(x), derivative))

    def effective_kernel(self, x: Any, derivative: int = 0) -> Matrix:
        used = LinearMap(self._fit.final, self._fit.domain).row_kernel(self._points(x), derivative)
        kernel = np.zeros((len(used), len(self._rows)))
        kernel[:, self._rows.weights > 0] = used
        return kernel


def smooth(
    x: Any, y: Any, kind: Any = "spline", *, weights: Any = None, exact: bool = False, **options: Any
) -> SmoothCurve:
    """Smooth `y` against `x`."""
    rows = Scatter.checked(x, y, weights)
    return SmoothCurve(make_smoother(kind, options, len(rows.x)), rows, exact)
