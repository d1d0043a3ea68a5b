"""Local polynomial regression with a bandwidth (Fan and Gijbels 1996)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_number
from gamkit.smoothers.local.box import BoxFit
from gamkit.smoothers.local.fit import LocalFit
from gamkit.smoothers.local.kernels import kernel_named
from gamkit.smoothers.local.neighbourhoods import Bandwidth, Radius, Widened
from gamkit.smoothers.local.smoother import WIDTH_RATIO, LocalSmoother, LocalTuner
from gamkit.smoothers.local.support import checked_support, require_within, widened
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.widening import Widening, needs_widening

_WIDE_WINDOWS = (300, 30, 5, 2, 1.2)
"""As multiples of the data's extent."""


@dataclass(frozen=True, kw_only=True)
class KernelRegression(LocalSmoother):
    """At each point x₀, a polynomial fitted with the weights K((x − x₀)/bandwidth).

    Where a window holds too few distinct values the degree is lowered, and where it holds too
    few for a line the curve joins the neighbouring values. If no `bandwidth` is given, windows in
    a sparse tail may be widened; see the manual's page on smoothers.

    Parameters
    ----------
    bandwidth : float or callable, optional
        A window's half-width, or the Gaussian's standard deviation; or a function of x₀ that
        gives it. With neither this nor `df`, it is chosen from the data.
    df : float, optional
    degree : {0, 1, 2, 3}
    kernel : {"epanechnikov", "gaussian", "tricube", "biweight", "triangular", "uniform"}
    support : (float, float), optional
        The predictor's range, if wider than the data's. The local fit is used throughout it.
    normalize, period, criterion
        As for `Loess`. So for several predictors the bandwidth is in standard deviations, unless
        `normalize=False`.

    References
    ----------
    Fan and Gijbels (1996). Local Polynomial Modelling and Its Applications. Chapman and Hall.

    Examples
    --------
    >>> from gamkit import datasets, gam
    >>> fit = gam("bmi ~ s(age, kind='kernel', bandwidth=10)", datasets.load_nhefs())
    >>> fit.predict({"age": [30, 50, 70]}).round(1).tolist()
    [24.4, 25.2, 25.4]
    """

    bandwidth: float | Callable[[Floats], Floats] | None = None
    kernel: str = "epanechnikov"
    support: tuple[float, float] | None = None

    parameter: ClassVar[str] = "bandwidth"

    def __post_init__(self) -> None:
        super().__post_init__()
        kernel_named(self.kernel)
        if not callable(self.bandwidth):
            require_number("bandwidth", self.bandwidth, above=0)
        if self.support is not None:
            object.__setattr__(self, "support", checked_support(self.support))
            if self.period is not None:
                raise GamError("A cyclic curve has no ends, so give period or support, not both.")

    def extent(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return widened(low, high, self.support)

    def resolution(self, n_predictors: int) -> Resolution:
        if n_predictors > 1 and (self.support is not None or self.kernel == "uniform"):
            option = "kernel='uniform'" if self.support is None else "support="
            raise GamError(f"{option} is for one predictor, not {n_predictors}.")
        if self.kernel == "uniform":
            return Resolution("rounded" if self.automatic else "distinct")
        return super().resolution(n_predictors)

    def tuner(self, nodes: Nodes, weights: Floats) -> LocalTuner:
        if self.support is not None:
            require_within(self.support, nodes.points)
        return _KernelTuner(self, nodes, weights)


class _KernelTuner(LocalTuner):
    def __init__(self, smoother: KernelRegression, nodes: Nodes, weights: Floats) -> None:
        super().__init__(smoother, nodes, weights)
        self._kernel = smoother.kernel
        sides = np.ptp(nodes.points, axis=0) / self.sites.units
        self.unit = self._extent = smoother.period or float(np.linalg.norm(sides))
        self._widening = None
        if smoother.bandwidth is None and nodes.n_predictors == 1 and needs_widening(nodes):
            rows = nodes.histograms[0]
            self._widening = Widening.of(rows.values, rows.counts, smoother.kernel, smoother.period)

    def _radius(self, bandwidth: Any) -> Radius:
        if self._widening is None:
            return Bandwidth(bandwidth)
        points, widths = self._widening.bandwidths(bandwidth, self.nodes.points)
        return Widened(points, widths) if widths.max() > bandwidth else Bandwidth(bandwidth)

    def fit_for(self, smoothness: Any) -> LocalFit:
        if self._kernel != "uniform":
            return LocalFit(self.sites, self._radius(smoothness), self._kernel, self.degree)
        if self.sites.period is not None and not callable(smoothness):
            smoothness = min(smoothness, self.sites.period / 2 * (1 - 1e-9))  # The whole circle.
        return BoxFit(self.sites, self._radius(smoothness), self._kernel, self.degree)

    def search_grid(self) -> Floats:
        """Down to where most windows hold one node."""
        columns = self.nodes.points.reshape(len(self.nodes), -1).T / self.sites.units[:, None]
        gaps = [np.diff(np.unique(column)) for column in columns]
        least = min(float(np.quantile(each, 0.25)) for each in gaps if each.size)
        least *= 0.9 if self.nodes.exact else 2.0
        widest = _WIDE_WINDOWS[-1] * self._extent * WIDTH_RATIO
        count = max(math.ceil(math.log(least / widest) / math.log(WIDTH_RATIO)), 0) + 1
        wide = np.array(_WIDE_WINDOWS) * self._extent
        widths = np.concatenate([wide, widest * WIDTH_RATIO ** np.arange(count)])
        return np.asarray(widths / kernel_named(self._kernel).width)
